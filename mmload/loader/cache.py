"""`LoaderCache`, which connects one loader to a `Cache`.

The memory cache is searched before a job runs, and is filled from the job's result. So the batch
builder never touches the cache. For a hit, the job holds a `Decoded` or bytes instead of a
location. For a miss, the part carries a number, under which the builder returns its value.
"""

import contextlib
import hashlib
import math
from collections.abc import Callable, Hashable, Iterable, Sequence, Sized
from itertools import repeat, takewhile
from typing import NamedTuple

from mmload.batch.job import Column, Job, Kept
from mmload.batch.spec import BatchSpec
from mmload.cache.cache import Cache, Counts
from mmload.cache.disk_fetcher import CachedStorage, DiskFetcher
from mmload.cache.names import Names, hashed
from mmload.dataset.dataset import Dataset
from mmload.fields.context import input_name
from mmload.fields.parts import FileParts, PartsByRow, new_part
from mmload.fields.selection import Part
from mmload.samplers.base import Sampler
from mmload.samplers.shard_stream import ShardStreamSampler
from mmload.storage.location import Fetched, Location
from mmload.storage.storage import Storage

#: A part that memory lacks: the key of its decoded value if it can have one, and its content.
Miss = tuple[Hashable, object]


class _Form(NamedTuple):
    """The identity of a field's decoded values in the memory cache.

    Attributes:
        name: A digest of the options and plugins that decide the value.
        needs: The other columns that decide the value too, such as a segment's times or the clip
            that the field follows.
    """

    name: bytes
    needs: tuple[str, ...]


