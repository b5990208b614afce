"""TurboLoader's fused C++ path, which sizes its own thread pool.

That path reads a single tar, makes only float32, and leaves labels to be looked up by index. It is
spared normalisation, as the uint8 contestants are.
"""

from collections.abc import Iterable, Iterator
from itertools import count

import torch
import turboloader

from benchmarks.images.workload import SIZE, Batch, ImageWorkload


def epochs(workload: ImageWorkload) -> Iterator[Iterable[Batch]]:
    """Yield epochs from the single tar."""
    labels = torch.tensor(workload.labels)
    with turboloader.DataLoader(
        str(workload.single_tar),
        batch_size=workload.batch_size,
        image_size=SIZE,
        output_format="pytorch",
        shuffle=True,
        train_aug=True,
        antialias=True,
    ) as loader:
        for epoch in count():
            loader.set_epoch(epoch)
            yield ((torch.from_numpy(images), labels[meta["indices"]]) for images, meta in loader)
