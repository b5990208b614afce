"""Samples that are members of archives."""

import bisect
import contextlib
import itertools
import logging
from collections.abc import Sequence

from mmload.dataset import names
from mmload.dataset.kept_indexes import kept_or_scanned
from mmload.dataset.shard_index import ShardIndex
from mmload.dataset.table import Record, Table, digest
from mmload.errors import DatasetError, Error, shown
from mmload.pipeline.pipeline import Pipeline
from mmload.plugin.adapter import Entry
from mmload.storage import urls
from mmload.storage.file import open_file
from mmload.storage.merging import Location
from mmload.storage.storage import Storage

_log = logging.getLogger("mmload")

# Walking headers holds the GIL, so more threads only help while they wait for a network.
_LOCAL_SCANS, _REMOTE_SCANS = 1, 16


class ShardTable(Table):
    """The samples of each shard in turn."""

    def __init__(self, shards: Sequence[Entry], rule: names.KeyRule, storage: Storage) -> None:
        """Scan the shards that have no kept index. The storage is not used afterwards."""
        scans = _LOCAL_SCANS if storage.is_local(shards[0].url) else _REMOTE_SCANS
        indexing = Pipeline(shards, stall_warning=None).map(
            lambda shard: _index(shard, rule, storage), concurrency=scans, name="scan"
        )
        with contextlib.closing(iter(indexing)) as indexes:
            self._indexes: list[ShardIndex] = list(indexes)
        self._shards = shards
        self._first_samples = list(itertools.accumulate(map(len, self._indexes), initial=0))
        if len(self) and not all(storage.is_local(shard.url) for shard in shards):
            self.remote_sample_size = sum(shard.size or 0 for shard in shards) / len(self)

    def __len__(self) -> int:
        return self._first_samples[-1]

    def record(self, number: int) -> Record:
        position = bisect.bisect_right(self._first_samples, number) - 1
        shard, index = self._shards[position], self._indexes[position]
        sample = number - self._first_samples[position]
        parts = {
            name: Location(shard.url, start, stop, shard.version)
            for name, start, stop in index.parts(sample)
        }
        return Record(index.keys[sample], parts, shard.url)

    def fingerprint(self) -> str:
        shards = (
            digest(urls.file_name(shard.url), len(index), index.keys.prefix, index.keys.text)
            for shard, index in zip(self._shards, self._indexes, strict=True)
        )
        return digest("shards", *shards)


def _index(shard: Entry, rule: names.KeyRule, storage: Storage) -> ShardIndex:
    container = storage.registry.container_for(urls.file_extension(shard.url))
    assert container

    def scan() -> ShardIndex:
        try:
            members = list(container.scan(open_file(storage, shard)))
            index = ShardIndex.of(members, rule, shard.url)
        except Error:
            raise
        except Exception as error:
            raise DatasetError(f"{shown(shard.url)}: {error}") from error
        if members and not len(index):
            _log.warning("%s has only hidden or unnamed files, so no samples.", shown(shard.url))
        return index

    return kept_or_scanned(shard, f"{container.name} {rule}", scan)
