"""The `Audio` field."""

import dataclasses
import warnings
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
import torch

from mmload import options
from mmload.dataset.table import Record
from mmload.errors import DatasetError, SampleError, listed
from mmload.fields.base import BaseField, Context, Plans, Transform
from mmload.fields.decoded import Decoded, frozen_copy
from mmload.fields.excerpt import Crop, Excerpt
from mmload.fields.recording import Recording, Wanted
from mmload.fields.segment import Seconds
from mmload.fields.selection import Part, Selector
from mmload.fields.stacking import Layout, NDArray, as_tensor, stack
from mmload.fields.video import Video
from mmload.plugin.registry import Registry

MAX_SAMPLES = 500_000_000

_RATE = "_mmload_sample_rate"  # An attribute of a value that has its file's rate.
_USUAL_CHANNELS = 8


class _SoundSelector(Selector):
    """Takes a video's sound track only where the sample has no file of sound."""

    def _candidates(self, record: Record, registry: Registry) -> list[str]:
        candidates = super()._candidates(record, registry)
        if len(candidates) < 2:
            return candidates
        videos = Selector._candidates(dataclasses.replace(self, modality="video"), record, registry)
        return [name for name in candidates if name not in videos] or candidates


class _Held(NamedTuple):
    """What the memory cache holds in place of a `Recording`."""

    value: NDArray
    rate: int
    is_absent: bool = False


_NO_TRACK = Decoded(_Held(np.empty(0), 0, is_absent=True), 0)


