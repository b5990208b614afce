"""Changes a sound's rate and channels."""

import math

import numpy as np

from mmload.errors import SampleError, needing_extra
from mmload.fields.stacking import NDArray

_REACH = 128  # Samples, at the lower rate, beyond which soxr's filter is below float32's precision.
_MOST_UPSAMPLING = 100

# Each channel's place by their count, in WAV's order: left, right, centre, bass, or a surround.
_PLACES = {3: "LRC", 4: "LRlr", 5: "LRClr", 6: "LRC-lr", 7: "LRC-Clr", 8: "LRC-lrlr"}
_HALF_POWER = math.sqrt(0.5)


class Resampler:
    """Takes stretches of one sound from its `stored` rate to `rate`.

    Positions are sample numbers from the sound's start, at `rate` unless they are called stored.
    """

    __slots__ = ("rate", "stored")

    def __init__(self, stored: int, rate: int | None) -> None:
        self.stored = stored
        self.rate = rate or stored
        if self.rate > stored * _MOST_UPSAMPLING:
            raise SampleError(
                f"its header gives a rate of {stored} Hz, too low to resample to {self.rate} Hz. "
                "If that is real, leave out sample_rate=."
            )

    def length(self, stored: int) -> int:
        """Return what so many stored samples become. soxr rounds the same way."""
        return (2 * stored * self.rate + self.stored) // (2 * self.stored)

    def source(self, first: int, stop: int | None) -> tuple[int, int | None]:
        """Return the stored samples that a stretch depends on.

        They begin where a sample falls at both rates, so the filter has the phase that it would
        have on the whole sound.
        """
        if self.rate == self.stored:
            return first, stop
        reach = _REACH * -(-self.stored // self.rate)
        period = self.stored // math.gcd(self.stored, self.rate)
        low = max(0, first * self.stored // self.rate - reach) // period * period
        return low, None if stop is None else stop * self.stored // self.rate + reach

    def __call__(self, source: NDArray, first: int, stop: int) -> NDArray:
        """Return a stretch, given its `source`. Both are `(T, C)`."""
        if self.rate == self.stored or not len(source):
            return source
        with needing_extra("audio"):
            import soxr

        offset = self.length(self.source(first, stop)[0])
        resampled: NDArray = soxr.resample(source, self.stored, self.rate)
        return resampled[first - offset : stop - offset]


def mixed(samples: NDArray, channels: int | None) -> NDArray:
    """Return `(T, C)` samples with no more than `channels`. Mono is left for the caller to copy."""
    stored = samples.shape[1]
    if stored == 1 or channels in (None, stored):
        return samples
    if channels == 1:
        mono: NDArray = samples[:, 0] + samples[:, 1]  # `mean(1)` takes thirty times as long.
        for channel in range(2, stored):
            mono += samples[:, channel]
        mono *= np.float32(1 / stored)
        return mono[:, None]
    if channels == 2 and stored in _PLACES:
        return np.stack([_side(samples, "L"), _side(samples, "R")]).T
    raise SampleError(
        f"its {stored} channels have no standard mix to channels={channels}. "
        "Use channels=1, or leave it out and choose channels in a transform."
    )


def _side(samples: NDArray, side: str) -> NDArray:
    """Mix one side of stereo by ITU-R BS.775's weights, scaled so that it cannot clip."""
    weight_of = {side: 1.0, side.lower(): _HALF_POWER, "C": _HALF_POWER}
    weights = [weight_of.get(place, 0.0) for place in _PLACES[samples.shape[1]]]
    total = np.zeros(len(samples), np.float32)
    for channel, weight in enumerate(weights):
        if weight:
            total += samples[:, channel] * np.float32(weight / sum(weights))
    return total
