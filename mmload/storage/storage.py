"""`Storage`, through which all reads reach their adapters."""

import asyncio
import contextlib
import operator
import weakref
from collections.abc import AsyncGenerator, Iterator, Mapping, Sequence
from typing import Any

from mmload import native
from mmload.errors import DatasetError, SampleError, missing_extra, shown
from mmload.pipeline.scheduler import Scheduler, call_on
from mmload.plugin.adapter import Adapter, Entry
from mmload.plugin.registry import Registry
from mmload.storage import urls
from mmload.storage.access import Access
from mmload.storage.archives import Archive, cannot_nest
from mmload.storage.failures import failed, refused, unreadable
from mmload.storage.location import Fetched, Location, Reads, merge, shared_out
from mmload.storage.remote import Remote
from mmload.storage.zip_member import ZipMember, unpacked, with_spans

_SMALL_FILE = 2**18  # The core copies what it reads once more, so Python reads larger files.
_ZIP_THREADS = 4
_MOST_PARTS = 4  # Of a sample in a zip. If there are more members, the dataset leaves some out.


class Storage:
    """The router of each URL to its adapter, which also turns adapters' errors into mmload's.

    It has no state of its own, because the scheduler owns the adapters. Call the async methods on
    the scheduler's event loop, and the others on any other thread.
    """

    def __init__(
        self, registry: Registry, access: Access, scheduler: Scheduler | None = None
    ) -> None:
        """Without a `scheduler`, the storage gets one that lasts as long as it does."""
        self.registry = registry
        self.access = access
        self.scheduler = scheduler or Scheduler()
        if scheduler is None:
            weakref.finalize(self, self.scheduler.close).atexit = False

    def __reduce__(self) -> tuple[Any, ...]:
        return Storage, (self.registry, self.access)

    def on(self, scheduler: Scheduler, registry: Registry | None = None) -> "Storage":
        """Return a storage with the same settings, on another scheduler."""
        return Storage(registry or self.registry, self.access, scheduler)

    @contextlib.contextmanager
    def briefly(self) -> Iterator["Storage"]:
        """Give a temporary storage with the same settings, whose threads end afterwards."""
        with contextlib.closing(Scheduler()) as scheduler:
            yield self.on(scheduler)

    def is_local(self, url: str) -> bool:
        adapter = self.registry.adapter_for(urls.scheme_of(url))
        return adapter is not None and adapter.blocking

    def remote_among(self, locations: Sequence[Location]) -> list[Location]:
        files = {at.url for at in locations}
        if self.is_local("/"):
            files = {url for url in files if not url.startswith("/")}
        remote = {url for url in files if not self.is_local(url)}
        return [at for at in locations if at.url in remote]

    async def open_archives(self, urls: Sequence[str]) -> None:
        """Make a folder of each zip that these sources or roots name, for this `Access`."""
        from mmload.storage.open_zips import open_zips  # It imports this module.

        if not self.registry.container_for("zip"):  # Otherwise a plugin reads zips as shards.
            await open_zips(self, urls)

    def remote_sample_size(self, samples: int) -> float:
        """Estimate a sample's mean size in the remote zips, or return 0 if there are none."""
        archives = self.access.archives.values()
        sizes = [each.directory.rows["size"] for each in archives if not self.is_local(each.folder)]
        members = sum(map(len, sizes))
        return sum(each.sum(dtype=float) for each in sizes) / max(samples, members / _MOST_PARTS, 1)

    def can_list(self, url: str) -> bool:
        return not urls.is_web(url) or self.access.archives.at_or_above(url) is not None

    def members_among(
        self,
        locations: Sequence[Location],
        windowed: Mapping[Location, Reads] | None = None,
        limit: str = "file_size",
    ) -> dict[Location, ZipMember]:
        """Look up the files that lie in zips. Of the `windowed`, long ones are read by ranges."""
        members: dict[Location, ZipMember] = {}
        for at, archive in self._in_archives(locations):
            if type(at.version) is ZipMember:
                members[at] = at.version
            elif at.stop is not None:  # Only shards are read so.
                raise cannot_nest(at.url)
            else:
                reads = windowed and windowed.get(at)
                longest = self.longest_whole(at, reads) if reads else None
                limits = (at.access or self.access).limits
                members[at] = archive.load(self.read_now, at.access).member(
                    at, limits, limit, longest
                )
        return members

    async def stat(self, url: str) -> Entry | None:
        """Describe a file or folder, or return `None` if there is none."""
        if archive := self.access.archives.at_or_above(url):
            return archive.stat(url)
        remote = self._remote(url)
        with _reported(url), contextlib.suppress(FileNotFoundError):
            return await remote.stat(url)
        return None

    async def list(self, url: str, depth: int | None = None) -> Sequence[Entry]:
        if archive := (archives := self.access.archives).at_or_above(url):
            return await asyncio.to_thread(lambda: [*archive.list(url, depth)])
        remote = self._remote(url)
        with _reported(url), contextlib.suppress(FileNotFoundError):
            listing = await remote.list(url, depth)
            return [*archives.opened_in(listing, url, depth)] if archives else listing
        return []

    def pieces(self, location: Location) -> AsyncGenerator[bytes, None]:
        """Yield a file from front to back, in pieces of any size."""
        return self._remote(location.url, location.access).pieces(location)

    async def read(self, location: Location, most: int | None = None) -> bytes | SampleError:
        """Read one remote location. With `most`, a longer file may be cut to so many bytes."""
        if self._in_archives([location]):
            data = (await self.fetch([location]))[location]
            assert not isinstance(data, Location)
            return data
        remote = self._remote_for(location)
        return remote if isinstance(remote, SampleError) else await remote.read(location, most)

    async def extent_of(self, file: Location) -> Location | SampleError:
        """Return a remote file's location with its size, if that is known, and its version."""
        if self._in_archives([file]):
            member = (await self._look_up([file], {file: Reads.SEGMENT}))[file]
            if not member.by_ranges:
                return file
            (extent,) = (await self.fetch([file._replace(version=member)])).values()
            assert not isinstance(extent, bytes)
            return extent
        remote = self._remote_for(file)
        entry = remote if isinstance(remote, SampleError) else await remote.describe(file)
        return entry if isinstance(entry, SampleError) else _extent(file, entry)

    def longest_whole(self, location: Location, reads: Reads) -> int:
        """Return the size up to which a file is read whole, for a field that takes a window."""
        short = reads.surely_short if self.is_local(location.url) else reads.short_if_remote
        return min(short, (location.access or self.access).limits.file_size)

    def long_among(self, windowed: Mapping[Location, Reads]) -> Fetched:
        """Return the extents of the files that are known to be long without a remote request."""
        extents: Fetched = {}
        local = [at for at, _ in self._in_archives([*windowed]) if self.is_local(at.url)]
        members = self.members_among(local, windowed)
        if long := {at: member for at, member in members.items() if member.by_ranges}:
            extents = unpacked(self._fetch_files(with_spans([], long)), long)
        for at, reads in windowed.items():
            extent = at
            if at.stop is None and at not in members and self.is_local(at.url):
                with contextlib.suppress(OSError):  # Reading the file will report it.
                    entry = self._remote(at.url, at.access).adapter.stat_blocking(at.url)
                    extent = _extent(at, entry)
            if (extent.stop or 0) - extent.start > self.longest_whole(at, reads):
                extents[at] = extent
        return extents

    async def fetch(self, locations: Sequence[Location]) -> Fetched:
        """Read many locations: the local ones on one thread, and the others all at once."""
        if members := await self._look_up(locations):
            spans = await self.fetch(with_spans(locations, members))
            inflaters = self.scheduler.workers("inflate", _ZIP_THREADS)
            return await call_on(inflaters, unpacked, spans, members)
        local = [location for location in locations if self.is_local(location.url)]
        fetched = await asyncio.to_thread(self.fetch_local, local) if local else {}
        reads = merge([location for location in locations if location not in fetched])
        results = await asyncio.gather(*(self.read(read) for read, _ in reads))
        for (read, covered), result in zip(reads, results, strict=True):
            fetched |= shared_out(result, read, covered)
        return fetched

    def fetch_now(self, locations: Sequence[Location]) -> Fetched:
        """Do what `fetch` does, blocking. Local files are read by the calling thread."""
        if all(self.is_local(location.url) for location in locations):
            return self.fetch_local(locations)
        return self.scheduler.wait_for(self.fetch(locations))

    def read_now(self, location: Location) -> bytes:
        if self.is_local(location.url):
            result = self.fetch_local([location])[location]
        else:
            result = self.scheduler.wait_for(self.read(location))
        if isinstance(result, SampleError):
            raise result
        assert isinstance(result, bytes)
        return result

    def fetch_local(self, locations: Sequence[Location]) -> Fetched:
        """Read locations that are known to be local, on the calling thread."""
        if members := self.members_among(locations):
            return unpacked(self._fetch_files(with_spans(locations, members)), members)
        return self._fetch_files(locations)

    def _fetch_files(self, locations: Sequence[Location]) -> Fetched:
        fetched = self._fetch_small_files(locations)
        if len(fetched) == len(locations):
            return fetched
        if fetched:
            locations = [location for location in locations if location not in fetched]
        adapters: dict[object, Adapter] = {}  # Looking one up takes as long as a small file does.
        for read, covered in merge(locations):
            if (kind := (urls.scheme_of(read.url), read.access)) not in adapters:
                adapters[kind] = self._remote(read.url, read.access).adapter
            fetched |= shared_out(_read_local(adapters[kind], read), read, covered)
        return fetched

    def _fetch_small_files(self, locations: Sequence[Location]) -> Fetched:
        """Have the native core read what it can, in one call.

        Python would hand the GIL over four times for each file, which costs more than a small one.
        """
        if native.absence or not self.registry.is_built_in(self.registry.adapter_for("file")):
            return {}
        paths = [at for at in locations if at.url.startswith("/")]
        paths.sort(key=operator.itemgetter(0))  # So that the core opens each shard once.
        accesses = {id(at.access): at.access or self.access for at in paths}.values()
        most = min([_SMALL_FILE, *[access.limits.file_size for access in accesses]])
        files = zip(paths, native.core.read_files(paths, most), strict=True)
        return {at: data for at, data in files if data is not None}

    def _in_archives(self, locations: Sequence[Location]) -> Sequence[tuple[Location, Archive]]:
        own = self.access
        return [
            (at, archive)
            for at in locations
            if (archives := (at.access or own).archives) and (archive := archives.above(at.url))
        ]

    async def _look_up(
        self, locations: Sequence[Location], windowed: Mapping[Location, Reads] | None = None
    ) -> dict[Location, ZipMember]:
        """Do what `members_among` does, from the event loop."""
        if all(type(at.version) is ZipMember for at, _ in self._in_archives(locations)):
            return self.members_among(locations)
        readers = self.scheduler.workers("zip", _ZIP_THREADS)
        return await call_on(readers, self.members_among, locations, windowed)

    def _remote_for(self, location: Location) -> Remote | SampleError:
        try:
            return self._remote(location.url, location.access)
        except DatasetError as error:
            if not location.from_row:
                raise
            return SampleError(str(error), url=shown(location.url))

    def _remote(self, url: str, access: Access | None = None) -> Remote:
        scheme, access = urls.scheme_of(url), access or self.access

        def connect() -> Remote:
            kind = self.registry.adapter_for(scheme)
            if kind is None:
                raise DatasetError(f"No adapter reads {scheme}:// URLs. A plugin can add one.")
            try:
                adapter = kind(scheme, access.options_for(scheme))
            except ImportError as error:
                if error.name != "s3fs":
                    raise
                raise missing_extra(error, "s3") from error
            adapter.limits, adapter.pins = access.limits, access.pins
            return Remote(adapter, access.retry, access.homes)

        return self.scheduler.resource((scheme, access), connect)


def size_of(fetched: Fetched) -> int:
    return sum(len(data) for data in fetched.values() if isinstance(data, bytes))


def _extent(file: Location, entry: Entry) -> Location:
    return file._replace(stop=entry.size, version=file.version or entry.version)


def _read_local(adapter: Adapter, read: Location) -> bytes | SampleError:
    try:
        data = adapter.read_blocking(read.url, read.start, read.stop, read.version)
        if read.stop is None:
            adapter.limits.check("file_size", len(data), "the file")
        elif len(data) != read.stop - read.start:
            raise OSError(f"got {len(data):,} bytes for a range of {read.stop - read.start:,}")
    except SampleError as error:
        return refused(read.url, error)
    except OSError as error:
        if read.may_be_missing and isinstance(error, FileNotFoundError):
            return unreadable(read.url, error)
        raise failed(read.url, error) from error
    return data


@contextlib.contextmanager
def _reported(url: str) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        # A listing may fail far below the folder that was asked for.
        raise failed(
            error.filename if urls.below(url, str(error.filename)) else url, error
        ) from error
