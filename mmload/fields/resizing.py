"""Applies a `View` to `(H, W, C)` pixels on the CPU."""

from typing import Literal

import numpy as np
import PIL.Image
import torch
from torch.nn import functional

from mmload.fields.geometry import Box, View
from mmload.fields.stacking import NDArray

Interpolation = Literal["bilinear", "bicubic", "lanczos", "nearest"]

# Past this many pixels resized for each one kept, as in a long thin strip, resize only the window.
_MOST_WASTE = 8
_HUGE = 2**22  # From this size on, NumPy asks for huge pages.


def render(pixels: NDArray, view: View, interpolation: Interpolation, fill: int) -> NDArray:
    """Return the output pixels. They may share memory with the input, which is never changed."""
    window = view.window
    if view.crop == window == (0, 0, *view.scaled) and view.scaled == pixels.shape[:2]:
        return flipped(pixels) if view.flip else pixels
    pixels = _cut(pixels, view.crop)
    top, left = max(window.top, 0), max(window.left, 0)
    height = min(window.top + window.height, view.scaled[0]) - top
    width = min(window.left + window.width, view.scaled[1]) - left
    kept = Box(top, left, height, width)

    if pixels.shape[:2] == view.scaled:
        pixels = _cut(pixels, kept)
    elif interpolation == "nearest":
        pixels = _resize_nearest(pixels, view.scaled, kept)
    elif (
        interpolation == "lanczos"
        or pixels.shape[2] == 4  # Pillow weighs colours by alpha, so that hidden ones do not bleed.
        or view.scaled[0] * view.scaled[1] > _MOST_WASTE * height * width
    ):
        pixels = _resize_with_pillow(pixels, view.scaled, kept, interpolation)
    else:
        resized = functional.interpolate(
            _as_nchw(pixels), view.scaled, mode=interpolation, antialias=True
        )
        pixels = _cut(_as_hwc(resized), kept)

    if (height, width) != window[2:]:
        padded = np.full((window.height, window.width, pixels.shape[2]), fill, pixels.dtype)
        _cut(padded, Box(top - window.top, left - window.left, height, width))[...] = pixels
        pixels = padded
    return flipped(pixels) if view.flip else pixels


def flipped(pixels: NDArray) -> NDArray:
    """Mirror pixels. torch reverses three-byte ones seven times as fast as NumPy."""
    return _as_hwc(_as_nchw(pixels).flip(3)) if pixels.shape[2] > 1 else pixels[:, ::-1]


def _cut(pixels: NDArray, box: Box) -> NDArray:
    return pixels[box.top : box.top + box.height, box.left : box.left + box.width]


def _as_nchw(pixels: NDArray) -> torch.Tensor:
    """Return a channels-last tensor, for which torch has vectorised `uint8` kernels.

    The views are made in NumPy, since each torch call hands the GIL over. `reshape` gives the new
    axis a stride by which torch recognises the layout; `pixels[None]` would not.
    """
    if not pixels.flags.writeable or not pixels.strides[0] > pixels.strides[1] > 0:
        pixels = pixels.copy()
    elif pixels.nbytes > _HUGE:  # torch would copy a crop too, but with a fault for each page.
        pixels = np.ascontiguousarray(pixels)
    return torch.from_numpy(pixels.reshape(1, *pixels.shape).transpose(0, 3, 1, 2))


def _as_hwc(tensor: torch.Tensor) -> NDArray:
    pixels: NDArray = tensor.numpy()[0].transpose(1, 2, 0)
    return pixels


def _resize_nearest(pixels: NDArray, scaled: tuple[int, int], kept: Box) -> NDArray:
    for axis, start, count in ((0, kept.top, kept.height), (1, kept.left, kept.width)):
        # Summed step by step, as Pillow does, so that ties between two pixels fall the same way.
        step = pixels.shape[axis] / scaled[axis]
        steps = np.full(start + count, step)
        steps[0] /= 2
        pixels = pixels.take(steps.cumsum()[start:].astype(np.intp), axis, mode="clip")
    return pixels


def _resize_with_pillow(
    pixels: NDArray, scaled: tuple[int, int], kept: Box, interpolation: Interpolation
) -> NDArray:
    height, width = pixels.shape[:2]
    box = (
        kept.left * width / scaled[1],
        kept.top * height / scaled[0],
        (kept.left + kept.width) * width / scaled[1],
        (kept.top + kept.height) * height / scaled[0],
    )
    resample = PIL.Image.Resampling[interpolation.upper()]
    return from_pil(to_pil(pixels).resize((kept.width, kept.height), resample, box))


def to_pil(pixels: NDArray) -> PIL.Image.Image:
    return PIL.Image.fromarray(pixels[..., 0] if pixels.shape[2] == 1 else pixels)


def from_pil(image: PIL.Image.Image) -> NDArray:
    return np.asarray(image).reshape(image.height, image.width, -1)
