"""PyTorch's ImageNet recipe: `ImageFolder`, Pillow, and normalised float32 from worker processes.

The recipe starts new workers for each epoch. Here they persist, since these epochs are so short
that forking would be a cost that real training does not see.
"""

from collections.abc import Iterable, Iterator
from itertools import repeat

from torch.utils.data import DataLoader
from torchvision import transforms
from torchvision.datasets import ImageFolder

from benchmarks.harness import cores
from benchmarks.images.workload import MEAN, SIZE, STD, Batch, ImageWorkload

RECIPE = transforms.Compose(
    [
        transforms.RandomResizedCrop(SIZE),
        transforms.RandomHorizontalFlip(),
        transforms.ToTensor(),
        transforms.Normalize(MEAN, STD),
    ]
)


def epochs(workload: ImageWorkload) -> Iterator[Iterable[Batch]]:
    """Yield epochs from the class folders."""
    loader = DataLoader(
        ImageFolder(workload.folder, RECIPE),
        batch_size=workload.batch_size,
        shuffle=True,
        num_workers=cores(),
        persistent_workers=True,
    )
    yield from repeat(loader)
