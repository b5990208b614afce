"""The names under which bytes are cached. They do not depend on credentials."""

import functools
import hashlib

from mmload.storage import urls
from mmload.storage.access import Access
from mmload.storage.identity import server_of, unsigned
from mmload.storage.location import Location

Name = tuple[str, str, str | None, int, int | None]  # Endpoint, URL, version, start and stop.

_FILES_REMEMBERED = 1024  # The members of a shard share its URL.


class Names:
    """A maker of cache names for one loader's locations. It is thread-safe."""

    def __init__(self, access: Access) -> None:
        server = functools.cache(lambda scheme, own: server_of(scheme, own or access))

        @functools.lru_cache(_FILES_REMEMBERED)
        def file_of(url: str, own: Access | None) -> tuple[str, str]:
            plain = unsigned(url) if "?" in url or "@" in url else url
            return server(urls.scheme_of(url), own), plain

        self._file_of = file_of

    def of(self, location: Location) -> Name:
        url, start, stop, version, _, access = location
        endpoint, url = ("", url) if url.startswith("/") else self._file_of(url, access)
        return endpoint, url, version, start, stop


def hashed(value: object) -> bytes:
    """Return a 16-byte hash of text, numbers or tuples of them, the same in every process."""
    return hashlib.sha256(ascii(value).encode()).digest()[:16]
