"""The image race's SPDL pipeline around the tensor recipe, stacking into pinned memory."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import closing

import spdl.pipeline  # noqa: F401  # First, so that its absence shows before torch is loaded.
import torch

from benchmarks.gpu.contestants.feeding import on_device
from benchmarks.gpu.workload import GpuWorkload
from benchmarks.images.contestants.spdl_pipeline import run_pipeline
from benchmarks.images.contestants.tensor_recipe import load_image
from benchmarks.images.workload import SIZE, Batch


def epochs(workload: GpuWorkload) -> Iterator[Iterable[Batch]]:
    """Yield epochs from the class folders."""

    def load_images(paths: Sequence[str]) -> torch.Tensor:
        out = torch.empty(len(paths), 3, SIZE, SIZE, dtype=torch.uint8, pin_memory=workload.on_gpu)
        return torch.stack([load_image(path) for path in paths], out=out)

    with closing(run_pipeline(workload, load_images)) as on_host:
        yield from on_device(workload, on_host)
