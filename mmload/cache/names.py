"""Names stored bytes by what they are, whatever credentials they are fetched with.

In doubt a detail stays in the name. That may cost a miss, but never gives a wrong hit.
"""

import hashlib
import os
from collections.abc import Mapping
from typing import Any

from mmload.storage import urls
from mmload.storage.merging import Location
from mmload.storage.signatures import unsigned
from mmload.storage.storage import Access

Name = tuple[str, str, str | None, int, int | None]  # Endpoint, URL, version, start and stop.

_CREDENTIAL_OPTIONS = {
    *("key", "secret", "token", "password", "anon", "auth", "cookies", "credential"),
    *("aws_access_key_id", "aws_secret_access_key", "aws_session_token"),
    *("account_key", "sas_token", "client_secret", "authorization", "cookie", "x-api-key"),
}
_ENDPOINT_VARIABLES = {
    ("s3", "s3a"): (
        *("AWS_ENDPOINT_URL", "AWS_ENDPOINT_URL_S3", "FSSPEC_S3_ENDPOINT_URL", "AWS_PROFILE"),
    ),
    ("gs", "gcs"): ("STORAGE_EMULATOR_HOST",),
    ("az", "abfs"): ("AZURE_STORAGE_ACCOUNT_NAME", "AZURE_STORAGE_CONNECTION_STRING"),
}


class Names:
    """Names the locations of one loader. Any thread may ask."""

    def __init__(self, access: Access) -> None:
        self._access = access
        self._endpoints: dict[tuple[Access | None, str], str] = {}

    def of(self, location: Location) -> Name:
        url, start, stop, version, _, access = location
        if url.startswith("/"):
            return "", url, version, start, stop
        scheme = urls.scheme_of(url)
        if (endpoint := self._endpoints.get((access, scheme))) is None:
            endpoint = self._endpoints[access, scheme] = _endpoint(scheme, access or self._access)
        return endpoint, unsigned(url) if "?" in url or "@" in url else url, version, start, stop


def digest(value: object) -> bytes:
    """Return 16 bytes for text, numbers and tuples of them, the same in every process."""
    return hashlib.sha256(ascii(value).encode()).digest()[:16]


def _endpoint(scheme: str, access: Access) -> str:
    """Cover all that may send one URL to another server."""
    variables = next((names for kind, names in _ENDPOINT_VARIABLES.items() if scheme in kind), ())
    return digest((_public(access.options), [os.environ.get(name) for name in variables])).hex()


def _public(options: Any) -> Any:
    if not isinstance(options, Mapping):
        return options
    kept = {
        str(name): _public(value)
        for name, value in options.items()
        if str(name).lower() not in _CREDENTIAL_OPTIONS
    }
    return [(name, kept[name]) for name in sorted(kept) if not _is_empty(kept[name])]


def _is_empty(value: Any) -> bool:
    return value is None or (isinstance(value, list) and not value)
