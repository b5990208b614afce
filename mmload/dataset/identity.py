"""Tells one stored object from another, whatever credentials it is reached with."""

import os
import urllib.parse
from collections.abc import Mapping
from typing import Any

from mmload.dataset.table import digest
from mmload.errors import shown
from mmload.storage import urls
from mmload.storage.signatures import unsigned

_SERVER_OPTIONS = ("endpoint_url", "profile", "host", "port", "account_name")
_S3_SERVER_VARIABLES = ("AWS_ENDPOINT_URL_S3", "AWS_ENDPOINT_URL", "AWS_PROFILE")


def address_of(url: str, options: Mapping[str, Any]) -> str:
    """Return a digest of where a file lies: its server, its path, and its query less signatures."""
    path, query = urls.split_query(unsigned(url))
    return digest(path, query[1:], *_server(url, options))


def plain_path(url: str) -> str:
    """Return a URL with no query, and with its names spelled as they would be on a disk."""
    return urllib.parse.unquote(urls.split_query(url)[0]) if urls.is_web(url) else url


def _server(url: str, options: Mapping[str, Any]) -> list[object]:
    """Return the settings that choose a server, where the URL alone does not."""
    scheme = urls.scheme_of(url)
    if scheme == "file" or urls.is_web(url):
        return []
    settings = {**(options.get("client_kwargs") or {}), **options}
    if endpoint := settings.get("endpoint_url"):
        return [shown(str(endpoint)).rstrip("/")]
    variables = _S3_SERVER_VARIABLES if scheme in ("s3", "s3a") else ()
    return [*map(settings.get, _SERVER_OPTIONS), *map(os.environ.get, variables)]
