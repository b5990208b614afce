"""torchaudio in `DataLoader` workers. It mixes before it resamples, and keeps its filter."""

from collections.abc import Iterable, Iterator, Sequence
from itertools import repeat
from pathlib import Path

import torch
import torchaudio
import torchcodec.decoders  # `torchaudio.load` would import it on the clock.
from torch.utils.data import DataLoader, Dataset

from benchmarks.audio.workload import BATCH_SIZE, RATE, STORED_RATE, AudioWorkload
from benchmarks.harness import cores

if torchcodec.ffmpeg_major_version is None:
    raise ImportError("TorchCodec needs FFmpeg's shared libraries; see --ffmpeg")


class Clips(Dataset[torch.Tensor]):
    """Sound files, as mono at the workload's rate."""

    def __init__(self, files: Sequence[Path]) -> None:
        self.files = files
        self.resample = torchaudio.transforms.Resample(STORED_RATE, RATE)

    def __len__(self) -> int:
        return len(self.files)

    def __getitem__(self, index: int) -> torch.Tensor:
        samples, _ = torchaudio.load(self.files[index])
        mono: torch.Tensor = self.resample(samples.mean(0, keepdim=True))
        return mono


def epochs(workload: AudioWorkload, *, format: str) -> Iterator[Iterable[torch.Tensor]]:
    """Yield epochs of whole clips."""
    loader = DataLoader(
        Clips(workload.files(format)),
        batch_size=BATCH_SIZE,
        shuffle=True,
        num_workers=cores(),
        persistent_workers=True,
    )
    yield from repeat(loader)
