"""The yardstick for training: one batch that is on the device already, again and again."""

from collections.abc import Iterable, Iterator
from itertools import repeat

from benchmarks.gpu.consumers import noise
from benchmarks.gpu.workload import GpuWorkload
from benchmarks.images.workload import Batch


def epochs(workload: GpuWorkload) -> Iterator[Iterable[Batch]]:
    """Yield epochs of noise."""
    yield from repeat([noise(workload)] * (workload.samples // workload.batch_size))
