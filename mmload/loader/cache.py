"""Joins one loader to a `Cache`."""

import contextlib
from collections.abc import Sequence, Sized

from mmload.batch.job import Row
from mmload.batch.spec import BatchSpec
from mmload.cache.cache import Cache
from mmload.cache.counts import Counts
from mmload.cache.disk_fetcher import CachedStorage, DiskFetcher
from mmload.cache.names import Names, hashed
from mmload.loader.recall import Recall
from mmload.samplers.base import Sampler
from mmload.samplers.shard_stream import ShardStreamSampler
from mmload.storage.location import Location
from mmload.storage.storage import Fetched, Storage


class LoaderCache:
    """Lasts as long as its loader. Any thread but the loop's may call it.

    Attributes:
        memory, disk: `None` where there is no such cache.
    """

    def __init__(
        self, cache: Cache | None, recipe: BatchSpec, data: object, feed: Sampler, storage: Storage
    ) -> None:
        if not isinstance(cache, Cache | None):
            raise TypeError(f"cache={cache!r} must be an mmload.Cache, as in Cache(memory='8GB').")
        self._feed = feed
        self._storage = storage
        self._names = names = Names(storage.access)
        self._memory_counts, self._disk_counts = Counts(), Counts()
        self._length = len(data) if isinstance(data, Sized) else None
        self._longest_loop = 0
        self._data_name = ""
        self._streams_remotely = False
        self.memory: Recall | None = None
        self.disk: DiskFetcher | None = None
        if cache and cache._memory:
            plugins = cache._numbers_of(recipe.registry.plugins)
            self.memory = Recall(cache._memory, recipe, plugins, names, self._memory_counts)
        if cache and cache._disk:
            self.disk = DiskFetcher(cache._disk, storage, names, self._disk_counts)
            if isinstance(feed, ShardStreamSampler):
                self._streams_remotely = feed.read_through(CachedStorage(storage, self.disk))

    @property
    def is_on(self) -> bool:
        return bool(self.memory or self.disk)

    def counts(self) -> dict[str, int]:
        memory, disk = self._memory_counts, self._disk_counts
        return {
            "memory_hits": memory.hits,
            "memory_misses": memory.misses,
            "disk_hits": disk.hits,
            "disk_misses": disk.misses,
            "cache_hits": memory.hits + disk.hits,
        }

    def look_up(self, rows: Sequence[Row], so_far: int) -> None:
        """Put what memory holds into a window's rows, with which a loop has `so_far` in all."""
        self._longest_loop = max(self._longest_loop, so_far)  # A stream's length, as far as known.
        self._data_name = self._data_name or self._name_data(rows)
        progress = self._data_name, len(rows), self._length or self._longest_loop
        if self.memory:
            self.memory.advance(*progress)
            self.memory.look_up(rows)
        if self.disk and (self._streams_remotely or any(map(self._remote, rows))):
            self.disk.advance(*progress)

    def fetch_now(self, row: Row) -> Fetched:
        """Look up and fetch one row that is in no window."""
        if self.memory:
            self.memory.look_up([row])
        fetched: Fetched = {}
        if self.disk and (remote := self._remote(row)):
            fetched = self._storage.scheduler.wait_for(self.disk.fetch(remote))
        return fetched | self._storage.fetch_now([x for x in row.locations() if x not in fetched])

    def _remote(self, row: Row) -> list[Location]:
        return [each for each in row.locations() if not self._storage.is_local(each.url)]

    def _name_data(self, rows: Sequence[Row]) -> str:
        """Name the data, the same in each run and rank. A clash only changes what is evicted."""
        about: object = [row.key for row in rows[:1]]
        if self._length:
            with contextlib.suppress(Exception):  # If it matters, it happens again in its own row.
                first = self._feed.record(0)
                files = (each for each in first.parts.values() if isinstance(each, Location))
                about = [first.key, *map(self._names.of, (Location(first.root), *files))]
        return hashed((self._length, about)).hex()
