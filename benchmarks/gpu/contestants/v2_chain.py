"""A chain of v2 transforms such as users bring along, and torch's `DataLoader` running it."""

from collections.abc import Iterable, Iterator

import torch
from torchvision.datasets import ImageFolder
from torchvision.transforms import v2

from benchmarks.gpu.contestants.feeding import from_workers
from benchmarks.gpu.workload import GpuWorkload
from benchmarks.images.workload import MEAN, SIZE, STD, Batch

CHAIN = v2.Compose(
    [
        v2.ToImage(),
        v2.RandomResizedCrop(SIZE, antialias=True),
        v2.RandomHorizontalFlip(),
        v2.ColorJitter(brightness=0.4, contrast=0.4, saturation=0.4),
        v2.ToDtype(torch.float32, scale=True),
        v2.Normalize(MEAN, STD),
    ]
)


def epochs(workload: GpuWorkload) -> Iterator[Iterable[Batch]]:
    """Yield epochs from the class folders."""
    return from_workers(workload, ImageFolder(workload.folder, CHAIN))
