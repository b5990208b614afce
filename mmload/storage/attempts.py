"""The one retry layer. Adapters make single attempts, and this decides what follows a failure."""

import asyncio
import contextlib
import io
import logging
import random
from collections.abc import AsyncGenerator, AsyncIterator, Awaitable, Callable
from functools import partial
from typing import TypeVar

from mmload.errors import Error, shown
from mmload.plugin.adapter import Adapter, Entry
from mmload.storage.failures import cleaned, is_outage, marked_like
from mmload.storage.location import Location
from mmload.storage.progress import Progress
from mmload.storage.retry import Retry

T = TypeVar("T")

_log = logging.getLogger("mmload")
_jitter = random.SystemRandom()  # Not the global generator, which is the user's.

_TRIES_FOR_A_DEAD_HOST = 3
_LONGEST_PAUSE = 20.0
_LONGEST_RETRY_AFTER = 300.0


class Gate:
    """The state that all requests to one adapter share. It lives on the event loop.

    Attributes:
        semaphore: Limits the requests in flight. Each try holds it.
        refreshes: How often the adapter has been asked for new credentials.
    """

    def __init__(self, adapter: Adapter, requests_at_once: int) -> None:
        self.adapter = adapter
        self.semaphore = asyncio.Semaphore(requests_at_once)
        self.refreshes = 0
        self._refreshing = asyncio.Lock()
        self._is_worth_a_try = False

    async def refresh(self, refreshes_seen: int) -> bool:
        """Get new credentials, unless that was done since the refused try began."""
        async with self._refreshing:
            if self.refreshes == refreshes_seen:
                self._is_worth_a_try = await self.adapter.refresh()
                self.refreshes += 1
            return self._is_worth_a_try


class Attempts:
    """The tries of one request, on the event loop.

    What it finally raises is an `mmload.Error`, or an `OSError` that is free of credentials.
    """

    def __init__(self, gate: Gate, url: str, retry: Retry, *, patient: bool) -> None:
        """Unless `patient`, an unreachable host gets three tries."""
        self._gate = gate
        self._adapter = adapter = gate.adapter
        self._url = url
        self._retry = retry
        self._timeout = None if adapter.blocking else retry.timeout  # A disk is listed in one page.
        self._patient = patient
        self._failures = 0
        self._refreshed = False
        self._refreshes_seen = 0

    async def call(self, request: Callable[[], Awaitable[T]]) -> T:
        while True:
            try:
                async with self._gate.semaphore, asyncio.timeout(self._timeout):
                    self._refreshes_seen = self._gate.refreshes
                    return await request()
            except Exception as error:
                failure = cleaned(error, self._adapter, self._url, self._retry.timeout)
            await self._recover(failure)

    async def listing(self, depth: int | None) -> list[Entry]:
        """List the URL. The timeout and the attempts hold for each page, not for the whole."""
        entries: list[Entry] = []
        token = None
        while True:
            page, token = await self.call(partial(self._adapter.list, self._url, depth, token))
            entries += page
            self._failures, self._refreshed = 0, False
            if token is None:
                return entries

    async def pieces(self, location: Location) -> AsyncGenerator[bytes, None]:
        """Yield each of a location's bytes once, however often the transfer breaks.

        With a version to hold it to, a transfer goes on where it broke. Otherwise it starts again,
        and a checksum shows that the bytes passed over are the same as before.
        """
        progress = Progress(resumable=location.version is not None)
        while True:
            before = progress.given
            try:
                async with (
                    self._gate.semaphore,
                    contextlib.aclosing(self._transfer(location, progress)) as t,
                ):
                    self._refreshes_seen = self._gate.refreshes
                    async for piece in t:
                        yield piece
                return
            except Exception as error:
                failure = cleaned(error, self._adapter, self._url, self._retry.timeout)
            if progress.given > before:
                self._failures, self._refreshed = 0, False
            is_whole_file = location.start == 0 and location.stop is None
            if isinstance(failure, io.UnsupportedOperation) and is_whole_file and progress.skip():
                continue
            await self._recover(failure)

    async def _transfer(
        self, location: Location, progress: Progress
    ) -> AsyncGenerator[bytes, None]:
        start = location.start + progress.begin()
        wanted = None if location.stop is None else location.stop - location.start
        if progress.given == wanted:
            return
        source = self._adapter.stream(location.url, start, location.stop, location.version)
        async with _closing(source):
            while True:
                async with asyncio.timeout(self._retry.timeout):
                    piece = await anext(source, None)
                if piece is None:
                    break
                piece = progress.new_part_of(piece, self._url)
                if wanted is not None and progress.given > wanted:
                    raise io.UnsupportedOperation("it sent more than the range asked for")
                if piece:
                    yield piece
        progress.end(self._url)
        if wanted is not None and progress.given < wanted:
            raise OSError(f"got {progress.given:,} bytes for a range of {wanted:,}")

    async def _recover(self, failure: Exception) -> None:
        """Wait until the next try is due, or raise if there is to be none."""
        if isinstance(failure, PermissionError) and not self._refreshed:
            self._refreshed = True
            if await self.call(partial(self._gate.refresh, self._refreshes_seen)):
                return
        final = (Error, FileNotFoundError, PermissionError, io.UnsupportedOperation)
        if isinstance(failure, final) or self._adapter.blocking:
            try:
                raise failure
            finally:
                del failure  # Its traceback holds this frame, and a cycle would keep both.
        self._failures += 1
        is_dead = isinstance(failure, ConnectionRefusedError) and not is_outage(failure)
        has_few_tries = is_dead and not self._patient and self._failures >= _TRIES_FOR_A_DEAD_HOST
        if has_few_tries or self._failures >= self._retry.attempts:
            tries = f"{self._failures} times" if self._failures > 1 else "once"
            raise marked_like(failure, OSError(f"{failure} (tried {tries})")) from failure
        pause = min(self._retry.backoff * 2.0 ** min(self._failures - 1, 30), _LONGEST_PAUSE)
        asked = min(getattr(failure, "retry_after", None) or 0, _LONGEST_RETRY_AFTER)
        pause = asked + _jitter.uniform(0.5, 1) * max(pause, asked / 10)
        _log.debug("%s: %s. Trying again in %.3f s.", shown(self._url), failure, pause)
        await asyncio.sleep(pause)


@contextlib.asynccontextmanager
async def _closing(source: AsyncIterator[bytes]) -> AsyncIterator[None]:
    try:
        yield
    finally:
        if isinstance(source, AsyncGenerator):
            await source.aclose()
