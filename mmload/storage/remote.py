"""Requests to remote storage, and whether a failure is one bad sample or an outage."""

import asyncio
import contextlib
from collections.abc import AsyncGenerator

from mmload.errors import SampleError
from mmload.plugin.adapter import Adapter
from mmload.storage.attempts import Attempts, Gate
from mmload.storage.failures import failed, is_outage, refused, unreadable
from mmload.storage.location import Location
from mmload.storage.retry import Retry

REQUESTS_AT_ONCE = 64
_RECENT_HOSTS = 3
_UNASKED = 2**25  # Past so many bytes of a file, a request for its size costs next to nothing.
_SECONDS_TO_ASK = 2


class Remote:
    """The maker of one adapter's requests. It lives on the scheduler's loop, and ends with it."""

    def __init__(self, adapter: Adapter, retry: Retry, homes: dict[str, str]) -> None:
        """`homes` is filled with one file's URL for each host that the user named.

        A manifest's host is one. A host that only its rows name is not.
        """
        self.adapter = adapter
        self._retry = retry
        self._gate = Gate(adapter, REQUESTS_AT_ONCE)
        self._homes = homes
        self._recent_files: dict[str, str] = {}  # A file from each of the last hosts to send one.

    def attempts(self, url: str, *, patient: bool = True) -> Attempts:
        return Attempts(self._gate, url, self._retry, patient=patient)

    async def read(self, location: Location) -> bytes | SampleError:
        """Return a location's bytes, or the error of a row whose file cannot be fetched.

        A dead link is one bad sample, but an outage must not pass for many of them. So the row gets
        the blame only if a file that was read earlier can still be read, or if no file has been
        read yet.
        """
        host = _host(location.url)
        patient = not location.from_row or host in self._recent_files or host in self._homes
        try:
            data = await self._body(location, patient)
        except SampleError as error:
            return refused(location.url, error)
        except OSError as error:
            is_missing = isinstance(error, FileNotFoundError) and location.may_be_missing
            may_be_dead_link = location.from_row and not is_outage(error)
            if is_missing or (may_be_dead_link and not await self._is_down(host)):
                return unreadable(location.url, error)
            raise failed(location.url, error) from error
        if not location.from_row:
            self._homes[host] = location.url
        self._recent_files.pop(host, None)
        self._recent_files[host] = location.url
        if len(self._recent_files) > _RECENT_HOSTS:
            del self._recent_files[next(iter(self._recent_files))]
        return data

    async def pieces(self, location: Location) -> AsyncGenerator[bytes, None]:
        try:
            async with contextlib.aclosing(self.attempts(location.url).pieces(location)) as pieces:
                async for piece in pieces:
                    yield piece
        except OSError as error:
            raise failed(location.url, error) from error

    async def close(self) -> None:
        await self.adapter.close()

    async def _body(self, location: Location, patient: bool) -> bytes:
        """Gather the bytes. A range's size is known, and checked by whoever asks for it."""
        pieces = self.attempts(location.url, patient=patient).pieces(location)
        if location.stop is not None:
            return b"".join([piece async for piece in pieces])
        body, size, stated = [], 0, None
        async with contextlib.aclosing(pieces):
            async for piece in pieces:
                body.append(piece)
                if (size := size + len(piece)) > _UNASKED and stated is None:
                    stated = await self._stated_size(location.url)
                self.adapter.limits.check("file_size", max(size, stated or 0), "the file")
        return b"".join(body)

    async def _stated_size(self, url: str) -> int:
        """Ask once for a file's size, outside the semaphore, which the caller's transfer holds."""
        with contextlib.suppress(Exception):
            async with asyncio.timeout(_SECONDS_TO_ASK):
                return (await self.adapter.stat(url)).size or 0
        return 0

    async def _is_down(self, host: str) -> bool:
        """Tell whether there is an outage, by reading files that could be read earlier.

        For a host that the user named, only its own file counts. For a host that only rows name, a
        file from any recent host does.
        """
        if host in self._homes:
            known_files = [self._recent_files.get(host) or self._homes[host]]
        else:
            known_files = [*self._recent_files.values()]
        for url in reversed(known_files):
            with contextlib.suppress(OSError):
                with contextlib.suppress(FileNotFoundError):  # That too is an answer.
                    await self._first_piece(url)
                return False
        return bool(known_files)

    async def _first_piece(self, url: str) -> None:
        async with contextlib.aclosing(self.attempts(url).pieces(Location(url))) as pieces:
            await anext(pieces, None)


def _host(url: str) -> str:
    return "/".join(url.split("/", 3)[:3])
