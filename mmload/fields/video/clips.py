"""The choice of the frames that make a video's clip: times in, frame numbers out."""

import bisect
import functools
import math
from collections.abc import Callable, Iterable, Sequence
from typing import Any, Literal, NamedTuple, get_args

import numpy as np

from mmload import options
from mmload.errors import SampleError
from mmload.fields.segment import Span
from mmload.fields.user_code import UserFunction
from mmload.order.seeds import SplitMix
from mmload.plugin.decoder import MediaInfo

Placement = Literal["uniform", "start", "center", "random"]
ClipFunction = Callable[[int, float, np.random.Generator], Iterable[int]]

_ROUNDING = 0.00101  # Matroska rounds times to milliseconds, so a frame may seem that late.


class Clip(NamedTuple):
    """The frames' numbers in output order, and the stretch of the file's clock that they cover.

    Where the decoder gives no times and the clip is not the whole video, its start is NaN.
    """

    numbers: list[int]
    window: Span


class ClipSampler:
    """The chooser of a clip's frames, by the options `frames`, `clip`, `stride` and `fps`."""

    def __init__(
        self,
        frames: int | None,
        clip: Placement | ClipFunction,
        stride: int | None,
        fps: float | None,
    ) -> None:
        self.frames = None if frames is None else options.integer("frames", frames)
        self._stride = 1 if stride is None else options.integer("stride", stride)
        self._fps = None if fps is None else options.positive("fps", fps)
        self._clip: str | UserFunction
        if callable(clip):
            self._clip = UserFunction(functools.partial(_called, clip))
        else:
            self._clip = options.choice("clip", clip, get_args(Placement))
        if stride is not None and fps is not None:
            raise ValueError("Give one of stride= and fps=.")
        is_spaced = stride is not None or fps is not None
        if is_spaced and (frames is None or clip == "uniform" or callable(clip)):
            raise ValueError(
                f"{'stride' if fps is None else 'fps'}= needs frames=, and clip='start', 'center' "
                f"or 'random', not frames={frames} and clip={clip!r}."
            )

    @property
    def cache_name(self) -> object:
        """The options as part of a cache key, or `None` if the clip may differ between epochs."""
        if isinstance(self._clip, UserFunction) or self._clip == "random":
            return None
        return self.frames, self._clip, self._stride, self._fps

    def clip(self, info: MediaInfo, segment: Span, seed: int) -> Clip:
        """Choose among the frames that are on show during the segment."""
        if not info.frames:
            raise SampleError("the video has no frames.")
        is_timed = info.times is not None or info.rate > 0
        if not is_timed and (self._fps or segment != (0, None)):
            raise SampleError(
                "fps= and segments need a frame rate, and its decoder gives none. "
                "Have the decoder's probe return rate=."
            )
        times: Any = info.times
        if times is None:
            times = np.arange(info.frames + 1) / (info.rate or 1)
        first, stop = _frames_in(times, segment)
        rate = info.rate or (info.frames / float(times[-1]) if is_timed else 0.0)
        numbers, end = self._choose(times[first : stop + 1], rate, seed)
        start = times[first + min(numbers)]
        window = Span(info.start + float(start), info.start + float(end))
        if not is_timed:
            window = Span(0.0 if start == 0 and end == info.frames else math.nan, None)
        return Clip([first + each for each in numbers], window)

    def _choose(self, times: Sequence[float], rate: float, seed: int) -> tuple[list[int], float]:
        """Return frame numbers within `times`, and when their clip ends."""
        count = len(times) - 1
        if isinstance(self._clip, UserFunction):
            numbers = self._checked(self._clip((count, rate), seed), count)
        elif self.frames is None:
            numbers = list(range(count))
        elif self._clip == "uniform":
            numbers = np.linspace(0, count - 1, self.frames).round().astype(int).tolist()
        elif self._fps:
            return self._by_time(times, self.frames, self._fps, SplitMix(seed))
        else:
            return self._by_stride(times, self.frames, SplitMix(seed))
        return numbers, times[max(numbers) + 1]

    def _by_stride(
        self, times: Sequence[float], frames: int, rng: SplitMix
    ) -> tuple[list[int], float]:
        count = len(times) - 1
        spare = max(0, count - 1 - (frames - 1) * self._stride)
        first = {"start": 0, "center": spare // 2, "random": rng.up_to(spare)}[str(self._clip)]
        stop = first + frames * self._stride
        numbers = [min(each, count - 1) for each in range(first, stop, self._stride)]
        return numbers, times[min(stop, count)]

    def _by_time(
        self, times: Sequence[float], frames: int, fps: float, rng: SplitMix
    ) -> tuple[list[int], float]:
        """Take the frame on show at each tick of a clock, which starts when a frame does."""
        spare = times[-1] - times[0] - (frames - 1) / fps
        offset = {
            "start": 0,
            "center": (spare - (times[-1] - times[-2])) / 2,
            "random": rng.uniform(0, spare - 2 * _ROUNDING),
        }[str(self._clip)]
        start = times[_on_show(times, times[0] + max(0, offset))]
        numbers = [_on_show(times, start + tick / fps) for tick in range(frames)]
        return numbers, min(start + frames / fps, times[-1])

    def _checked(self, returned: Any, count: int) -> list[int]:
        numbers = np.asarray(returned)
        if numbers.ndim != 1 or not numbers.size or numbers.dtype.kind not in "iu":
            raise TypeError(f"clip= must return whole frame numbers, not {returned!r}.")
        if numbers.min() < 0:
            raise ValueError(f"clip= returned frame {numbers.min()}. Frames count from 0.")
        if self.frames is not None and len(numbers) > self.frames:
            raise ValueError(f"clip= returned {len(numbers)} frames, for frames={self.frames}.")
        kept = [min(number, count - 1) for number in numbers.tolist()]
        return kept + kept[-1:] * ((self.frames or 0) - len(kept))


def _called(function: ClipFunction, video: tuple[int, float], rng: np.random.Generator) -> Any:
    numbers = function(*video, rng)
    is_lazy = isinstance(numbers, Iterable) and not hasattr(numbers, "__array__")
    return list(numbers) if is_lazy else numbers


def _frames_in(times: Sequence[float], segment: Span) -> tuple[int, int]:
    """Return the first frame on show during the segment, and the one after its last."""
    count = len(times) - 1
    if segment.start >= times[-1]:
        raise SampleError(
            f"its segment starts at {segment.start:g} s, and the video ends at {times[-1]:g} s."
        )
    first = _on_show(times, segment.start) if segment.start else 0
    if segment.end is None:
        return first, count
    return first, max(first + 1, bisect.bisect_left(times, segment.end - _ROUNDING, hi=count))


def _on_show(times: Sequence[float], time: float) -> int:
    return max(0, bisect.bisect_right(times, time + _ROUNDING, hi=len(times) - 1) - 1)
