"""The `Video` field."""

import contextlib
from collections.abc import Generator, Hashable, Mapping, Sequence
from typing import Any, NamedTuple, get_args

import numpy as np
import torch

from mmload import options
from mmload.device.nested import map_leaves
from mmload.errors import SampleError
from mmload.fields import colour, resizing
from mmload.fields.base import BaseField, Context, Transform
from mmload.fields.clip import Clip, ClipFunction, Placement, Sampling
from mmload.fields.decoded import Decoded
from mmload.fields.footage import Footage
from mmload.fields.geometry import Crop, Geometry, View, trimmed
from mmload.fields.segment import Seconds, Segment
from mmload.fields.selection import Part
from mmload.fields.stacking import Layout, NDArray, as_list, as_tensor, stack
from mmload.order.seeds import Draws, derive
from mmload.plugin.decoder import MediaInfo
from mmload.plugin.limits import Limits

_AXES = (0, 3, 1, 2)  # From (T, H, W, C) in memory to the user's (T, C, H, W).
_MOST_KEPT = 2**26  # Bytes of frames at their full size. Past it, the cache gets the file instead.

_Frames = Generator[tuple[NDArray, list[int]], None, None]


class _Held(NamedTuple):
    """What the memory cache holds in place of `Footage`. Its frames are only ever copied from.

    They have their full size if the crop is random, and otherwise lack nothing but the flip.
    """

    pictures: list[tuple[NDArray, list[int]]]
    info: MediaInfo
    clip: Clip

    def frames(self) -> _Frames:
        yield from self.pictures


class _Pending(NamedTuple):
    """A clip that is decoded once it is known where its frames go."""

    footage: Footage | _Held
    context: Context
    cache_key: Hashable
    limits: Limits


