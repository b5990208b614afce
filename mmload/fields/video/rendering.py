"""Crops, resizes and flips a clip's frames as they are decoded."""

import contextlib
from collections.abc import Hashable
from typing import NamedTuple, get_args

import numpy as np

from mmload import options
from mmload.errors import SampleError
from mmload.fields import resizing
from mmload.fields.base import Context
from mmload.fields.colour import Normalizer
from mmload.fields.decoded import Decoded
from mmload.fields.geometry import Geometry, View, trimmed
from mmload.fields.stacking import NDArray
from mmload.fields.video.reading import ClipReader, Frames
from mmload.fields.video.sampling import Clip
from mmload.order.seeds import Draws
from mmload.plugin.decoder import MediaInfo
from mmload.plugin.limits import Limits

AXES = (0, 3, 1, 2)  # From (T, H, W, C) in memory to the user's (T, C, H, W).
_MOST_KEPT = 2**26  # Bytes of frames at their full size. Past it, the cache gets the file instead.


class HeldClip(NamedTuple):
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

    reader: ClipReader | HeldClip
    context: Context
    cache_key: Hashable
    limits: Limits
    normalizer: Normalizer


class Renderer:
    """The options that decide a clip's pixels."""

    def __init__(
        self,
        geometry: Geometry,
        interpolation: resizing.Interpolation,
        fill: int,
        max_pixels: int | None,
    ) -> None:
        self._geometry = geometry
        self._interpolation = options.choice(
            "interpolation", interpolation, get_args(resizing.Interpolation)
        )
        self._fill = int(options.number("fill", fill, most=255))
        self._max_pixels = (
            None if max_pixels is None else options.positive("max_pixels", max_pixels)
        )

    @property
    def cache_name(self) -> object:
        return self._geometry.cache_name, self._interpolation, self._fill, self._max_pixels

    def render(self, pending: PendingClip, out: NDArray | None) -> NDArray:
        """Decode a clip into `out`, normalised, or else into a new `uint8 (T, C, H, W)`."""
        write = _copy if out is None else pending.normalizer.write
        flips = not self._geometry.crops_at_random and self._geometry.flips(
            Draws(pending.context.seed)
        )
        is_resized = isinstance(pending.reader, HeldClip) and not self._geometry.crops_at_random
        source = pending.reader.frames() if is_resized else self._resized(pending)
        with contextlib.closing(source) as frames:
            for pixels, places in frames:
                pixels = resizing.flipped(pixels) if flips else pixels
                if out is None:
                    out = np.empty((len(pending.reader.clip.numbers), *pixels.shape), np.uint8)
                    out = out.transpose(AXES)
                for place in places:
                    write(pixels.transpose(2, 0, 1), out[place])
        assert out is not None
        return out

    def _resized(self, pending: PendingClip) -> Frames:
        """Yield the frames, cropped and resized. Only a random crop comes with its flip.

        Each is resized before the next is decoded, so only the cache holds several at full size.
        """
        reader, is_random = pending.reader, self._geometry.crops_at_random
        view, shape, keeps = None, None, pending.cache_key is not None
        kept: list[tuple[NDArray, list[int]]] = []
        with contextlib.closing(reader.frames()) as frames:
            for pixels, places in frames:
                if view is None:
                    view, shape = self._view(pixels, pending), pixels.shape
                    view = view if is_random else view._replace(flip=False)
                    if is_random and pixels.nbytes * len(reader.clip.numbers) > _MOST_KEPT:
                        keeps = False
                elif pixels.shape != shape:
                    raise SampleError(f"its frames change size, from {shape} to {pixels.shape}.")
                resized = resizing.render(pixels, view, self._interpolation, self._fill)
                if keeps:
                    kept.append(((pixels if is_random else resized).copy(), places))
                yield resized, places
        if keeps:
            info = MediaInfo(start=reader.info.start, pixel_aspect=reader.info.pixel_aspect)
            nbytes = sum(pixels.nbytes for pixels, _ in kept)
            pending.context.kept[pending.cache_key] = Decoded(
                HeldClip(kept, info, reader.clip), nbytes
            )

    def _view(self, pixels: NDArray, pending: PendingClip) -> View:
        height, width = pixels.shape[:2]
        self.check_size(height, width)
        aspect = pending.reader.info.pixel_aspect
        view = self._geometry.displayed_view(height, width, aspect, Draws(pending.context.seed))
        self.check_size(view.window.height, view.window.width)  # The aspect may be absurd.
        count = len(pending.reader.clip.numbers)
        nbytes = (
            count * view.window.height * view.window.width * 3 * pending.normalizer.dtype.itemsize
        )
        subject = f"the clip of {count:,} frames, which frames= and size= can shrink,"
        pending.limits.check("decoded_size", nbytes, subject)
        return view if self._interpolation == "nearest" else trimmed(view)

    def check_size(self, height: int, width: int) -> None:
        if self._max_pixels is not None and height * width > self._max_pixels:
            raise SampleError(
                f"its frames are {width} x {height}, which is over max_pixels="
                f"{self._max_pixels:_.0f}. Raise that if such videos are real."
            )


def _copy(pixels: NDArray, out: NDArray) -> None:
    out[...] = pixels