class Audio(BaseField):
    """A sound or a video's sound track, as `float32 (B, C, T)` with a full scale of 1.

    It is padded with zeros to `duration`, or else to the batch's longest, and
    `batch["<name>_lengths"]` counts each row's samples before that. Only the stretch asked for is
    decoded, and it equals that stretch of the whole sound, resampled. A `transform` gets
    `float32 (C, T)` before padding. The lists of `many=True` are not padded.

    Args:
        sample_rate: The rate to resample to. By default each file keeps its own.
        channels: 1 is the channels' mean. Mono is copied to any number, and surround mixed down
            to 2. By default each file keeps its own.
        duration: The seconds in each row.
        crop: What to do with a longer sound: keep its `"start"`, keep a `"random"` window, or make
            it an `"error"`.
        start, end, length: A segment, which `duration` then applies to. Each is seconds, or names
            the column or JSON path that has them.
        follow: The name of a `Video` field. The sound is that of its clip.
        max_samples: More samples than this, over all channels, is a `SampleError`.
    """

    _modality = "audio"
    _reads_paths = True
    _has_lengths = True

    def __init__(
        self,
        source: str | None = None,
        *,
        sample_rate: int | None = None,
        channels: int | None = None,
        duration: float | None = None,
        crop: Crop = "start",
        start: Seconds = None,
        end: Seconds = None,
        length: Seconds = None,
        follow: str | None = None,
        max_samples: int = MAX_SAMPLES,
        transform: Transform | None = None,
        optional: bool = False,
        many: bool = False,
    ) -> None:
        super().__init__(source, transform=transform, optional=optional, many=many)
        self._selector = _SoundSelector(**vars(self._selector))
        self._follows = follow
        self._excerpt = Excerpt(
            duration=duration, crop=crop, start=start, end=end, length=length, follow=follow
        )
        self._rate = None if sample_rate is None else options.integer("sample_rate", sample_rate)
        self._channels = None if channels is None else options.integer("channels", channels)
        most = int(options.positive("max_samples", max_samples))
        self._wanted = Wanted(self._excerpt, self._rate, self._channels, most)

    def _inputs(self) -> Mapping[str, BaseField]:
        return self._excerpt.segment.inputs

    def _check(self, registry: Registry, fields: Mapping[str, BaseField]) -> None:
        clips = [n for n, field in fields.items() if isinstance(field, Video) and not field._many]
        if self._follows is not None and self._follows not in clips:
            raise ValueError(
                f"follow={self._follows!r} must name a Video field without many=True. "
                f"This loader has: {listed(clips)}."
            )

    def _cache_name(self) -> object:
        excerpt = self._excerpt
        if excerpt.crop == "random":
            return None
        return "audio", excerpt.duration, excerpt.crop, excerpt.segment.cache_name, self._wanted[1:]

    def _plan(self, part: Part, context: Context) -> Recording | _Held:
        recording: Recording | _Held
        if isinstance(part.content, Decoded):
            recording = part.content.value
        else:
            recording = Recording(part, context, self._wanted)
        if recording.is_absent and part.cache_key is not None:
            context.kept[part.cache_key] = _NO_TRACK
        if recording.is_absent and not self._optional:
            raise SampleError(f"{part.name!r} has no sound track. To allow it, pass optional=True.")
        return recording

    def _plans(self, parts: list[Part] | None, context: Context) -> Plans:
        if not (plans := super()._plans(parts, context)):
            return plans
        return [plan for plan in plans if not plan[0].is_absent] or None

    def _load(self, recording: Recording | _Held, context: Context) -> NDArray:
        if isinstance(recording, _Held):
            return recording.value
        value = self._from_sound(recording.load())
        if recording.cache_key is not None:
            held = _Held(frozen_copy(value), recording.rate)
            context.kept[recording.cache_key] = Decoded(held, value.nbytes)
        return value

    def _from_sound(self, sound: NDArray) -> NDArray:
        """Return the field's value for a `(C, T)` sound."""
        return sound

    def _one_value(self, plan: Any, context: Context, out: NDArray | None) -> Any:
        value = super()._one_value(plan, context, out)
        if self._rate is None and isinstance(value, torch.Tensor):
            setattr(value, _RATE, plan.rate)
        return value

    def _for_transform(self, value: Any) -> Any:
        """Copy the view, which may be of a row's cell or hold a whole recording in memory."""
        return torch.from_numpy(np.array(value, order="C"))

    def _finish(self, value: Any, out: NDArray | None) -> Any:
        if out is None:
            return value if self._transform else self._for_transform(value)
        length = value.shape[-1]
        out[..., :length] = value
        out[..., length:] = 0
        return out[..., :length]

    def _shape(self, rate: int | None) -> tuple[int | None, int | None]:
        """Return the sizes of a padded value's two axes, where the options fix them."""
        return self._channels, self._excerpt.room(rate) if rate else None

    def _known_layout(self) -> Layout | None:
        rows, room = self._shape(self._rate)
        return Layout((rows, room), np.dtype(np.float32), (0, 1)) if rows and room else None

    def _lengths(self, values: Sequence[Any]) -> list[int]:
        """A transform may return anything. What has no axis of time has no length."""
        return [(0, *getattr(value, "shape", ()))[-1] for value in values]

    def _column(self, values: Sequence[Any]) -> Any:
        tensors = [as_tensor(value) for value in values]
        present = [tensor for tensor in tensors if tensor is not None]
        if not all(isinstance(tensor, torch.Tensor) and tensor.ndim for tensor in present):
            return stack(values)
        rows, room = self._shape(self._rate or _rate_of(present))
        if not present:
            return torch.zeros((len(values), rows or 1, room or 0), dtype=torch.float32)
        if len(shapes := {tuple(tensor.shape[:-1]) for tensor in present}) > 1:
            if self._transform or rows:
                return tensors
            raise DatasetError(
                f"One batch has sounds with {listed(sorted(shape[0] for shape in shapes))} "
                "channels. Pass channels= to Audio, as in channels=1."
            )
        (shape,) = shapes
        # A transform may have made a spectrogram, whose columns `duration` does not count.
        keeps_axes = len(shape) < 2 and sum(shape) <= (rows or _USUAL_CHANNELS)
        longest = max(tensor.shape[-1] for tensor in present)
        width = max(longest, room or 0) if keeps_axes or not self._transform else longest
        column = present[0].new_zeros((len(values), *shape, width))
        for number, tensor in enumerate(tensors):
            if tensor is not None:
                column[number, ..., : tensor.shape[-1]] = tensor
        return column


def _rate_of(values: Sequence[Any]) -> int | None:
    rates: list[int] = sorted({rate for value in values if (rate := getattr(value, _RATE, None))})
    if len(rates) > 1:
        warnings.warn(
            f"One batch has sounds at {listed(rates)} Hz, and nothing in it says which is which. "
            "Pass sample_rate= to Audio.",
            stacklevel=2,
        )
    return max(rates, default=None)
