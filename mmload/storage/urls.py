"""Paths and URLs. Inside mmload both are text, and a local file is its absolute path."""

import contextlib
import functools
import os
import posixpath
import re
import urllib.parse
import urllib.request

from mmload.errors import SampleError, shown
from mmload.plugin.extensions import extension_of

PathLike = str | os.PathLike[str]

_SCHEME = re.compile(r"([a-zA-Z][a-zA-Z0-9+.-]+)://")
_QUERY_STARTS = {"http": "?", "https": "?", "s3": "?versionId=", "s3a": "?versionId="}
# The rest of fsspec's schemes include many that reach the local disk, such as `zip` and `dir`.
_STORES = ("http", "https", "s3", "s3a", "gs", "gcs", "az", "abfs", "abfss", "adl", "oss", "hf")


@functools.cache
def fsspec_schemes() -> frozenset[str]:
    import fsspec

    return frozenset(fsspec.available_protocols())


def scheme_of(url: str) -> str:
    match = None if url.startswith("/") else _SCHEME.match(url)
    return match[1].lower() if match else "file"


def is_web(url: str) -> bool:
    """Tell whether this is HTTP, where `?` starts a query. In other URLs it is part of the name."""
    return scheme_of(url) in ("http", "https")


def normalized(source: PathLike) -> str:
    """Return a path or URL as the user gave it, in mmload's form."""
    text = os.fsdecode(source)
    if scheme_of(text) != "file":
        return text if is_web(text) else text.rstrip("/")
    if _SCHEME.match(text):
        text = text[len("file://") :]
        text = text if os.path.exists(text) else urllib.request.url2pathname(text)
    with contextlib.suppress(ValueError):  # No user can have that name, so it is a file's.
        text = os.path.expanduser(text)
    return os.path.abspath(text)


def split_query(url: str) -> tuple[str, str]:
    """Return the URL without its query, and the query with its question mark.

    The only query of an S3 URL is the one that names an object's version.
    """
    if (start := _QUERY_STARTS.get(scheme_of(url))) is None:
        return url, ""
    path, mark, query = url.partition(start)
    return path, mark + query


def parent(url: str) -> str:
    return split_query(url)[0].rpartition("/")[0] or "/"


def resolve(root: str, reference: str, manifest: str | None = None) -> str:
    """Return the URL of a reference, which is a URL, an absolute path, or relative to `root`.

    Raises:
        SampleError: The root or the `manifest` is remote, and the reference might lead to a local
            file that is not below the root.
    """
    home = scheme_of(root)
    is_foreign = home != "file" or scheme_of(manifest or "/") != "file"
    if _SCHEME.match(reference):
        scheme = scheme_of(reference)
        if is_foreign and scheme not in {home, *_STORES} - {"file"} and scheme in fsspec_schemes():
            raise SampleError(
                f"a remote manifest may not name {scheme}:// URLs, which can lead to local files. "
                "If you trust it, copy it to this machine.",
                url=shown(reference),
            )
        return normalized(reference)
    if home == "file":
        path = os.path.join(root, reference)
        if is_foreign and below(root, path := os.path.normpath(path)) is None:
            raise SampleError(
                "a remote manifest may name only local files below root=.", url=shown(path)
            )
        return path
    path, query = split_query(root)
    reference = reference.removeprefix("./").lstrip("/")
    if is_web(root):
        reference = urllib.parse.quote(reference, errors="surrogateescape")
    url = f"{path.rstrip('/')}/{reference}"
    if "./" in reference:  # Stores take `..` for a name. It never leads out of the bucket.
        *site, rest = url.split("/", 3)
        url = "/".join(site) + posixpath.normpath("/" + rest.lstrip("/"))
    return url + query


def below(root: str, url: str) -> str | None:
    """Return the rest of a URL that lies below `root`."""
    prefix = root if root in ("", "/") else root + "/"
    return url[len(prefix) :] if url.startswith(prefix) else None


def common_folder(folders: list[str]) -> str:
    """Return the deepest folder that holds all of these. Across schemes it is `""`."""
    prefix = os.path.commonprefix([folder.rstrip("/") + "/" for folder in folders])
    return prefix.rpartition("/")[0] or ("/" if prefix == "/" else "")


def file_name(url: str) -> str:
    return split_query(url)[0].rpartition("/")[2]


def file_extension(url: str) -> str:
    name = file_name(url)
    return extension_of(name) if "." in name else ""
