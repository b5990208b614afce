"""Splits a field's work between the host and the GPU.

Pixels travel as `uint8`, a quarter of their size as floats, and are normalised once they are there.
"""

import copy
import dataclasses
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np
import torch

from mmload.device.nested import map_leaves
from mmload.fields.base import BaseField
from mmload.fields.context import Context
from mmload.fields.decoders import DecoderChain
from mmload.fields.image.colour import Normalizer
from mmload.fields.image.field import Image
from mmload.fields.image.gpu import Jpeg, PendingImages, suits_nvjpeg
from mmload.fields.selection import Part
from mmload.fields.tensors import NDArray
from mmload.fields.video.field import Video
from mmload.order.seeds import derive
from mmload.plugin.registry import Registry

# Takes a column that has reached the device, and an optional field's `present`.
Finisher = Callable[[Any, torch.Tensor | None, torch.device], Any]


class Split(NamedTuple):
    """A field's halves. `on_cpu` does what `host` does, but leaves the GPU nothing to decode."""

    host: BaseField
    on_cpu: BaseField
    finisher: Finisher | None


def decodes_on_gpu(field: BaseField) -> bool:
    return isinstance(field, Image) and field._decode == "cuda"


def split(field: BaseField, registry: Registry) -> Split:
    if not isinstance(field, Image | Video) or (isinstance(field, Image) and field._mode == "P"):
        return Split(field, field, None)
    plain = copy.copy(field)
    plain._normalizer = Normalizer("RGB", None, None)

    def finish(column: Any, present: torch.Tensor | None, device: torch.device) -> Any:
        if isinstance(column, PendingImages):
            assert isinstance(field, Image)
            column = _decoded(field, column, registry, device)
        column = map_leaves(field._normalizer, column)
        if present is not None and isinstance(column, torch.Tensor):
            column.masked_fill_(~present.view(-1, *[1] * (column.ndim - 1)), 0)
        return column

    if isinstance(plain, Image) and decodes_on_gpu(plain):
        return Split(_PlanOnly(plain), plain, finish)
    return Split(plain, plain, finish)


def _decoded(field: Image, pending: PendingImages, registry: Registry, device: torch.device) -> Any:
    def on_cpu(data: bytes) -> NDArray:
        request = field._request
        decoding = DecoderChain(
            Part("jpg", data, "jpg"),
            "image",
            registry,
            lambda info: dataclasses.replace(request(info), reduction=1, exif=False),
        )
        return field._in_mode(np.asarray(decoding.result()), "jpg")

    size, (kind, fill) = field._geometry.size, field._resizer
    assert size and kind in ("bilinear", "bicubic")
    images = pending.decoded(device, size, kind, fill, on_cpu)
    if not (transform := field._transform):
        return images
    rows = zip(images, pending.seeds, strict=True)
    values = [None if seed is None else transform(row, derive(seed, -1)) for row, seed in rows]
    column = field._columns("image", values, None)["image"]
    # The zeros of a batch without a picture are made on the host.
    return column.to(device) if isinstance(column, torch.Tensor) else column


class _PlanOnly(Image):
    """Draws each JPEG's crop from its header, and leaves its pixels to the GPU."""

    _suits_the_core = False

    def __init__(self, field: Image) -> None:
        vars(self).update(vars(field))
        self._transform = self._stack = None

    def _cache_name(self) -> None:
        return None

    def _known_layout(self) -> None:
        return None

    def _plan(self, part: Part, context: Context) -> Any:
        data = part.content
        if isinstance(data, bytes) and data.startswith(b"\xff\xd8\xff"):
            decoding = self._decoding(part, context)
            info = decoding.request.info
            if decoding.decoder.name == "jpeg" and suits_nvjpeg(data, info):
                orientation = info.orientation if self._exif else 1
                size = (info.height, info.width)
                height, width = size[::-1] if orientation >= 5 else size
                plan = self._crop_plan(height, width, context, decoding.request.limits)
                # We do the turning, and TorchCodec would obey any EXIF segment that it sees.
                data = data.replace(b"Exif\0\0", b"Skip\0\0")
                return Jpeg(data, *size, orientation, plan, context.seed)
        return super()._plan(part, context)

    def _one_value(self, plan: Any, context: Context, out: NDArray | None) -> Any:
        if isinstance(plan, Jpeg):
            return plan
        return self._rendered(self._load(plan, context)), context.seed

    def _column(self, values: Sequence[Any]) -> PendingImages:
        return PendingImages(values)
