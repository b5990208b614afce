"""The `LogMel` field."""

import numpy as np
import torch

from mmload import options
from mmload.errors import needing_extra
from mmload.fields.audio.field import Audio
from mmload.fields.audio.window import Crop
from mmload.fields.base import Transform
from mmload.fields.segment import Seconds
from mmload.fields.tensors import NDArray


class LogMel(Audio):
    """A sound's log-mel spectrogram, as `float32 (B, n_mels, T)`.

    It is the natural logarithm of torchaudio's `MelSpectrogram` of the sound in mono. A sound of
    `n` samples has `1 + n // hop_length` columns, which `batch["<name>_lengths"]` gives, and zeros
    after them. A `transform` gets `(n_mels, T)` before padding. The other options are `Audio`'s.

    Args:
        n_mels: The number of bands.
        n_fft, hop_length: The samples in a column's window, and from one column to the next.
        floor: The least power, which keeps the logarithm of silence finite.
    """

    def __init__(
        self,
        source: str | None = None,
        *,
        sample_rate: int = 16000,
        channels: int = 1,
        n_mels: int = 80,
        n_fft: int = 400,
        hop_length: int = 160,
        floor: float = 1e-10,
        duration: float | None = None,
        crop: Crop = "start",
        start: Seconds = None,
        end: Seconds = None,
        length: Seconds = None,
        follow: str | None = None,
        transform: Transform | None = None,
        optional: bool = False,
        many: bool = False,
    ) -> None:
        super().__init__(
            source,
            sample_rate=options.integer("sample_rate", sample_rate),
            channels=options.choice("channels", channels, (1,)),
            duration=duration,
            crop=crop,
            start=start,
            end=end,
            length=length,
            follow=follow,
            transform=transform,
            optional=optional,
            many=many,
        )
        self._n_mels = options.integer("n_mels", n_mels)
        self._n_fft = options.integer("n_fft", n_fft, least=2)
        self._hop_length = options.integer("hop_length", hop_length)
        self._floor = options.positive("floor", floor)
        with needing_extra("audio"):
            from torchaudio.transforms import MelSpectrogram

        self._mel = MelSpectrogram(sample_rate, n_fft, hop_length=hop_length, n_mels=n_mels)

    def _cache_name(self) -> object:
        sound = super()._cache_name()
        return sound and (sound, self._n_mels, self._n_fft, self._hop_length, self._floor)

    def _from_sound(self, sound: NDArray) -> NDArray:
        sound = sound[0]
        # The first window is filled by reflection, which needs more than half a window of sound.
        padded = np.zeros(max(len(sound), self._n_fft // 2 + 1), np.float32)
        padded[: len(sound)] = sound
        power = self._mel(torch.from_numpy(padded)).numpy()[:, : self._columns_of(len(sound))]
        logarithm: NDArray = np.log(np.maximum(power, self._floor))
        return logarithm

    def _shape(self, rate: int | None) -> tuple[int | None, int | None]:
        _, room = super()._shape(rate)
        return self._n_mels, room and self._columns_of(room)

    def _columns_of(self, samples: int) -> int:
        return 1 + (samples - self._n_fft % 2) // self._hop_length if samples else 0
