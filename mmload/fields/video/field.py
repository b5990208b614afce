"""The `Video` field."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np
import torch

from mmload import options
from mmload.dataset.table import Record
from mmload.device.nested import map_leaves
from mmload.errors import SampleError
from mmload.fields.base import BaseField, Transform
from mmload.fields.context import ClipWindow, Context, Decoded, FrameTimes
from mmload.fields.image import colour
from mmload.fields.image.geometry import Crop, Geometry
from mmload.fields.image.resizer import Interpolation, Resizer
from mmload.fields.segment import Seconds, Segment, TimeInput, input_seconds
from mmload.fields.selection import Part, Selector
from mmload.fields.tensors import Layout, NDArray, as_list, as_tensor, stack
from mmload.fields.video.clips import Clip, ClipFunction, ClipSampler, Placement
from mmload.fields.video.reader import ClipReader
from mmload.fields.video.renderer import CachedClip, PendingClip, Renderer
from mmload.order.seeds import derive
from mmload.plugin.decoder import MediaInfo
from mmload.plugin.registry import Registry
from mmload.storage.location import Reads


class _VideoSelector(Selector):
    """A selector that takes a GIF, which counts as an image, only if there is no other video."""

    def _candidates(self, record: Record, registry: Registry) -> list[str]:
        if (candidates := super()._candidates(record, registry)) or self.optional:
            return candidates
        return self.named_with("gif", record)


class Video(BaseField):
    """A field that decodes a clip of a video, as upright RGB frames.

    With `size`, and either `frames` or `at`, the batch holds a `uint8 (B, T, C, H, W)` tensor,
    which is channels-last in memory. Otherwise it holds a list of `(T, C, H, W)` tensors, unless
    `transform` gives all the clips one shape.

    All the frames of a clip get the same crop and flip. If a clip runs past the end of the video,
    the last frame is repeated.

    Args:
        source: The part or column to read: `"mp4"`, alternatives as in `"mp4;webm"`, or a path into
            JSON as in `"json:file"`. The default is the part named like the field, or else the
            sample's only video.
        frames: The number of frames in a clip. By default the clip has every frame.
        clip: Which frames to take from a video of `n` frames. `"uniform"` takes the frames
            `round(linspace(0, n - 1, frames))`. `"start"`, `"center"` and `"random"` take frames
            that are `stride` or `1 / fps` apart, at that place in the video. A function
            `fn(n, fps, rng)` returns the frame numbers itself, in any order, and may repeat them.
        stride: The step from one frame of the clip to the next, in frames. The default is 1. It
            needs `frames`, and either `clips`, `crops`, or a `clip` of `"start"`, `"center"` or
            `"random"`.
        fps: The clip's frame rate, as an alternative to `stride` with the same requirements. For
            each time, the clip gets the frame that a player would be showing. Use it if the rate
            differs between videos or varies within one. Without `frames` and `clip`, the whole
            video is taken at this rate.
        max_frames: Without `frames`, the greatest number of frames in a clip. A longer clip is
            thinned out evenly, from its first frame to its last. With `stack=True`, a shorter clip
            is filled up by repeating its last frame.
        at: A time, as an alternative to `frames`. The clip is the one frame nearest to that time,
            and a tie goes to the earlier frame. Pass seconds from the start of the segment, or the
            name of the column or JSON path that has each sample's time. A time outside the segment
            takes its first or last frame. A sample with no time raises `SampleError`.
        offsets: Seconds to add to `at`. The clip then has one frame for each offset, in this order.
        clips: The number of clips to take from each video for evaluation, as an alternative to
            `clip`. They are spread evenly from the first possible start to the last, and a single
            clip lies at the centre. The batch has the shape `(B, clips * crops, T, C, H, W)`, with
            each clip's crops next to each other.
        crops: The number of crops to take from each clip for evaluation. The short side is resized
            to `size` or `resize`, and the crops are spread evenly along the long side. Without
            `clips`, the frames are chosen by `clip`, which then defaults to the centre if `stride`
            or `fps` is given.
        times: Whether to add two entries to the batch. `batch["<name>_times"]` is `float64 (B, T)`,
            and has each frame's time in seconds from the video's first frame, even in a segment. It
            is a list if clips may differ in length. `batch["<name>_lengths"]` is `int64 (B,)`, and
            counts each clip's frames without the repeats that fill it. With `clips` or `crops`,
            both have the axis of views after `B`. With `many`, both have a list for each sample.
            They describe the frames before any transform, and are zeros for a missing video.
        start: Where the segment begins, in seconds after the first frame. The clip is then chosen
            as if the video had only the frames that are shown during the segment. Pass a number, or
            the name of the column or JSON path that has each sample's time. A segment that starts
            after the video has ended raises `SampleError`.
        end: Where the segment ends, given in the same way as `start`.
        length: The segment's length in seconds, given in the same way. Pass either `end` or
            `length`.
        size, crop, resize, scale, ratio, flip, interpolation, fill: How the frames are cropped,
            resized and flipped, as for `Image`.
        max_pixels: A video with more pixels in a frame raises `SampleError`. `None` removes this
            limit.
        normalize, dtype, stack: As for `Image`.
        transform: A function `fn(clip)` or `fn(clip, rng)`, which runs before `normalize`. It gets
            the whole clip as a `uint8 (T, C, H, W)` tensor. With `clips` or `crops` it gets all of
            a sample's views in one call, as `(V, T, C, H, W)`, and the views share one flip.
        optional: Whether a sample may lack the video. A missing clip is zeros in a tensor and
            `None` in a list, and `batch["<name>_present"]` is false for it.
        many: Whether each sample gives a list of clips, from a list cell or from all the parts that
            match.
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
        max_frames: int | None = None,
        at: Seconds = None,
        offsets: Iterable[float] | None = None,
        clips: int | None = None,
        crops: int | None = None,
        times: bool = False,
        start: Seconds = None,
        end: Seconds = None,
        length: Seconds = None,
        size: int | tuple[int, int] | None = None,
        crop: Crop = "center",
        resize: int | None = None,
        scale: tuple[float, float] = (0.08, 1.0),
        ratio: tuple[float, float] = (3 / 4, 4 / 3),
        flip: bool | float = False,
        interpolation: Interpolation = "bilinear",
        fill: int = 0,
        max_pixels: int | None = 250_000_000,
        normalize: tuple[Any, Any] | None = None,
        dtype: Any = None,
        stack: bool | None = None,
        transform: Transform | None = None,
        optional: bool = False,
        many: bool = False,
    ) -> None:
        super().__init__(source, transform=transform, optional=optional, many=many)
        self._selector = _VideoSelector(**vars(self._selector))
        self._set_stack(stack)
        if at is None and offsets is not None:
            raise ValueError("offsets= needs at=, the column or the time that they are added to.")
        if crops and clips is None and frames and (stride or fps) and clip == "uniform":
            clips = 1  # A view is a run, and a single run lies at the centre.
        self._sampling = ClipSampler(
            frames=frames,
            clip=clip,
            stride=stride,
            fps=fps,
            max_frames=max_frames,
            clips=clips,
            offsets=[0] if at is not None and offsets is None else offsets,
            times=times,
            pads=bool(stack),
        )
        self._at: float | TimeInput = 0.0
        if at is not None:
            self._at = TimeInput(at) if isinstance(at, str) else options.number("at", at)
        self._has_times = options.choice("times", times, (True, False))
        self._segment = Segment(start, end, length)
        self._geometry = Geometry.checked(
            size=size, crop=crop, resize=resize, scale=scale, ratio=ratio, flip=flip
        )
        self._normalizer = colour.Normalizer("RGB", normalize, dtype)
        resizer = Resizer.checked(interpolation, fill)
        self._renderer = Renderer(self._geometry, resizer, max_pixels, clips, crops)

    def _inputs(self) -> Mapping[str, BaseField]:
        return self._segment.inputs | ({"at": self._at} if isinstance(self._at, TimeInput) else {})

    def _outputs(self, name: str) -> Mapping[str, BaseField]:
        if not self._has_times:
            return {}
        views, frames = self._renderer.views, self._sampling.frames
        zeros = {
            "times": np.zeros((*views, frames)) if frames else None,
            "lengths": np.zeros(views, np.int64),
        }
        return {
            f"{name}_{each}": _FrameTimesEntry(name, each, zeros[each], many=self._many)
            for each in zeros
        }

    @property
    def _reads(self) -> Reads:
        if self._segment.has_start or self._at:
            return Reads.SEGMENT
        return Reads.WHOLE if self._segment.is_whole and self._sampling.takes_all else Reads.WINDOW

    def _check(self, registry: Registry, fields: Mapping[str, BaseField]) -> None:
        if (clips := self._sampling.clips or 1) == 1:
            return
        for name, field in fields.items():
            if (followed := getattr(field, "_follows", None)) and fields.get(followed) is self:
                raise ValueError(
                    f"The field {name!r} follows {followed!r}, which has clips={clips}, and a "
                    "sound can follow only one clip. Leave out follow= to get the whole sound."
                )

    def _cache_name(self) -> object:
        clip, at = self._sampling.cache_name, None if isinstance(self._at, TimeInput) else self._at
        return clip and ("video", clip, at, self._segment.cache_name, self._renderer.cache_name)

    def _load(self, part: Part, context: Context) -> PendingClip:
        segment, limits = self._segment.of(context), part.limits
        at = input_seconds("at", context) if isinstance(self._at, TimeInput) else self._at
        if at is None:
            raise SampleError("it has no time for at=. Give it one, or filter such samples out.")

        def choose(info: MediaInfo) -> Clip:
            self._renderer.check_size(info.height, info.width)
            return self._sampling.clip(info, segment, at, derive(context.seed, -2), limits)

        reader: ClipReader | CachedClip
        if isinstance(part.content, Decoded):
            reader = part.content.value
        else:
            reader = ClipReader(part, context.registry, choose)
        span = reader.clip.window
        context.notes.clips[context.name] = ClipWindow(span.start, span.end, reader.info.start)
        if self._has_times:
            noted = context.notes.frame_times.setdefault(context.name, [])
            noted.append(self._frame_times(reader.clip))
        return PendingClip(reader, context, part.keep_as, limits, self._normalizer)

    def _frame_times(self, clip: Clip) -> FrameTimes:
        views, crops = self._renderer.views, self._renderer.crops
        times = np.reshape(clip.times, (len(clip.lengths), -1)).repeat(crops, axis=0)
        return FrameTimes(times.reshape(*views, -1), np.repeat(clip.lengths, crops).reshape(views))

    def _for_transform(self, value: PendingClip) -> Any:
        return as_tensor(self._renderer.render(value, None))

    def _finish(self, value: Any, out: NDArray | None) -> Any:
        if out is not None:
            return self._renderer.render(value, out)
        if isinstance(value, PendingClip):
            value = self._renderer.render(value, None)
        return map_leaves(self._normalizer, value)  # A transform may return several views.

    def _known_layout(self) -> Layout | None:
        frames, size = self._sampling.frames, self._geometry.size
        dtype = self._normalizer.numpy_dtype
        if frames is None or size is None or dtype is None:
            return None
        return self._renderer.layout(frames, size, dtype)

    def _column(self, values: Sequence[Any]) -> Any:
        frames, size = self._sampling.frames, self._geometry.size
        if frames and size and all(value is None for value in values):
            shape = (len(values), *self._renderer.views, frames, 3, *size)
            return torch.zeros(shape, dtype=self._normalizer.dtype)
        return stack(values) if (frames and size) or self._transform else as_list(values)


class _FrameTimesEntry(BaseField):
    """The field behind `<name>_times` or `<name>_lengths`, which `Video(times=True)` adds.

    Args:
        video: The name of the `Video` field.
        attribute: The attribute to take from the `FrameTimes` that the `Video` field has noted.
        zeros: The value for a missing video, if all values have one shape and are stacked.
        many: The `Video` field's option, which gives each sample a list.
    """

    _follows: str

    def __init__(self, video: str, attribute: str, zeros: NDArray | None, *, many: bool) -> None:
        super().__init__()
        self._selector = None
        self._follows = video
        self._attribute = attribute
        self._zeros = zeros
        self._has_lists = many

    def _load(self, part: Part, context: Context) -> Any:
        noted = context.notes.frame_times.get(self._follows, ())
        values = [as_tensor(getattr(each, self._attribute)) for each in noted]
        return values if self._has_lists else next(iter(values), None)

    def _column(self, values: Sequence[Any]) -> Any:
        if self._zeros is None or self._has_lists:
            return as_list(values)
        return stack([self._zeros if value is None else value for value in values])

    _column_with_none = _column
