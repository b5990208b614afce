"""SPDL on its own decoder: FFmpeg decodes, and a filter graph crops, resizes and flips.

The graph works on YUV and converts to RGB last, at the output's size. FFmpeg's bilinear scaler
widens its filter when it shrinks an image, so it is antialiased.
"""

import math
import random
from collections.abc import Iterable, Iterator, Sequence

import spdl.io
import spdl.io.utils
import torch

from benchmarks.images.contestants.spdl_pipeline import run_pipeline
from benchmarks.images.workload import RATIO, SCALE, SIZE, Batch, ImageWorkload

CROP_ATTEMPTS = 10

# SPDL loads its native library on first use: make that part of the import.
try:
    spdl.io.utils.get_ffmpeg_versions()
except RuntimeError as error:
    raise ImportError("spdl.io needs FFmpeg's shared libraries; see --ffmpeg") from error


def epochs(workload: ImageWorkload) -> Iterator[Iterable[Batch]]:
    """Yield epochs from the class folders."""
    return run_pipeline(workload, _load_images)


def _load_images(paths: Sequence[str]) -> torch.Tensor:
    frames = []
    for path in paths:
        packets = spdl.io.demux_image(path)
        filters = _random_filters(packets.width, packets.height)
        frames.append(spdl.io.decode_packets(packets, filter_desc=filters))
    images: torch.Tensor = spdl.io.to_torch(spdl.io.convert_frames(frames))
    return images.permute(0, 3, 1, 2)


def _random_filters(width: int, height: int) -> str:
    crop_width, crop_height = _random_crop_size(width, height)
    left, top = random.randint(0, width - crop_width), random.randint(0, height - crop_height)
    flip = "hflip," if random.random() < 0.5 else ""
    return (
        f"crop={crop_width}:{crop_height}:{left}:{top},"
        f"scale={SIZE}:{SIZE}:flags=bilinear,{flip}format=pix_fmts=rgb24"
    )


def _random_crop_size(width: int, height: int) -> tuple[int, int]:
    """Draw an area and an aspect ratio until they fit, as a random resized crop does."""
    for _ in range(CROP_ATTEMPTS):
        side = math.sqrt(width * height * random.uniform(*SCALE))
        stretch = math.exp(random.uniform(math.log(RATIO[0]), math.log(RATIO[1])) / 2)
        if side * stretch <= width and side / stretch <= height:
            return round(side * stretch), round(side / stretch)
    return min(width, height), min(width, height)
