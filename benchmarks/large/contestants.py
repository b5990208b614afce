"""mmload and the stock recipe, each with the crops for training and for evaluation."""

from collections.abc import Iterable, Iterator
from itertools import repeat

from torch.utils.data import DataLoader
from torchvision import transforms
from torchvision.datasets import ImageFolder

import mmload
from benchmarks.harness import WrongOutputError, cores
from benchmarks.images.contestants.stock import RECIPE
from benchmarks.images.workload import MEAN, SIZE, STD, Batch
from benchmarks.large.workload import LargeWorkload

CENTRE = [transforms.Resize(256), transforms.CenterCrop(SIZE)]
STOCK = {"random": RECIPE, "centre": transforms.Compose([*CENTRE, *RECIPE.transforms[2:]])}
OURS = {"random": {"crop": "random_resized", "flip": True}, "centre": {"resize": 256}}


def stock(workload: LargeWorkload, *, crop: str) -> Iterator[Iterable[Batch]]:
    dataset = ImageFolder(workload.folder, STOCK[crop])
    workers = {"num_workers": cores(), "persistent_workers": True}
    yield from repeat(DataLoader(dataset, workload.batch_size, shuffle=True, **workers))


def with_mmload(workload: LargeWorkload, *, crop: str) -> Iterator[Iterable[Batch]]:
    image = mmload.Image(size=SIZE, normalize=(MEAN, STD), **OURS[crop])
    fields = {"image": image, "label": mmload.Label()}
    dataset = mmload.Dataset(workload.folder)
    with mmload.Loader(dataset, fields, batch_size=workload.batch_size, shuffle=True) as loader:
        while True:
            yield ((batch["image"], batch["label"]) for batch in loader)


def largest_difference(workload: LargeWorkload) -> float:
    """Return how many levels the worst centre crop is from Pillow's, on average."""
    pillows = ImageFolder(workload.folder, transforms.Compose([*CENTRE, transforms.PILToTensor()]))
    numbers = range(0, len(pillows), len(pillows) // len(pillows.classes))
    dataset = mmload.Dataset(workload.folder).select(numbers)
    with mmload.Loader(dataset, {"image": mmload.Image(size=SIZE, resize=256)}) as loader:
        pairs = zip(loader, numbers, strict=True)
        worst = max((b["image"][0].float() - pillows[n][0]).abs().mean().item() for b, n in pairs)
    if worst > 1:
        raise WrongOutputError(f"a picture is {worst:.2f} levels from Pillow's")
    return worst
