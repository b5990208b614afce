"""SPDL at its best: its pipeline around libjpeg-turbo and torch's `uint8` resize."""

import math
import random
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

import numpy as np
import simplejpeg
import torch
from torch.nn import functional

from benchmarks.images.contestants.spdl_pipeline import run_pipeline
from benchmarks.images.workload import RATIO, SCALE, SIZE, Batch, ImageWorkload


def epochs(workload: ImageWorkload) -> Iterator[Iterable[Batch]]:
    """Yield epochs from the class folders."""
    return run_pipeline(workload, _load_images)


def _load_images(paths: Sequence[str]) -> torch.Tensor:
    batch = np.empty((len(paths), SIZE, SIZE, 3), np.uint8)
    for row, path in enumerate(paths):
        pixels = simplejpeg.decode_jpeg(Path(path).read_bytes())
        top, left, height, width = _random_box(*pixels.shape[:2])
        crop = pixels[top : top + height, left : left + width].reshape(1, height, width, 3)
        image = torch.from_numpy(crop.transpose(0, 3, 1, 2))
        image = functional.interpolate(image, (SIZE, SIZE), mode="bilinear", antialias=True)
        image = image.flip(3) if random.random() < 0.5 else image
        batch[row] = image.numpy()[0].transpose(1, 2, 0)
    return torch.from_numpy(batch.transpose(0, 3, 1, 2))


def _random_box(height: int, width: int) -> tuple[int, int, int, int]:
    """Draw as torchvision does, but without its dozen torch calls, which each hand the GIL over."""
    for _ in range(10):
        area = height * width * random.uniform(*SCALE)
        ratio = math.exp(random.uniform(*map(math.log, RATIO)))
        rows, columns = round(math.sqrt(area / ratio)), round(math.sqrt(area * ratio))
        if 0 < rows <= height and 0 < columns <= width:
            top, left = random.randint(0, height - rows), random.randint(0, width - columns)
            return top, left, rows, columns
    rows, columns = min(height, round(width / RATIO[0])), min(width, round(height * RATIO[1]))
    return (height - rows) // 2, (width - columns) // 2, rows, columns
