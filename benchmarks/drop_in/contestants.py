"""Both loaders, on one `ImageFolder` with torchvision's transforms."""

from collections.abc import Iterable, Iterator
from itertools import repeat
from typing import Any

from torch.utils import data
from torchvision import transforms
from torchvision.datasets import ImageFolder

from benchmarks.images.contestants.stock import RECIPE
from benchmarks.images.workload import Batch, ImageWorkload
from benchmarks.small.workload import SIDE, SmallWorkload
from mmload import DataLoader

Workload = ImageWorkload | SmallWorkload


def with_torch(workload: Workload, **options: Any) -> Iterator[Iterable[Batch]]:
    loader = data.DataLoader(_dataset(workload), workload.batch_size, shuffle=True, **options)
    yield from repeat(loader)


def with_mmload(workload: Workload, **options: Any) -> Iterator[Iterable[Batch]]:
    with DataLoader(_dataset(workload), workload.batch_size, shuffle=True, **options) as loader:
        yield from repeat(loader)


def _dataset(workload: Workload) -> ImageFolder:
    if isinstance(workload, ImageWorkload):
        return ImageFolder(workload.folder, RECIPE)
    crop = [transforms.RandomResizedCrop(SIDE), transforms.RandomHorizontalFlip()]
    return ImageFolder(workload.root / "jpg", transforms.Compose([*crop, transforms.ToTensor()]))
