"""PyTorch's ImageNet recipe, which normalises in its workers."""

from collections.abc import Iterable, Iterator

from torchvision.datasets import ImageFolder

from benchmarks.gpu.contestants.feeding import from_workers
from benchmarks.gpu.workload import GpuWorkload
from benchmarks.images.contestants.stock import RECIPE
from benchmarks.images.workload import Batch


def epochs(workload: GpuWorkload) -> Iterator[Iterable[Batch]]:
    """Yield epochs from the class folders."""
    return from_workers(workload, ImageFolder(workload.folder, RECIPE))