class Video(BaseField):
    """A clip of upright RGB frames, as `uint8 (B, T, C, H, W)` that is channels-last in memory.

    Without `size` or `frames` it is a list of `(T, C, H, W)`, unless a `transform` gives them all
    one shape. A clip has one crop and one flip. If the video is too short, its last frame repeats.

    Args:
        frames: The length of a clip. By default it is all the frames that a player shows.
        clip: Which frames. `"uniform"` spreads them from the first to the last. `"start"`,
            `"center"` and `"random"` place a run of them. `fn(n, fps, rng)` returns their numbers.
        stride, fps: The spacing of a run: every so many frames, or so many frames a second.
        start, end, length: The segment that the clip is taken from, in seconds after the first
            frame. Each is a number, or a source that gives one for each sample.
        size, crop, resize, scale, ratio, flip, interpolation, fill: As for `Image`. Pixels that are
            not square are cropped and resized in the proportions that they are displayed in.
        max_pixels: A video with larger frames is a `SampleError`.
        normalize, dtype: As for `Image`. They come after `transform`, which gets `(T, C, H, W)`.
    """

    _modality = "video"
    _reads_paths = True

    def __init__(
        self,
        source: str | None = None,
        *,
        frames: int | None = None,
        clip: Placement | ClipFunction = "uniform",
        stride: int | None = None,
        fps: float | None = None,
        start: Seconds = None,
        end: Seconds = None,
        length: Seconds = None,
        size: int | tuple[int, int] | None = None,
        crop: Crop = "center",
        resize: int | None = None,
        scale: tuple[float, float] = (0.08, 1.0),
        ratio: tuple[float, float] = (3 / 4, 4 / 3),
        flip: bool | float = False,
        interpolation: resizing.Interpolation = "bilinear",
        fill: int = 0,
        max_pixels: int | None = 250_000_000,
        normalize: tuple[Any, Any] | None = None,
        dtype: Any = None,
        transform: Transform | None = None,
        optional: bool = False,
        many: bool = False,
    ) -> None:
        super().__init__(source, transform=transform, optional=optional, many=many)
        self._sampling = Sampling(frames, clip, stride, fps)
        self._segment = Segment(start, end, length)
        self._geometry = Geometry(
            size=size, crop=crop, resize=resize, scale=scale, ratio=ratio, flip=flip
        )
        self._interpolation = options.choice(
            "interpolation", interpolation, get_args(resizing.Interpolation)
        )
        self._fill = int(options.number("fill", fill, most=255))
        self._max_pixels = (
            None if max_pixels is None else options.positive("max_pixels", max_pixels)
        )
        self._normalizer = colour.Normalizer("RGB", normalize, dtype)
        self._value_size = (self._normalizer.dtype or torch.uint8).itemsize

    def _inputs(self) -> Mapping[str, BaseField]:
        return self._segment.inputs

    def _cache_name(self) -> object:
        resampling = self._geometry.cache_name, self._interpolation, self._fill
        clip = self._sampling.cache_name
        return clip and ("video", clip, self._segment.cache_name, resampling, self._max_pixels)

    def _load(self, part: Part, context: Context) -> _Pending:
        segment = self._segment.of(context)

        def choose(info: MediaInfo) -> Clip:
            self._check_size(info.height, info.width)
            return self._sampling.clip(info, segment, derive(context.seed, -2))

        footage: Footage | _Held
        if isinstance(part.content, Decoded):
            footage = part.content.value
        else:
            footage = Footage(part, context.registry, choose)
        context.notes[context.name] = footage.clip.window
        context.notes[f"{context.name}.origin"] = footage.info.start
        return _Pending(footage, context, part.cache_key, part.limits or context.registry.limits)

    def _for_transform(self, value: _Pending) -> Any:
        return as_tensor(self._render(value, None))

    def _finish(self, value: Any, out: NDArray | None) -> Any:
        if out is not None:
            return self._render(value, out)
        if isinstance(value, _Pending):
            value = self._render(value, None)
        return map_leaves(self._normalizer, value)  # A transform may return several views.

    def _render(self, pending: _Pending, out: NDArray | None) -> NDArray:
        """Decode a clip into `out`, normalised, or else into a new `uint8 (T, C, H, W)`."""
        write = _copy if out is None else self._normalizer.write
        flips = not self._geometry.crops_at_random and self._geometry.flips(
            Draws(pending.context.seed)
        )
        is_resized = isinstance(pending.footage, _Held) and not self._geometry.crops_at_random
        source = pending.footage.frames() if is_resized else self._resized(pending)
        with contextlib.closing(source) as frames:
            for pixels, places in frames:
                pixels = resizing.flipped(pixels) if flips else pixels
                if out is None:
                    out = np.empty((len(pending.footage.clip.numbers), *pixels.shape), np.uint8)
                    out = out.transpose(_AXES)
                for place in places:
                    write(pixels.transpose(2, 0, 1), out[place])
        assert out is not None
        return out

    def _resized(self, pending: _Pending) -> _Frames:
        """Yield the frames, cropped and resized. Only a random crop comes with its flip.

        Each is resized before the next is decoded, so only the cache holds several at full size.
        """
        footage, is_random = pending.footage, self._geometry.crops_at_random
        view, shape, keeps = None, None, pending.cache_key is not None
        kept: list[tuple[NDArray, list[int]]] = []
        with contextlib.closing(footage.frames()) as frames:
            for pixels, places in frames:
                if view is None:
                    view, shape = self._view(pixels, pending), pixels.shape
                    view = view if is_random else view._replace(flip=False)
                    if is_random and pixels.nbytes * len(footage.clip.numbers) > _MOST_KEPT:
                        keeps = False
                elif pixels.shape != shape:
                    raise SampleError(f"its frames change size, from {shape} to {pixels.shape}.")
                resized = resizing.render(pixels, view, self._interpolation, self._fill)
                if keeps:
                    kept.append(((pixels if is_random else resized).copy(), places))
                yield resized, places
        if keeps:
            info = MediaInfo(start=footage.info.start, pixel_aspect=footage.info.pixel_aspect)
            nbytes = sum(pixels.nbytes for pixels, _ in kept)
            pending.context.kept[pending.cache_key] = Decoded(
                _Held(kept, info, footage.clip), nbytes
            )

    def _view(self, pixels: NDArray, pending: _Pending) -> View:
        height, width = pixels.shape[:2]
        self._check_size(height, width)
        aspect = pending.footage.info.pixel_aspect
        view = self._geometry.displayed_view(height, width, aspect, Draws(pending.context.seed))
        self._check_size(view.window.height, view.window.width)  # The aspect may be absurd.
        count = len(pending.footage.clip.numbers)
        nbytes = count * view.window.height * view.window.width * 3 * self._value_size
        subject = f"the clip of {count:,} frames, which frames= and size= can shrink,"
        pending.limits.check("decoded_size", nbytes, subject)
        return view if self._interpolation == "nearest" else trimmed(view)

    def _check_size(self, height: int, width: int) -> None:
        if self._max_pixels is not None and height * width > self._max_pixels:
            raise SampleError(
                f"its frames are {width} x {height}, which is over max_pixels="
                f"{self._max_pixels:_.0f}. Raise that if such videos are real."
            )

    def _known_layout(self) -> Layout | None:
        frames, size = self._sampling.frames, self._geometry.size
        dtype = self._normalizer.numpy_dtype
        if frames is None or size is None or dtype is None:
            return None
        return Layout((frames, *size, 3), dtype, _AXES)

    def _column(self, values: Sequence[Any]) -> Any:
        frames, size = self._sampling.frames, self._geometry.size
        if frames and size and all(value is None for value in values):
            return torch.zeros((len(values), frames, 3, *size), dtype=self._normalizer.dtype)
        return stack(values) if (frames and size) or self._transform else as_list(values)


def _copy(pixels: NDArray, out: NDArray) -> None:
    out[...] = pixels
