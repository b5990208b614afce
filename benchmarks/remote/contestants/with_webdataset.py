"""The image race's WebDataset, given URLs in place of paths."""

from collections.abc import Iterable, Iterator
from types import SimpleNamespace
from typing import cast

from benchmarks.images.contestants import with_webdataset
from benchmarks.images.workload import Batch, ImageWorkload
from benchmarks.remote.observing import observed
from benchmarks.remote.workload import RemoteWorkload


def epochs(workload: RemoteWorkload, *, name: str) -> Iterator[Iterable[Batch]]:
    """Yield epochs. Each shard is one request, read from front to back."""
    urls = [workload.url(shard) for shard in workload.shards]
    served = cast(ImageWorkload, SimpleNamespace(shards=urls, batch_size=workload.batch_size))
    yield from observed(workload, name, with_webdataset.epochs(served))
