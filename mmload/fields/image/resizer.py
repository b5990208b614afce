"""The one resizer on the CPU: it carries a `CropPlan` out on `(H, W, C)` pixels."""

from collections.abc import Sequence
from typing import Literal, NamedTuple, get_args

import numpy as np

from mmload import options
from mmload.fields.image.backend import backend
from mmload.fields.image.colour import Normalizer
from mmload.fields.image.geometry import CropPlan
from mmload.fields.tensors import NDArray

Interpolation = Literal["bilinear", "bicubic", "lanczos", "nearest"]
Style = tuple[str, bytes, Sequence[float], Sequence[float]]  # As the native core takes it.


class Resizer(NamedTuple):
    """A field's filter, and the level that it pads with."""

    interpolation: Interpolation
    fill: int

    @classmethod
    def checked(cls, interpolation: Interpolation, fill: int) -> "Resizer":
        options.choice("interpolation", interpolation, get_args(Interpolation))
        return cls(interpolation, int(options.number("fill", fill, most=255)))

    def render(self, pixels: NDArray, plan: CropPlan) -> NDArray:
        """Return the output pixels. They are the input itself if the plan changes nothing."""
        if plan == CropPlan.whole(*pixels.shape[:2]):
            return pixels
        out = np.empty((*plan.size, pixels.shape[2]), pixels.dtype)
        if pixels.dtype == np.uint8:
            backend.render(pixels, plan, self.style(pixels.shape[2]), out)
        else:  # A mask. Its values are only picked, so each can pass for a pixel of several bytes.
            style = "nearest", np.array(self.fill, pixels.dtype).tobytes(), (), ()
            backend.render(pixels.view(np.uint8), plan, style, out.view(np.uint8))
        return out

    def write(self, pixels: NDArray, plan: CropPlan, normalizer: Normalizer, out: NDArray) -> None:
        """Write the normalised output into a `(C, H, W)` view of channels-last memory."""
        if pixels.dtype == np.uint8 and normalizer.is_native:
            style = self.style(pixels.shape[2], normalizer)
            backend.render(pixels, plan, style, out.transpose(1, 2, 0))
        else:
            out[...] = normalizer(self.render(pixels, plan).transpose(2, 0, 1)).numpy()

    def style(self, channels: int, normalizer: Normalizer | None = None) -> Style:
        gain, shift = (normalizer.gain, normalizer.shift) if normalizer else ((), ())
        return self.interpolation, bytes([self.fill]) * channels, gain, shift
