"""The table of a dataset of shards."""

import bisect
import itertools
import logging
import sys
from collections.abc import Iterable, Iterator, Sequence

import numpy as np

from mmload.dataset import names
from mmload.dataset.digests import digest
from mmload.dataset.scanner import Scanner
from mmload.dataset.shard_classes import ClassFolders, ClassNames, ShardRoot
from mmload.dataset.shard_index import ShardIndex, records_of
from mmload.dataset.shared_index.catalogue import Listing
from mmload.dataset.table import FolderLabel, Record, Table
from mmload.errors import DatasetError, shown
from mmload.order.permutation import Indices
from mmload.plugin.adapter import Entry
from mmload.storage import urls
from mmload.storage.storage import Storage

_log = logging.getLogger("mmload")

_MOST_BYTES_AHEAD = 2**20  # About what a network carries in the time of one more round trip.


class ShardTable(Table):
    """A table of the samples of each shard in turn.

    A shard in a shareable index starts out as a `Listing`, and its index is loaded when first
    needed. So each slot of `_indexes` changes at most once. Threads that race to fill a slot store
    equal values. That avoids a lock, which could not be pickled, and might be held during a fork.
    """

    def __init__(
        self,
        shards: Sequence[tuple[Entry, ShardIndex | Listing]],
        rule: names.KeyRule,
        storage: Storage,
        skipped: Sequence[str],
        root: str | None,
    ) -> None:
        """Only the settings of the storage are used, so it may be closed.

        Paths that `map` returns are relative to `root`, or else to their shard's folder.
        """
        self.skipped_shards = skipped
        self._shards = [shard for shard, _ in shards]
        self._indexes = [index for _, index in shards]
        self._listings = [each if isinstance(each, Listing) else None for each in self._indexes]
        self._has_listings = any(self._listings)
        self._roots = [root or sys.intern(urls.parent(shard.url)) for shard in self._shards]
        self._found_classes: ClassFolders | None = None
        self._rule = rule
        self._storage = storage
        self._bytes_ahead = 0
        counts = (len(i) if isinstance(i, ShardIndex) else i.samples for i in self._indexes)
        self._first_samples = list(itertools.accumulate(counts, initial=0))
        self.has_remote_files = not all(shard.url.startswith("/") for shard in self._shards)
        if len(self) and not all(storage.is_local(shard.url) for shard in self._shards):
            self.remote_sample_size = sum(shard.size or 0 for shard in self._shards) / len(self)

    @property
    def classes(self) -> Sequence[str]:  # type: ignore[override]
        return ClassNames(self._class_folders)

    def __len__(self) -> int:
        return self._first_samples[-1]

    def record(self, number: int) -> Record:
        position = bisect.bisect_right(self._first_samples, number) - 1
        root = ShardRoot.of(self._roots[position], self._label_of)
        own = number - self._first_samples[position]
        return self._index(position).record(self._shards[position], root, own)

    def take(self, numbers: Indices) -> Sequence[Record]:
        samples, roots = [], dict[str, ShardRoot]()
        for number in numbers.tolist():
            position = bisect.bisect_right(self._first_samples, number) - 1
            if not isinstance(index := self._indexes[position], ShardIndex):
                index = self._index(position)
            if (folder := self._roots[position]) not in roots:
                roots[folder] = ShardRoot.of(folder, self._label_of)
            own = number - self._first_samples[position]
            samples.append((self._shards[position], roots[folder], index, own))
        return records_of(samples)

    def prepare(self, numbers: Indices, storage: Storage) -> None:
        if not self._has_listings:
            return
        positions = {bisect.bisect_right(self._first_samples, n) - 1 for n in numbers.tolist()}
        if listed := [each for each in positions if isinstance(self._indexes[each], Listing)]:
            self._load(listed, self._storage.on(storage.scheduler))

    def by_listing(self, numbers: Indices) -> Iterator[tuple[Listing, Indices, Indices]]:
        """Group ascending sample numbers by shard, for the shards that a catalogue lists.

        Yield each shard's listing, the positions of its samples in `numbers`, and their numbers
        within the shard.
        """
        edges = itertools.pairwise(np.searchsorted(numbers, self._first_samples).tolist())
        for listing, first, span in zip(self._listings, self._first_samples, edges, strict=False):
            if listing and (places := np.arange(*span)).size:
                yield listing, places, numbers[places] - first

    def part_names_beside(self, number: int) -> Sequence[str]:
        """Return the names of all parts in a sample's shard."""
        return self._index(bisect.bisect_right(self._first_samples, number) - 1).part_names

    def fingerprint(self) -> str:
        shards = (
            index.fingerprint(shard.url) if isinstance(index, ShardIndex) else index.fingerprint
            for shard, index in zip(self._shards, self._indexes, strict=True)
        )
        return digest("shards", *shards)

    def _find_part_names(self) -> set[str] | None:
        indexes = [index for index in self._indexes if isinstance(index, ShardIndex)]
        names = {name for index in indexes for name in index.part_names}
        return names if len(indexes) == len(self._indexes) else None

    def _label_of(self, key: str) -> FolderLabel | None:
        return self._class_folders().label_of(key) if "/" in key else None

    def _class_folders(self) -> ClassFolders:
        if self._found_classes is None:
            spans = enumerate(itertools.pairwise(self._first_samples))
            filled = (position for position, (first, stop) in spans if first < stop)
            self._found_classes = ClassFolders(map(self._index, filled))
        return self._found_classes

    def _index(self, position: int) -> ShardIndex:
        while not isinstance(index := self._indexes[position], ShardIndex):
            with self._storage.briefly() as storage:
                self._load(self._with_neighbours(position), storage)
        return index

    def _with_neighbours(self, position: int) -> list[int]:
        """Choose the indexes to load along with this shard's: none at first, and then ever more."""
        chosen, size = [position], 0
        for each in range(position, len(self._indexes)):
            if isinstance(listing := self._indexes[each], Listing):
                size += listing.table_size
                if each > position and size > self._bytes_ahead:
                    break
                chosen.append(each)
        self._bytes_ahead = min(self._bytes_ahead + size, _MOST_BYTES_AHEAD)
        return chosen

    def _load(self, positions: Iterable[int], storage: Storage) -> None:
        listings = {p: each for p in positions if isinstance(each := self._indexes[p], Listing)}
        fetched = storage.fetch_now([listing.table for listing in listings.values()])
        for position, listing in listings.items():
            index = listing.index_from(fetched[listing.table])
            if index is None:
                index = self._scanned_instead(self._shards[position], listing, storage)
            self._indexes[position] = index

    def _scanned_instead(self, shard: Entry, listing: Listing, storage: Storage) -> ShardIndex:
        problem = f"{shown(listing.tables)} is damaged where it describes {shown(shard.url)}"
        _log.warning("%s, so that shard is scanned. Run `mmload index` again.", problem)
        index = Scanner(storage, self._rule).index(shard)
        if (index.fingerprint(shard.url), len(index)) != (listing.fingerprint, listing.samples):
            raise DatasetError(f"{problem}, and that shard has changed. Run `mmload index` again.")
        return index
