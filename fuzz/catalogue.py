"""A catalogue raises `ValueError` as it is read, or else every listing in it can be used."""

import gzip
import re
from collections.abc import Iterator
from pathlib import Path

from mmload.dataset.shared_index import catalogue

STORED = Path(__file__).parents[1] / "tests/dataset/shared-index-1" / catalogue.CATALOGUE
PREAMBLE, BODY = STORED.read_bytes()[:12], STORED.read_bytes()[12:]
TEXT = gzip.decompress(BODY)
VALUES = [match.span(1) for match in re.finditer(rb'":(.*?)(?=,"|})', TEXT)]


def seeds() -> Iterator[bytes]:
    return iter((BODY, TEXT, b"\x013", b'\x00"a"', b"\x07[[0,1]]", b"\x06null"))


def check(data: bytes) -> None:
    """Try the data as the stored bytes, as their JSON, and as one value in that."""
    first, last = VALUES[sum(data[:1]) % len(VALUES)]
    edited = TEXT[:first] + data[1:] + TEXT[last:]
    for body in (data, gzip.compress(data, 0), gzip.compress(edited, 0)):
        try:
            listings = catalogue.from_bytes(PREAMBLE + body, "/data")
        except ValueError:
            continue
        for listing in listings:
            assert listing.table.url.startswith("/data/mmload-index.")
            assert len(range(listing.samples)) == listing.samples
            assert len(range(listing.table_start, listing.table.stop)) == listing.table_size
            assert all(0 <= start < stop <= listing.size for start, stop in listing.ends)
