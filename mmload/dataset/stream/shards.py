"""The shards of a stream."""

from collections import deque
from collections.abc import Generator, Iterator, Sequence
from typing import Literal

from mmload.dataset import names
from mmload.dataset.bad_shards import log_bad_shard
from mmload.dataset.stream.compression import decompressed
from mmload.dataset.stream.download import Download
from mmload.dataset.stream.finding import container_by_name, find_shards
from mmload.dataset.stream.forward_file import ForwardFile
from mmload.dataset.stream.item import Item
from mmload.dataset.stream.members import Bounds, items_in
from mmload.dataset.table import digest
from mmload.errors import DatasetError, Error, SampleError, listed, shown
from mmload.plugin.adapter import Entry
from mmload.storage import urls
from mmload.storage.storage import Storage

OnBadShard = Literal["raise", "skip"]


class Shards:
    """Finds shards, and reads them in any order. Any thread may read, each on its own.

    Attributes:
        skipped: The URLs, without credentials, of those that were found to be missing or bad.
    """

    def __init__(
        self,
        sources: Sequence[str],
        storage: Storage,
        *,
        rule: names.KeyRule,
        on_bad_shard: OnBadShard,
        max_sample_size: int | None,
    ) -> None:
        self.entries, missing = storage.scheduler.wait_for(find_shards(storage, sources))
        if missing:
            count = f"{len(missing):,} shards do" if len(missing) > 1 else "This does"
            message = f"{count} not exist: {listed(missing, 20)}. Check the path."
            if on_bad_shard == "raise" or not self.entries:
                raise DatasetError(message)
            for url in missing:
                log_bad_shard(f"{shown(url)} does not exist.")
        self.skipped = set(map(shown, missing))
        self._rule = rule
        self._on_bad_shard = on_bad_shard
        self._max_sample_size = max_sample_size

    def fingerprint(self) -> str:
        """Cover names and sizes, since samples can be counted only by reading them all."""
        files = (digest(urls.file_name(shard.url), shard.size) for shard in self.entries)
        return digest("stream", self._rule, *files)

    def read(self, shards: Sequence[Entry], storage: Storage) -> Generator[Item, None, None]:
        """Yield the samples of each shard in turn, while the next is already being fetched."""
        downloads = deque(Download(storage, shard) for shard in shards[:1])
        try:
            for number, shard in enumerate(shards):
                downloads.extend(Download(storage, s) for s in shards[number + 1 : number + 2])
                yield from self._read_one(shard, downloads[0], storage)
                downloads.popleft().close()
        finally:
            for download in downloads:
                download.close()

    def _read_one(self, shard: Entry, download: Download, storage: Storage) -> Iterator[Item]:
        container = container_by_name(storage, shard.url) or storage.registry.container_for("tar")
        if container is None:
            raise DatasetError(f"No plugin reads tar files, such as {shown(shard.url)}.")
        given, bounds = 0, Bounds(storage.access.limits, self._max_sample_size)
        try:
            file = decompressed(ForwardFile(download, shown(shard.url)))
            for item in items_in(file, container, self._rule, shard.url, bounds):
                given += 1
                yield item
            while file.read(2**16):  # The checksum of compressed data comes last.
                pass
        except Exception as error:
            if isinstance(error, Error | MemoryError) and not isinstance(error, SampleError):
                raise  # It is not the shard's fault, as being over a limit is.
            if self._on_bad_shard == "raise":
                raise DatasetError(f"{shown(shard.url)}: {error}") from error
            log_bad_shard(f"{shown(shard.url)}, after {given:,} of its samples: {error}")
            self.skipped.add(shown(shard.url))
