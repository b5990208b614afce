"""mmload three ways: its own augmentation, a v2 chain in `transform=`, and its `DataLoader`."""

from collections.abc import Iterable, Iterator
from itertools import repeat
from typing import Any, Literal

# mmload imports this on first use. The peers have their decoders imported before the clock starts.
import simplejpeg  # noqa: F401
from torchvision.datasets import ImageFolder

import mmload
from benchmarks.gpu.contestants.v2_chain import CHAIN
from benchmarks.gpu.workload import GpuWorkload
from benchmarks.images.workload import MEAN, SIZE, STD, Batch


def built_in(
    workload: GpuWorkload, *, decode: Literal["cpu", "cuda"] = "cpu", **options: Any
) -> Iterator[Iterable[Batch]]:
    """Yield epochs that the field crops, flips and normalises. `options` go to the loader."""
    image = mmload.Image(
        size=SIZE, crop="random_resized", flip=True, normalize=(MEAN, STD), decode=decode
    )
    return _epochs(workload, image, options)


def transform(workload: GpuWorkload, **options: Any) -> Iterator[Iterable[Batch]]:
    """Yield epochs in which the v2 chain does all that follows decoding."""
    return _epochs(workload, mmload.Image(transform=CHAIN), options)


def data_loader(workload: GpuWorkload) -> Iterator[Iterable[Batch]]:
    """Yield epochs of the dataset that torch's `DataLoader` runs."""
    dataset = ImageFolder(workload.folder, CHAIN)
    with mmload.DataLoader(
        dataset, batch_size=workload.batch_size, shuffle=True, device=workload.device
    ) as loader:
        yield from repeat(loader)


def _epochs(
    workload: GpuWorkload, image: mmload.Image, options: dict[str, Any]
) -> Iterator[Iterable[Batch]]:
    with mmload.Loader(
        mmload.Dataset(workload.folder),
        {"image": image, "label": mmload.Label()},
        batch_size=workload.batch_size,
        shuffle=True,
        device=workload.device,
        **options,
    ) as loader:
        while True:
            yield ((batch["image"], batch["label"]) for batch in loader)
