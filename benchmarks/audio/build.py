"""Writes the workload's files."""

import io

import numpy as np
import numpy.typing as npt
import soundfile

from benchmarks.audio.workload import FORMATS, LEVEL, SECONDS, STORED_RATE, AudioWorkload

DIFFERENT_CLIPS = 4


def build(workload: AudioWorkload) -> None:
    """Write every format of `workload`. A few clips are repeated, each in its own file."""
    clips = [_clip(seed) for seed in range(DIFFERENT_CLIPS)]
    for format in FORMATS:
        (workload.root / format).mkdir()
        encoded = [_encoded(clip, format) for clip in clips]
        for number, path in enumerate(workload.files(format)):
            path.write_bytes(encoded[number % len(encoded)])


def _clip(seed: int) -> npt.NDArray[np.float64]:
    """Return stereo noise whose spectrum falls as music's does, so that it compresses alike."""
    frames = SECONDS * STORED_RATE
    hertz = np.fft.rfftfreq(frames, 1 / STORED_RATE)
    spectra = np.fft.rfft(np.random.default_rng(seed).standard_normal((3, frames)))
    centre, left, right = np.fft.irfft(spectra / (1 + (hertz / 700) ** 1.5))
    stereo = np.stack([centre + left / 2, centre + right / 2], axis=1)
    return stereo * LEVEL / stereo.mean(axis=1).std()


def _encoded(clip: npt.NDArray[np.float64], format: str) -> bytes:
    file = io.BytesIO()
    soundfile.write(file, clip, STORED_RATE, format=format)
    return file.getvalue()
