"""mmload with its default settings."""

from collections.abc import Iterable, Iterator

# mmload imports these on first use. The peer has its own imported before the clock starts.
import av  # noqa: F401
import soundfile  # noqa: F401
import soxr  # noqa: F401
import torch

import mmload
from benchmarks.audio.workload import BATCH_SIZE, RATE, AudioWorkload


def epochs(
    workload: AudioWorkload, *, format: str, seconds: int
) -> Iterator[Iterable[torch.Tensor]]:
    """Yield epochs of random windows. One as long as the clips is all of each."""
    dataset = mmload.Dataset(workload.root / format)
    audio = mmload.Audio(sample_rate=RATE, channels=1, duration=seconds, crop="random")
    with mmload.Loader(dataset, {"audio": audio}, batch_size=BATCH_SIZE, shuffle=True) as loader:
        while True:
            yield (batch["audio"] for batch in loader)
