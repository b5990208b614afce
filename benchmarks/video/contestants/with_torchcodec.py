"""TorchCodec in `DataLoader` workers, each with one decoding thread."""

import random
from collections.abc import Iterable, Iterator
from itertools import repeat
from pathlib import Path
from typing import Literal

import torch
import torchcodec
from torch.utils.data import DataLoader, Dataset
from torchcodec.decoders import VideoDecoder
from torchcodec.transforms import CenterCrop, Resize
from torchvision.transforms.v2 import functional

from benchmarks.harness import cores
from benchmarks.video.workload import BATCH_SIZE, FRAMES, HEIGHT, SIZE, STRIDE, WIDTH, VideoWorkload

Resizer = Literal["v2", "native"]
SeekMode = Literal["exact", "approximate"]

SCALED = (SIZE, SIZE * WIDTH // HEIGHT)
SPAN = (FRAMES - 1) * STRIDE + 1

if torchcodec.ffmpeg_major_version is None:
    raise ImportError("TorchCodec needs FFmpeg's shared libraries; see --ffmpeg")


class Clips(Dataset[torch.Tensor]):
    """A random clip of each file, left channels-last as decoded, which spares a reordering."""

    def __init__(self, files: list[Path], resizer: Resizer, seek_mode: SeekMode) -> None:
        self._files = files
        self._transforms = [Resize(SCALED), CenterCrop((SIZE, SIZE))] if resizer == "native" else []
        self._seek_mode = seek_mode

    def __len__(self) -> int:
        return len(self._files)

    def __getitem__(self, index: int) -> torch.Tensor:
        decoder = VideoDecoder(
            self._files[index], seek_mode=self._seek_mode, transforms=self._transforms
        )
        first = random.randint(0, len(decoder) - SPAN)
        clip = decoder.get_frames_in_range(first, first + SPAN, STRIDE).data
        if not self._transforms:
            clip = functional.center_crop(functional.resize(clip, list(SCALED)), [SIZE])
        return clip.permute(0, 2, 3, 1)


def epochs(
    workload: VideoWorkload, *, resizer: Resizer, seek_mode: SeekMode
) -> Iterator[Iterable[torch.Tensor]]:
    """Yield epochs from the files."""
    loader = DataLoader(
        Clips(workload.files, resizer, seek_mode),
        batch_size=BATCH_SIZE,
        shuffle=True,
        num_workers=cores(),
        persistent_workers=True,
    )
    for epoch in repeat(loader):
        yield (clips.permute(0, 1, 4, 2, 3) for clips in epoch)
