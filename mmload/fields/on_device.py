"""Splits a field's work between the host and the GPU.

Pixels travel as `uint8`, a quarter of their size as floats, and are normalised once they are there.
"""

import copy
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np
import torch

from mmload.device.nested import map_leaves
from mmload.fields.base import BaseField
from mmload.fields.context import Context, View
from mmload.fields.decoders import DecoderChain
from mmload.fields.image.colour import Normalizer
from mmload.fields.image.field import Image
from mmload.fields.image.gpu import Jpeg, PendingImages, suits_nvjpeg
from mmload.fields.selection import Part
from mmload.fields.tensors import NDArray, stack
from mmload.fields.video.field import Video
from mmload.order.seeds import derive
from mmload.plugin.registry import Registry

# Takes a column that has reached the device, and the field's `present` or its leader's.
Finisher = Callable[[Any, torch.Tensor | None, torch.device], Any]


class Split(NamedTuple):
    """A field's work, divided between the host and the device.

    Attributes:
        host: The field that the executor loads.
        on_cpu: The same as `host`, except that it leaves no JPEGs for the GPU to decode.
        finisher: The rest of the work, which runs once the column is on the device.
    """

    host: BaseField
    on_cpu: BaseField
    finisher: Finisher | None


def decodes_on_gpu(field: BaseField) -> bool:
    return isinstance(field, Image) and field._decode == "cuda"


def split(field: BaseField, registry: Registry) -> Split:
    is_mask = isinstance(field, Image) and field._decoding.mode == "P"
    if is_mask or not isinstance(field, Image | Video):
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
        decoding = field._decoding._replace(exif=False)
        part = Part("jpg", data, "jpg", limits=registry.limits)
        chain = DecoderChain(part, "image", registry, lambda info: decoding.request(info, 1))
        return decoding.picture(chain.result(), "jpg").pixels

    kind, fill = field._resizer
    assert kind in ("bilinear", "bicubic")
    images = pending.decoded(device, kind, fill, on_cpu)
    if not (transform := field._transform):
        return images if field._views else images[:, 0]

    def transformed(views: torch.Tensor, seed: int) -> Any:
        seeds = [derive(own, -1) for own in field._view_seeds(seed)]
        results = list(map(transform, views, seeds))
        return stack(results) if field._views else results[0]

    rows = zip(images, pending.seeds, strict=True)
    values = [None if seed is None else transformed(views, seed) for views, seed in rows]
    column = field._with_size(pending.size)._columns("image", values, None)["image"]
    # The zeros of a batch without an image are made on the host.
    return column.to(device) if isinstance(column, torch.Tensor) else column


class _PlanOnly(Image):
    """An `Image` that plans each JPEG's crop from its header, and leaves decoding to the GPU."""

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
            chain = self._decoder_chain(part, context)
            info, limits = chain.request.info, chain.request.limits
            if chain.decoder.name == "jpeg" and suits_nvjpeg(data, info):
                orientation = info.orientation if self._exif else 1
                size = (info.height, info.width)
                source = size[::-1] if orientation >= 5 else size
                plans = [
                    self._crop_plan(*source, s, limits) for s in self._view_seeds(context.seed)
                ]
                if self._is_followed:
                    context.notes.crops[context.name] = [View(source, plan) for plan in plans]
                # We do the turning, and TorchCodec would obey any EXIF segment that it sees.
                data = data.replace(b"Exif\0\0", b"Skip\0\0")
                return Jpeg(data, *size, orientation, plans, context.seed)
        return super()._plan(part, context)

    def _one_value(self, plan: Any, context: Context, out: NDArray | None) -> Any:
        if isinstance(plan, Jpeg):
            return plan
        return np.stack([self._rendered(cut) for cut in self._load(plan, context)]), context.seed

    def _column(self, values: Sequence[Any]) -> PendingImages:
        assert self._geometry.size
        return PendingImages(values, self._geometry.size, self._views or 1)
