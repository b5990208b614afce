"""How peers reach the device: from pinned memory, without blocking, and as uint8 if they can."""

from collections.abc import Iterable, Iterator
from itertools import repeat
from typing import Any

import torch
from torch.utils.data import DataLoader, Dataset

from benchmarks.gpu.workload import GpuWorkload
from benchmarks.harness import cores
from benchmarks.images.workload import MEAN, STD, Batch


def from_workers(workload: GpuWorkload, dataset: Dataset[Any]) -> Iterator[Iterable[Batch]]:
    """Yield epochs from torch's `DataLoader`, with a persistent worker for each core."""
    loader = DataLoader(
        dataset,
        batch_size=workload.batch_size,
        shuffle=True,
        num_workers=cores(),
        persistent_workers=True,
        pin_memory=workload.on_gpu,
    )
    return on_device(workload, repeat(loader))


def on_device(
    workload: GpuWorkload, epochs: Iterable[Iterable[Batch]]
) -> Iterator[Iterable[Batch]]:
    """Yield the same epochs on the device. Images that come as uint8 are normalised there."""
    mean, std = (
        torch.tensor(values, device=workload.device).view(3, 1, 1) * 255 for values in (MEAN, STD)
    )

    def send(batch: Batch) -> Batch:
        images, labels = (each.to(workload.device, non_blocking=True) for each in batch)
        if images.dtype == torch.uint8:
            images = images.float().sub_(mean).div_(std)
        return images, labels

    for epoch in epochs:
        yield map(send, epoch)
