"""SPDL at its best: its pipeline around the decoder and the resize that mmload uses."""

import random
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

import numpy as np
import simplejpeg
import torch
from torch.nn import functional

from benchmarks.images.contestants.spdl_pipeline import run_pipeline
from benchmarks.images.workload import RATIO, SCALE, SIZE, Batch, ImageWorkload
from mmload.fields.geometry import Geometry
from mmload.order.seeds import Draws

# torchvision draws a crop with a dozen torch calls, each of which would hand the GIL over.
CROPS = Geometry(size=SIZE, crop="random_resized", resize=None, scale=SCALE, ratio=RATIO, flip=True)


def epochs(workload: ImageWorkload) -> Iterator[Iterable[Batch]]:
    """Yield epochs from the class folders."""
    return run_pipeline(workload, _load_images)


def _load_images(paths: Sequence[str]) -> torch.Tensor:
    batch = np.empty((len(paths), SIZE, SIZE, 3), np.uint8)
    for row, path in enumerate(paths):
        pixels = simplejpeg.decode_jpeg(Path(path).read_bytes())
        view = CROPS.view(*pixels.shape[:2], Draws(random.getrandbits(64)))
        top, left, height, width = view.crop
        crop = pixels[top : top + height, left : left + width].reshape(1, height, width, 3)
        image = torch.from_numpy(crop.transpose(0, 3, 1, 2))
        image = functional.interpolate(image, (SIZE, SIZE), mode="bilinear", antialias=True)
        batch[row] = (image.flip(3) if view.flip else image).numpy()[0].transpose(1, 2, 0)
    return torch.from_numpy(batch.transpose(0, 3, 1, 2))