class LoaderCache:
    """One loader's use of the memory and disk caches. Any thread may call it, with its own jobs.

    Attributes:
        memory, disk: `None` where there is no such cache.
    """

    def __init__(
        self, cache: Cache | None, spec: BatchSpec, data: object, sampler: Sampler, storage: Storage
    ) -> None:
        if not isinstance(cache, Cache | None):
            raise TypeError(f"cache={cache!r} must be an mmload.Cache, as in Cache(memory='8GB').")
        self._data = data
        self._storage = storage
        self._names = Names(storage.access)
        self._memory_counts, self._disk_counts = Counts(), Counts()
        self._length = len(data) if isinstance(data, Sized) else None
        self._longest_loop = 0
        self._data_name = ""
        self._streams_remotely = False
        self._horizon = -math.inf
        self._last_size = 0  # Of a decoded value.
        self.memory = cache._memory if cache else None
        self.disk: DiskFetcher | None = None
        if cache and cache._memory:
            plugins = cache._numbers_of(spec.registry.plugins)
            self._forms = {
                size: {name: _form(own, name, plugins) for name in own.all_fields}
                for size, own in spec.by_image_size().items()
            }
        if cache and cache._disk:
            self.disk = DiskFetcher(cache._disk, storage, self._names, self._disk_counts)
            if isinstance(sampler, ShardStreamSampler):
                self._streams_remotely = sampler.read_through(CachedStorage(storage, self.disk))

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

    def advance(self, jobs: Sequence[Job], so_far: int) -> None:
        """Tell the caches that these jobs come next. With them, the loop has `so_far` samples."""
        self._longest_loop = max(self._longest_loop, so_far)  # A stream's length, as far as known.
        self._data_name = self._data_name or self._name_data(jobs)
        samples = sum(job.size for job in jobs)
        progress = self._data_name, samples, self._length or self._longest_loop
        if self.memory:
            self._horizon = self.memory.advance(*progress)
        if self.disk and (self._streams_remotely or any(map(self._needs_remote_bytes, jobs))):
            self.disk.advance(*progress)

    def look_up(self, job: Job) -> list[Miss]:
        """Put the memory cache's hits into a job. Return the misses, indexed by `Part.keep_as`."""
        if not (memory := self.memory):
            return []
        located, job.columns, job.cache_room = job.columns, {}, memory.room(self._horizon)
        # Keeping an image means decoding all of it, which is in vain if the cache is full.
        has_room = job.cache_room >= self._last_size
        hits, misses, not_held = 0, list[Miss](), 0
        for name, column in located.items():
            form, parts = self._forms[job.image_size][name], {}
            if all_held := self._all_held(form, column.parts):
                job.columns[name], hits = Column(column.values, all_held), hits + len(all_held)
                continue
            for row, own in column.parts.items():
                found = []
                for part in own or ():
                    content, key = part.content, form and self._key(form, part, located, row)
                    if key and (decoded := memory.get(key)) is not None:
                        found.append(new_part((part.name, decoded, *part[2:])))
                        hits += 1
                        continue
                    if isinstance(content, Location):
                        held = memory.get(self._names.of(content))
                        content = content if held is None else held
                    elif not key:  # A cell that needs neither reading nor decoding.
                        found.append(part)
                        continue
                    is_held = content is not part.content  # As bytes, that is.
                    hits, not_held = hits + is_held, not_held + (not is_held)
                    slot = len(misses) if key and has_room else None
                    found.append(new_part((part.name, content, *part[2:5], slot, part.limits)))
                    if key or not is_held:
                        misses.append((key, content))
                parts[row] = own and found
            job.columns[name] = Column(column.values, parts)
        self._memory_counts.add(hits, not_held)
        if not misses:
            job.cache_room = 0  # So the builder does not look for anything to keep.
        return misses

    def fill(self, misses: list[Miss], kept: Kept) -> None:
        """Offer each missed part to the memory cache: decoded if possible, or else as bytes."""
        assert self.memory
        for slot, (key, content) in enumerate(misses):
            if decoded := kept.decoded.get(slot):
                self._last_size = decoded.nbytes
                self.memory.put(key, decoded, decoded.nbytes, self._horizon)
            elif isinstance(content, Location) and (data := kept.files.get(content)) is not None:
                self.memory.put(self._names.of(content), data, len(data), self._horizon)

    def through_memory(
        self, locations: Sequence[Location], fetch: Callable[[list[Location]], Fetched]
    ) -> Fetched:
        """Return the blocks of long recordings that memory holds, and `fetch` the others."""
        if not (memory := self.memory):
            return fetch([*locations])
        names = {at: self._names.of(at) for at in locations}
        held: Fetched = {at: data for at, name in names.items() if (data := memory.get(name))}
        missing = [at for at in locations if at not in held]
        self._memory_counts.add(len(held), len(missing))
        for at, data in (fetched := fetch(missing) if missing else {}).items():
            if isinstance(data, bytes):
                memory.put(names[at], data, len(data), self._horizon)
        return held | fetched

    def _all_held(self, form: _Form | None, parts: PartsByRow) -> FileParts | None:
        """Return a column of files as what memory holds of them, if memory holds them all."""
        assert self.memory
        if type(parts) is not FileParts or parts.model.json_paths or (form and form.needs):
            return None
        keys: Iterable[Hashable] = map(self._names.of, parts.contents)
        if form:
            keys = zip(repeat(form.name), repeat(parts.model.extension), keys)
        held = [*takewhile(bool, map(self.memory.get, keys))]
        if len(held) < len(parts):
            return None
        return FileParts(parts.rows, parts.model._replace(content=held[0]), parts.urls, held)

    def _needs_remote_bytes(self, job: Job) -> bool:
        return bool(self._storage.remote_among(job.locations()))

    def _key(self, form: _Form, part: Part, columns: dict[str, Column], row: int) -> Hashable:
        """Return the key of a part's decoded value, or `None` if it cannot be held so."""
        if part.json_paths or not isinstance(part.content, (Location, bytes)):
            return None
        if not form.needs:
            return form.name, part.extension, self._identity(part)
        needed = (columns[name].parts[row] or () for name in form.needs)
        others = [[(each.json_paths, self._identity(each)) for each in own] for own in needed]
        if any(identity is None for own in others for _, identity in own):
            return None
        return form.name, part.extension, self._identity(part), hashed(others)

    def _identity(self, part: Part) -> Hashable:
        content = part.content
        if isinstance(content, Location):
            return self._names.of(content)
        if isinstance(content, bytes):
            return hashlib.sha256(content).digest()
        if isinstance(content, str | int | float):
            return type(content).__name__, repr(content)
        return None

    def _name_data(self, jobs: Sequence[Job]) -> str:
        """Return a name for the data that is the same in every job and on every rank.

        If two datasets get the same name, that changes only what the caches evict.
        """
        about: object = [job.keys[0] for job in jobs[:1]]
        if isinstance(self._data, Dataset):
            with contextlib.suppress(Exception):  # If it matters, it happens again in its own row.
                first = self._data._table.sample(0)
                files = (each for each in first.parts.values() if isinstance(each, Location))
                about = [first.key, *map(self._names.of, (Location(first.root), *files))]
        return hashed((self._length, about)).hex()


def _form(spec: BatchSpec, name: str, plugins: list[int]) -> _Form | None:
    field = spec.all_fields[name]
    if (own := field._cache_name()) is None:
        return None
    needs = tuple(input_name(name, option) for option in field._inputs())
    if field._follows is None:
        return _Form(hashed((own, plugins)), needs)
    if (followed := _form(spec, field._follows, plugins)) is None:
        return None
    return _Form(hashed((own, followed.name)), (*needs, field._follows, *followed.needs))
