"""The conversion of a sound to another sample rate."""

import math

from mmload.errors import SampleError, needing_extra
from mmload.fields.tensors import NDArray

_REACH = 128  # Samples, at the lower rate, beyond which soxr's filter is below float32's precision.
_MOST_UPSAMPLING = 100


class Resampler:
    """A converter of windows of one sound from its `stored` sample rate to `rate`.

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
        """Return the stored samples that a window depends on.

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
        """Return a window, given its `source`. Both are `(T, C)`."""
        if self.rate == self.stored or not len(source):
            return source
        with needing_extra("audio"):
            import soxr

        offset = self.length(self.source(first, stop)[0])
        resampled: NDArray = soxr.resample(source, self.stored, self.rate)
        return resampled[first - offset : stop - offset]
