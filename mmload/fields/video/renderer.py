"""Crops, resizes and flips a clip's frames as they are decoded."""

import contextlib
from collections.abc import Generator
from typing import NamedTuple

import numpy as np

from mmload import options
from mmload.errors import SampleError
from mmload.fields.context import Context, Decoded
from mmload.fields.image.colour import Normalizer
from mmload.fields.image.geometry import CropPlan, Geometry
from mmload.fields.image.resizer import Resizer
from mmload.fields.tensors import NDArray
from mmload.fields.video.clips import Clip
from mmload.fields.video.reader import ClipReader, Frames
from mmload.plugin.decoder import MediaInfo
from mmload.plugin.limits import Limits

AXES = (0, 3, 1, 2)  # From (T, H, W, C) in memory to the user's (T, C, H, W).
_MOST_KEPT = 2**26  # Bytes of frames at their full size. Past it, the cache gets the file instead.
_AS_BYTES = Normalizer("RGB", None, None)

_PlannedFrames = Generator[tuple[NDArray, CropPlan, list[int]], None, None]


class CachedClip(NamedTuple):
    """What the memory cache holds for a `ClipReader`. Its frames are only ever copied from.

    They have their full size if the crop is random, and otherwise lack nothing but the flip.
    """

    pictures: list[tuple[NDArray, list[int]]]
    info: MediaInfo
    clip: Clip

    def frames(self) -> Frames:
        yield from self.pictures


class PendingClip(NamedTuple):
    """A clip that is decoded once it is known where its frames go."""

    reader: ClipReader | CachedClip
    context: Context
    keep_as: int | None
    limits: Limits
    normalizer: Normalizer


class Renderer:
    """The options that decide a clip's pixels."""

    def __init__(self, geometry: Geometry, resizer: Resizer, max_pixels: int | None) -> None:
        self._geometry = geometry
        self._resizer = resizer
        self._max_pixels = (
            None if max_pixels is None else options.positive("max_pixels", max_pixels)
        )

    @property
    def cache_name(self) -> object:
        return self._geometry.cache_name, *self._resizer, self._max_pixels

    def render(self, pending: PendingClip, out: NDArray | None) -> NDArray:
        """Decode a clip into `out`, normalised, or else into a new `uint8 (T, C, H, W)`."""
        normalizer = _AS_BYTES if out is None else pending.normalizer
        with contextlib.closing(self._planned(pending)) as frames:
            for pixels, plan, (first, *repeats) in frames:
                if out is None:
                    out = np.empty((len(pending.reader.clip.numbers), *plan.size, 3), np.uint8)
                    out = out.transpose(AXES)
                self._resizer.write(pixels, plan, normalizer, out[first])
                for place in repeats:
                    out[place] = out[first]
        assert out is not None
        return out

    def _planned(self, pending: PendingClip) -> _PlannedFrames:
        """Yield each frame with what is left to do to it, and its places in the clip.

        Each is resized before the next is decoded, so only the cache holds several at full size.
        """
        reader, is_random = pending.reader, self._geometry.crops_at_random
        plan, shape, keeps = None, None, pending.keep_as is not None
        kept: list[tuple[NDArray, list[int]]] = []
        with contextlib.closing(reader.frames()) as frames:
            for pixels, places in frames:
                if plan is None:
                    plan, shape = self._plan(pixels, pending), pixels.shape
                    if is_random and pixels.nbytes * len(reader.clip.numbers) > _MOST_KEPT:
                        keeps = False
                elif pixels.shape != shape:
                    raise SampleError(f"its frames change size, from {shape} to {pixels.shape}.")
                rest = plan
                if keeps:
                    if not is_random:
                        pixels = self._resizer.render(pixels, plan._replace(flip=False))
                        rest = CropPlan.whole(*plan.size, flip=plan.flip)
                    kept.append((pixels.copy(), places))
                yield pixels, rest, places
        if keeps and pending.keep_as is not None:
            info = MediaInfo(start=reader.info.start, pixel_aspect=reader.info.pixel_aspect)
            nbytes = sum(pixels.nbytes for pixels, _ in kept)
            pending.context.kept[pending.keep_as] = Decoded(
                CachedClip(kept, info, reader.clip), nbytes
            )

    def _plan(self, pixels: NDArray, pending: PendingClip) -> CropPlan:
        height, width = pixels.shape[:2]
        if isinstance(pending.reader, CachedClip) and not self._geometry.crops_at_random:
            return self._geometry.flip_only(height, width, pending.context.seed)
        self.check_size(height, width)
        aspect = pending.reader.info.pixel_aspect
        plan = self._geometry.displayed_plan(height, width, aspect, pending.context.seed)
        self.check_size(*plan.size)  # The aspect may be absurd.
        count = len(pending.reader.clip.numbers)
        nbytes = count * plan.size[0] * plan.size[1] * 3 * pending.normalizer.dtype.itemsize
        subject = f"the clip of {count:,} frames, which frames= and size= can shrink,"
        pending.limits.check("decoded_size", nbytes, subject)
        return plan

    def check_size(self, height: int, width: int) -> None:
        if self._max_pixels is not None and height * width > self._max_pixels:
            raise SampleError(
                f"its frames are {width} x {height}, which is over max_pixels="
                f"{self._max_pixels:_.0f}. Raise that if such videos are real."
            )
