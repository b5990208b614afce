"""`Storage`: one door to every adapter."""

import asyncio
import contextlib
import weakref
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from mmload.errors import SampleError, StorageError, shown
from mmload.pipeline.scheduler import Scheduler
from mmload.plugin.adapter import Adapter, Entry
from mmload.plugin.registry import Registry
from mmload.storage import urls
from mmload.storage.merging import Location, cut, merge

# Wide enough for the headers and padding between the members of one sample.
_MERGE_GAP = 4096

# A file that is not there may be one bad sample, so that error is a result for the caller.
Fetched = dict[Location, bytes | SampleError]


class Storage:
    """Routes each URL to its adapter, and turns the adapters' errors into mmload's.

    It has no state of its own, since the adapters live and end with the scheduler. Async methods
    run on the scheduler's loop, and the others on any other thread.
    """

    def __init__(
        self, registry: Registry, options: Mapping[str, Any], scheduler: Scheduler | None = None
    ) -> None:
        """Without a `scheduler`, the storage gets one that lasts as long as it does."""
        self.registry = registry
        self.scheduler = scheduler or Scheduler()
        self._options = options
        if scheduler is None:
            weakref.finalize(self, self.scheduler.close).atexit = False

    def __reduce__(self) -> tuple[Any, ...]:
        return Storage, (self.registry, self._options)

    def on(self, scheduler: Scheduler, registry: Registry | None = None) -> "Storage":
        """Return a storage with the same settings, on another scheduler."""
        return Storage(registry or self.registry, self._options, scheduler)

    @contextlib.contextmanager
    def briefly(self) -> Iterator["Storage"]:
        """Lend a storage with the same settings, whose threads and connections end afterwards."""
        with contextlib.closing(Scheduler()) as scheduler:
            yield self.on(scheduler)

    def is_local(self, url: str) -> bool:
        return self._adapter(url).blocking

    async def stat(self, url: str) -> Entry | None:
        """Describe a file or folder, or return `None` if there is none."""
        with _reported(url), contextlib.suppress(FileNotFoundError):
            return await self._adapter(url).stat(url)
        return None

    async def list(self, url: str, depth: int | None = None) -> Sequence[Entry]:
        with _reported(url), contextlib.suppress(FileNotFoundError):
            return await self._adapter(url).list(url, depth)
        return []

    async def fetch(self, locations: Sequence[Location]) -> Fetched:
        """Read many locations: the local ones on one thread, and the others all at once."""
        local = [location for location in locations if self.is_local(location.url)]
        fetched = await asyncio.to_thread(self._fetch_local, local) if local else {}
        reads = merge([location for location in locations if location not in fetched], _MERGE_GAP)
        results = await asyncio.gather(*(self._read(read) for read, _ in reads))
        for (read, covered), result in zip(reads, results, strict=True):
            fetched |= _shared_out(result, read, covered)
        return fetched

    def fetch_now(self, locations: Sequence[Location]) -> Fetched:
        """Do what `fetch` does, blocking. Local files are read by the calling thread."""
        if all(self.is_local(location.url) for location in locations):
            return self._fetch_local(locations)
        return self.scheduler.wait_for(self.fetch(locations))

    def read_now(self, location: Location) -> bytes:
        result = self.fetch_now([location])[location]
        if isinstance(result, SampleError):
            raise result
        return result

    def _fetch_local(self, locations: Sequence[Location]) -> Fetched:
        fetched: Fetched = {}
        for read, covered in merge(locations, _MERGE_GAP):
            result: bytes | SampleError
            try:
                result = _checked(read, self._adapter(read.url).read_blocking(*read))
            except OSError as error:
                result = _blame(read, error)
            fetched |= _shared_out(result, read, covered)
        return fetched

    async def _read(self, read: Location) -> bytes | SampleError:
        try:
            return _checked(read, await self._adapter(read.url).read(*read))
        except OSError as error:
            return _blame(read, error)

    def _adapter(self, url: str) -> Adapter:
        kind = self.registry.adapter_for(urls.scheme_of(url))
        return self.scheduler.resource((kind, id(self._options)), lambda: kind(self._options))


def _checked(read: Location, data: bytes) -> bytes:
    if read.stop is not None and len(data) != read.stop - read.start:
        raise OSError(f"got {len(data):,} bytes for a range of {read.stop - read.start:,}")
    return data


def _blame(read: Location, error: OSError) -> SampleError:
    """Return a sample's error if the file was never known to exist, or raise the storage's."""
    if read.version is None and isinstance(error, FileNotFoundError):
        missing = SampleError(f"the file cannot be read: {_reason(error)}.", url=shown(read.url))
        missing.__cause__ = error
        return missing
    with _reported(read.url):
        raise error


def _shared_out(result: bytes | SampleError, read: Location, covered: list[Location]) -> Fetched:
    if isinstance(result, SampleError):
        return dict.fromkeys(covered, result)
    return {location: cut(location, read, result) for location in covered}


@contextlib.contextmanager
def _reported(url: str) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        # A listing may fail far below the folder that was asked for.
        place = error.filename if urls.below(url, str(error.filename)) else url
        raise StorageError(f"{shown(place)} cannot be read: {_reason(error)}.") from error


def _reason(error: OSError) -> str:
    return error.strerror or str(error) or type(error).__name__
