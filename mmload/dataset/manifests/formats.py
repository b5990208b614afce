"""The formats of manifests, and the file extensions of each."""

from typing import Literal

from mmload.storage import urls

Format = Literal["CSV", "TSV", "JSON", "JSON Lines", "Parquet"]

_FORMATS: dict[str, Format] = {
    "csv": "CSV",
    "tsv": "TSV",
    "json": "JSON",
    "jsonl": "JSON Lines",
    "ndjson": "JSON Lines",
    "parquet": "Parquet",
    "pq": "Parquet",
}


def format_of(url: str) -> Format | None:
    """Return the format that a file's name gives it. Text may also be gzipped."""
    name = urls.file_name(url).lower()
    format = _FORMATS.get(urls.file_extension(name.removesuffix(".gz")))
    return None if format == "Parquet" and is_gzipped(url) else format


def is_gzipped(url: str) -> bool:
    return urls.file_extension(url) == "gz"
