"""The adapter and URL that `check_adapter` tests."""

import asyncio
import contextlib
import functools
from collections.abc import Awaitable, Callable
from typing import Any

from mmload.plugin.adapter import Adapter, Entry
from mmload.storage import urls
from mmload.testing.checks.rules import Broken, described, require

Read = Callable[[str, int, int | None, str | None], Awaitable[bytes]]


class CheckTarget:
    """One adapter at one URL, and what the rules have learned there so far.

    Only the check's event loop touches it.

    Attributes:
        is_folder: Whether `url` is a folder.
        files: The files that the rules read, as `stat` describes them.
        contents: The bytes of those files, by URL.
        has_ranges: False once the adapter has said that it cannot read a range.
    """

    def __init__(self, make: Callable[[], Adapter], url: str) -> None:
        self.make = make
        self.url = url
        self.is_folder = False
        self.files: list[Entry] = []
        self.contents: dict[str, bytes] = {}
        self.has_ranges = True

    @functools.cached_property
    def adapter(self) -> Adapter:
        return self.make()

    @property
    def ways_to_read(self) -> dict[str, Read]:
        ways: dict[str, Read] = {"read": self.adapter.read, "stream": self._streamed}
        if self.adapter.blocking:
            ways["read_blocking"] = lambda *span: asyncio.to_thread(
                self.adapter.read_blocking, *span
            )
        return ways

    @property
    def missing_url(self) -> str:
        folder = urls.split_query(self.url)[0] if self.is_folder else urls.parent(self.url)
        return f"{folder.rstrip('/')}/mmload-check-no-such-file{urls.split_query(self.url)[1]}"

    async def stat(self, url: str) -> Entry:
        entry = await self.adapter.stat(url)
        require(isinstance(entry, Entry), f"stat gave a {type(entry).__name__} for {url}")
        require(entry.url == url, f"stat of {url} gave the url {entry.url!r}")
        require(entry.is_folder or isinstance(entry.size, int), f"stat gave no size for {url}")
        require(isinstance(entry.version, str | None), f"the version {entry.version!r} is no str")
        return entry

    async def listing(self, depth: int | None) -> dict[str, Entry]:
        """Return the entries of all pages, by their path below the folder, less hidden ones."""
        entries: dict[str, Entry] = {}
        token = None
        while True:
            result: Any = await self.adapter.list(self.url, depth, token)
            is_page = isinstance(result, tuple) and len(result) == 2
            require(is_page, f"list gave a {type(result).__name__}, not (entries, token)")
            page, token = result
            for entry in page:
                require(isinstance(entry, Entry), f"list gave a {type(entry).__name__}, no Entry")
                path = urls.below(self.url, entry.url)
                require(path, f"list gave {entry.url!r}, which is not below {self.url}")
                require(path not in entries, f"list gave {entry.url} twice")
                entries[path or ""] = entry
            if token is None:
                return {path: entry for path, entry in entries.items() if "/." not in f"/{path}"}

    async def require_range(self, way: str, file: Entry, start: int, stop: int | None) -> None:
        got = await self.ways_to_read[way](file.url, start, stop, file.version)
        wanted = self.contents[file.url][start:stop]
        gave = f"{way} from {start} to {stop} of {file.url} gave"
        require(isinstance(got, bytes), f"{gave} a {type(got).__name__}, not bytes")
        require(len(got) == len(wanted), f"{gave} {len(got):,} bytes, not {len(wanted):,}")
        require(got == wanted, f"{gave} other bytes than the whole file has there")

    async def close(self) -> None:
        if adapter := vars(self).pop("adapter", None):
            await adapter.close()

    async def abandon(self) -> None:
        """Close the adapter, and ignore any error, which must not hide a broken rule."""
        with contextlib.suppress(Exception):
            await self.close()

    async def _streamed(self, url: str, start: int, stop: int | None, version: str | None) -> bytes:
        return b"".join([piece async for piece in self.adapter.stream(url, start, stop, version)])


async def require_error(kind: type[Exception], call: Awaitable[object], what: str) -> None:
    try:
        await call
    except kind:
        return
    except Exception as error:
        raise Broken(f"{what} raised {described(error)}") from error
    raise Broken(f"{what} raised nothing")
