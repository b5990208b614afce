"""Crops, resizes and flips a clip's frames as they are decoded."""

import contextlib
from collections.abc import Generator
from typing import Any, NamedTuple

import numpy as np

from mmload import options
from mmload.errors import SampleError
from mmload.fields.context import Context, Decoded
from mmload.fields.image.colour import Normalizer
from mmload.fields.image.geometry import CropPlan, Geometry, Size
from mmload.fields.image.resizer import Resizer
from mmload.fields.tensors import Layout, NDArray
from mmload.fields.video.clips import Clip, spread
from mmload.fields.video.reader import ClipReader, Frames
from mmload.plugin.decoder import MediaInfo
from mmload.plugin.limits import Limits

_MOST_KEPT = 2**26  # Bytes of frames at their full size. Past it, the cache gets the file instead.
_AS_BYTES = Normalizer("RGB", None, None)

_PlannedFrames = Generator[tuple[NDArray, list[CropPlan], list[int]], None, None]


class CachedClip(NamedTuple):
    """What the memory cache holds instead of a `ClipReader`. Its frames are never changed.

    If the field has one fixed crop, the frames are cropped and resized, and only the flip remains
    to be done. Otherwise they have their full size.
    """

    pictures: list[tuple[NDArray, list[int]]]
    info: MediaInfo
    clip: Clip

    def frames(self) -> Frames:
        yield from self.pictures


class PendingClip(NamedTuple):
    """A chosen clip that is not decoded yet, because the array to write into is not yet known."""

    reader: ClipReader | CachedClip
    context: Context
    keep_as: int | None
    limits: Limits
    normalizer: Normalizer


class Renderer:
    """A renderer of clips, which holds the options that decide their pixels.

    Attributes:
        crops: How many crops are taken of each clip.
        views: The shape of the axis of views. It is empty unless `clips` or `crops` is given.
    """

    def __init__(
        self,
        geometry: Geometry,
        resizer: Resizer,
        max_pixels: int | None,
        clips: int | None,
        crops: int | None,
    ) -> None:
        self.crops = 1 if crops is None else options.integer("crops", crops)
        self.views = (int(clips or 1) * self.crops,) if clips or crops else ()
        if self.crops > 1 and (geometry.size is None or geometry.crop != "center"):
            raise ValueError(
                f"crops={crops} places crops of size= along the long side, so it needs a size and "
                f"no crop=, not size={geometry.size} and crop={geometry.crop!r}."
            )
        self._has_one_crop = self.crops == 1 and not geometry.crops_at_random
        self._geometry = geometry
        self._resizer = resizer
        self._max_pixels = (
            None if max_pixels is None else options.positive("max_pixels", max_pixels)
        )

    @property
    def cache_name(self) -> object:
        return self._geometry.cache_name, *self._resizer, self._max_pixels, self._has_one_crop

    def layout(self, frames: int, size: Size, dtype: np.dtype[Any]) -> Layout:
        """Return how a value lies in memory, with its channels last."""
        time = len(self.views)
        axes = (*range(time + 1), time + 3, time + 1, time + 2)
        return Layout((*self.views, frames, *size, 3), dtype, axes)

    def render(self, pending: PendingClip, out: NDArray | None) -> NDArray:
        """Decode a clip into `out`, normalised, or else into a new array of `uint8`."""
        normalizer = _AS_BYTES if out is None else pending.normalizer
        length = len(pending.reader.clip.numbers) // len(pending.reader.clip.lengths)
        with contextlib.closing(self._planned(pending)) as frames:
            for pixels, plans, places in frames:
                if out is None:
                    layout = self.layout(length, plans[0].size, np.dtype(np.uint8))
                    out = np.empty(layout.shape, layout.dtype).transpose(layout.axes)
                views = out if self.views else out[None]
                for crop, plan in enumerate(plans):
                    first, *repeats = (
                        views[place // length * self.crops + crop, place % length]
                        for place in places
                    )
                    self._resizer.write(pixels, plan, normalizer, first)
                    for repeat in repeats:
                        repeat[...] = first
        assert out is not None
        return out

    def _planned(self, pending: PendingClip) -> _PlannedFrames:
        """Yield each frame, the remaining plan for each of its crops, and its places in the clip.

        Each frame is resized before the next is decoded, so only the memory cache ever holds
        several frames at full size.
        """
        reader, shape, keeps = pending.reader, None, pending.keep_as is not None
        kept: list[tuple[NDArray, list[int]]] = []
        with contextlib.closing(reader.frames()) as frames:
            for pixels, places in frames:
                if shape is None:
                    shape, plan = pixels.shape, self._plan(pixels, pending)
                    plans = _along_the_long_side(plan, self.crops)
                    if not self._has_one_crop:
                        keeps &= pixels.nbytes * len(reader.clip.numbers) <= _MOST_KEPT
                elif pixels.shape != shape:
                    raise SampleError(f"its frames change size, from {shape} to {pixels.shape}.")
                rest = plans
                if keeps:
                    if self._has_one_crop:
                        pixels = self._resizer.render(pixels, plan._replace(flip=False))
                        rest = [CropPlan.whole(*plan.size, flip=plan.flip)]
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
        if isinstance(pending.reader, CachedClip) and self._has_one_crop:
            return self._geometry.flip_only(height, width, pending.context.seed)
        self.check_size(height, width)
        aspect = pending.reader.info.pixel_aspect
        plan = self._geometry.displayed_plan(height, width, aspect, pending.context.seed)
        self.check_size(*plan.size)  # The aspect may be absurd.
        count = len(pending.reader.clip.numbers) * self.crops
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


def _along_the_long_side(centre: CropPlan, count: int) -> list[CropPlan]:
    """Return crops like the centre one, evenly spread along the side that has more to spare."""
    if count == 1:
        return [centre]
    top, left, height, width = centre.viewport
    down, across = centre.scaled[0] - height, centre.scaled[1] - width
    if max(down, across) <= 0:
        return [centre] * count
    offsets = spread(max(down, across), count)
    corners = [(offset, left) if down > across else (top, offset) for offset in offsets]
    return [centre._replace(viewport=(*corner, height, width)) for corner in corners]
