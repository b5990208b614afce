"""SPDL's pipeline around the tensor recipe, since FFmpeg is a slow way to decode a JPEG."""

from collections.abc import Iterable, Iterator, Sequence

import torch

from benchmarks.images.contestants.spdl_pipeline import run_pipeline
from benchmarks.images.contestants.tensor_recipe import load_image
from benchmarks.images.workload import Batch, ImageWorkload


def epochs(workload: ImageWorkload) -> Iterator[Iterable[Batch]]:
    """Yield epochs from the class folders."""
    return run_pipeline(workload, _load_images)


def _load_images(paths: Sequence[str]) -> torch.Tensor:
    return torch.stack([load_image(path) for path in paths])
