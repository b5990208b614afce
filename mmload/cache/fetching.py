"""Fetches remote bytes through the disk cache."""

import math
from collections.abc import Sequence

from mmload.cache.counts import Counts
from mmload.cache.disk import Disk
from mmload.cache.names import Names, digest
from mmload.pipeline.scheduler import call_on
from mmload.storage.merging import Location
from mmload.storage.storage import Fetched, Storage

_UNVERSIONED_SECONDS = 24 * 3600  # Nothing tells us when such a file changes.
_THREADS = 2  # One has the database while the other checks what it read.


class DiskFetcher:
    """One loader's way to remote bytes. `fetch` is for the loop, and `advance` for other threads.

    Each location is an entry of its own, so it hits however the reads are merged.
    """

    def __init__(self, disk: Disk, storage: Storage, names: Names, counts: Counts) -> None:
        self._disk = disk
        self._storage = storage
        self._names = names
        self._counts = counts
        self._horizon = -math.inf

    def advance(self, data: str, samples: int, pass_length: int) -> None:
        self._horizon = self._disk.advance(data, samples, pass_length)

    async def fetch(self, locations: Sequence[Location]) -> Fetched:
        """Do what `Storage.fetch` does. What is fetched is on the disk when this returns."""
        workers = self._storage.scheduler.workers("cache", _THREADS)
        keys, held = await call_on(workers, self._look_up, locations)
        missing = [location for location in locations if location not in held]
        self._counts.add(len(held), len(missing))
        if not missing:
            return held
        fetched = await self._storage.fetch(missing)
        await call_on(workers, self._keep, keys, fetched)
        return held | fetched

    def _look_up(self, locations: Sequence[Location]) -> tuple[dict[Location, bytes], Fetched]:
        # A range of a shard with no version could be matched with another version's index.
        keys = {
            location: digest(self._names.of(location))
            for location in locations
            if location.version is not None or location.stop is None
        }
        found = self._disk.get(list(keys.values()))
        return keys, {location: found[key] for location, key in keys.items() if key in found}

    def _keep(self, keys: dict[Location, bytes], fetched: Fetched) -> None:
        for has_version, lifetime in ((True, math.inf), (False, _UNVERSIONED_SECONDS)):
            items = {
                key: data
                for location, key in keys.items()
                if (location.version is not None) == has_version
                and isinstance(data := fetched.get(location), bytes)
            }
            if items:
                self._disk.put(items, self._horizon, lifetime)
