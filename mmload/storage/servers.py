"""The identity of the server that a URL means, whatever credentials it is reached with.

In doubt a setting counts. That may cost a miss in a cache, but never gives a wrong hit.
"""

import hashlib
import os
from collections.abc import Mapping
from typing import Any

from mmload.errors import shown
from mmload.storage.storage import Access

_CREDENTIAL_OPTIONS = {
    *("key", "secret", "token", "password", "anon", "auth", "cookies", "credential"),
    *("aws_access_key_id", "aws_secret_access_key", "aws_session_token"),
    *("account_key", "sas_token", "client_secret", "authorization", "cookie", "x-api-key"),
}
# These say how to get there. Some are objects, whose text is another in each process.
_TRANSPORT_OPTIONS = {"ssl", "verify", "timeout", "config_kwargs", "session"}
_VARIABLES = {
    ("s3", "s3a"): (
        *("AWS_ENDPOINT_URL", "AWS_ENDPOINT_URL_S3", "FSSPEC_S3_ENDPOINT_URL", "AWS_PROFILE"),
    ),
    ("gs", "gcs"): ("STORAGE_EMULATOR_HOST",),
    ("az", "abfs"): ("AZURE_STORAGE_ACCOUNT_NAME", "AZURE_STORAGE_CONNECTION_STRING"),
}


def server_of(scheme: str, access: Access) -> str:
    """Return a digest of the options and variables that may send one URL to another server."""
    options = dict(access.options_for(scheme))
    options = dict(options.pop("client_kwargs", None) or {}) | {
        name: value for name, value in options.items() if value is not None
    }
    variables = next((names for kind, names in _VARIABLES.items() if scheme in kind), ())
    if endpoint := options.get("endpoint_url"):
        options["endpoint_url"], variables = shown(str(endpoint)).rstrip("/"), ()
    settings = _public(options), [os.environ.get(name) for name in variables]
    return hashlib.sha256(ascii(settings).encode()).hexdigest()[:32]


def _public(options: Any) -> Any:
    if not isinstance(options, Mapping):
        return options
    kept = {
        str(name): _public(value)
        for name, value in options.items()
        if str(name).lower() not in _CREDENTIAL_OPTIONS | _TRANSPORT_OPTIONS
    }
    return [(name, kept[name]) for name in sorted(kept) if not _is_empty(kept[name])]


def _is_empty(value: Any) -> bool:
    return value is None or (isinstance(value, list) and not value)
