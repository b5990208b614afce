"""Requests to remote storage, and whose fault it is when they fail."""

import asyncio
import contextlib
import io
from collections.abc import AsyncGenerator

from mmload.errors import SampleError, StorageError, shown
from mmload.plugin.adapter import Adapter
from mmload.storage.merging import Location
from mmload.storage.retry import Attempts, Retry

REQUESTS_AT_ONCE = 64
_WITNESSES = 3


class Remote:
    """One adapter's requests. It lives on the scheduler's loop, and ends with it."""

    def __init__(self, adapter: Adapter, retry: Retry) -> None:
        self.adapter = adapter
        self._retry = retry
        self._turns = asyncio.Semaphore(REQUESTS_AT_ONCE)
        self._witnesses: dict[str, str] = {}  # A file from each of the last hosts to send one.

    def attempts(self, url: str, *, patient: bool = True) -> Attempts:
        return Attempts(self.adapter, url, self._retry, self._turns, patient=patient)

    async def read(self, location: Location) -> bytes | SampleError:
        """Return a location's bytes, or the error of a row whose file cannot be fetched.

        A dead link is one bad sample, but an outage must not pass for many of them. So the row gets
        the blame only if a file that came before still comes, or if none ever did.
        """
        host = _host(location.url)
        patient = not location.from_row or host in self._witnesses
        try:
            pieces = self.attempts(location.url, patient=patient).pieces(location)
            data = b"".join([piece async for piece in pieces])
        except OSError as error:
            is_missing = isinstance(error, FileNotFoundError) and location.may_be_missing
            if is_missing or (location.from_row and not await self._is_down()):
                return unreadable(location.url, error)
            raise failed(location.url, error) from error
        self._witnesses.pop(host, None)
        self._witnesses[host] = location.url
        if len(self._witnesses) > _WITNESSES:
            del self._witnesses[next(iter(self._witnesses))]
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

    async def _is_down(self) -> bool:
        witnesses = [*self._witnesses.values()]
        for url in reversed(witnesses):
            with contextlib.suppress(OSError):
                async with contextlib.aclosing(self.attempts(url).pieces(Location(url))) as pieces:
                    await anext(pieces, None)
                return False
        return bool(witnesses)


def unreadable(url: str, error: OSError) -> SampleError:
    result = SampleError(f"the file cannot be read: {_reason(error)}.", url=shown(url))
    result.__cause__ = error
    return result


def failed(url: str, error: OSError) -> StorageError:
    remedy = ""
    if isinstance(error, io.UnsupportedOperation):
        remedy = " A Dataset reads ranges of a file. mmload.Stream reads it from front to back."
    elif isinstance(error, PermissionError):
        remedy = " Check its permissions, and the credentials in storage_options."
    return StorageError(f"{shown(url)} cannot be read: {_reason(error)}.{remedy}")


def _reason(error: OSError) -> str:
    return (error.strerror or str(error) or type(error).__name__).rstrip(".")


def _host(url: str) -> str:
    return url.partition("://")[2].partition("/")[0]
