"""The SPDL pipeline that its two contestants share.

A task loads a whole batch, so the scheduler runs once per batch and not once per image. The source
is continuous, which keeps the pipeline full across epochs.
"""

import random
from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import repeat
from pathlib import Path

import torch
from spdl.pipeline import PipelineBuilder

from benchmarks.harness import cores
from benchmarks.images.workload import Batch, ImageWorkload

Samples = list[tuple[str, int]]


class ShuffledBatches:
    """Paths and labels from class folders, in batches, in a new order on each pass."""

    def __init__(self, folder: Path, batch_size: int) -> None:
        self._batch_size = batch_size
        self._samples = [
            (str(path), label)
            for label, class_folder in enumerate(sorted(folder.iterdir()))
            for path in class_folder.iterdir()
        ]

    def __iter__(self) -> Iterator[Samples]:
        order = random.sample(self._samples, len(self._samples))
        for start in range(0, len(order), self._batch_size):
            yield order[start : start + self._batch_size]


def run_pipeline(
    workload: ImageWorkload, load_images: Callable[[Sequence[str]], torch.Tensor]
) -> Iterator[Iterable[Batch]]:
    """Yield epochs from the class folders, calling `load_images(paths)` on a thread per core."""

    def load_batch(samples: Samples) -> Batch:
        paths, labels = zip(*samples, strict=True)
        return load_images(paths), torch.tensor(labels)

    # The pipeline's threads fill the cores already; an OpenMP team under each only slows them.
    torch.set_num_threads(1)
    pipeline = (
        PipelineBuilder()
        .add_source(ShuffledBatches(workload.folder, workload.batch_size), continuous=True)
        .pipe(load_batch, concurrency=cores())
        .add_sink(2 * cores())
        .build(num_threads=cores(), max_failures=0)
    )
    with pipeline.auto_stop():
        yield from repeat(pipeline)
