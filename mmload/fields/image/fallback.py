"""The native core's `plan_crop`, `reduction` and `render` in Python, for installs without it.

The plans are the same as those of `native/crops.cpp`, which gives the reasons for them. The pixels
are Pillow's, which may differ from the core's in their rounding.
"""

import math
from typing import Any

import numpy as np
import numpy.typing as npt
import PIL.Image

from mmload.order.seeds import SplitMix

_Size = tuple[int, int]
_Box = tuple[int, int, int, int]
_Plan = tuple[_Box, _Size, _Box, bool]

_REDUCTION_MARGIN = 3


def plan_crop(geometry: Any, height: int, width: int, seed: int) -> _Plan:
    draws, crop = SplitMix(seed), (0, 0, height, width)
    if geometry.crop == "random_resized":
        grid = reduction(geometry, height, width, most=height)
        top, left, rows, columns = _random_box(geometry, height // grid, width // grid, draws)
        crop = (grid * top, grid * left, grid * rows, grid * columns)

    def offset(spare: int) -> int:
        if spare <= 0:
            return -(-spare // 2)
        return draws.up_to(spare) if geometry.crop == "random" else round(spare / 2)

    scaled = _scaled(geometry, height, width)
    rows, columns = geometry.size or scaled
    viewport = (offset(scaled[0] - rows), offset(scaled[1] - columns), rows, columns)
    return crop, scaled, viewport, draws.uniform() < geometry.flip


def reduction(geometry: Any, height: int, width: int, most: int = 8) -> int:
    found = 1
    while found < most and min(height, width) > 0 and height % 2 == width % 2 == 0:
        height, width = height // 2, width // 2
        shrinks = _least_shrink(geometry, height, width), _least_shrink(geometry, width, height)
        if min(shrinks) < _REDUCTION_MARGIN:
            break
        found *= 2
    return found


def render(pixels: npt.NDArray[np.uint8], plan: _Plan, style: Any, out: npt.NDArray[Any]) -> None:
    (top, left, height, width), scaled, viewport, flip = plan
    interpolation, fill, gain, shift = style
    kept = [
        range(max(viewport[n], 0), min(viewport[n] + viewport[n + 2], scaled[n])) for n in (0, 1)
    ]
    pixels = _resized(pixels[top : top + height, left : left + width], scaled, kept, interpolation)
    if pixels.shape != out.shape:
        out[...] = np.frombuffer(fill, np.uint8)
    y, x = max(-viewport[0], 0), max(-viewport[1], 0)
    (out[:, ::-1] if flip else out)[y : y + len(kept[0]), x : x + len(kept[1])] = pixels
    if out.dtype == np.float32:
        rows = out.reshape(len(out), -1)  # Whole rows, since NumPy is slow on three at a time.
        rows *= np.tile(np.float32(gain), out.shape[1])
        rows += np.tile(np.float32(shift), out.shape[1])


def _resized(pixels: Any, scaled: _Size, kept: list[range], interpolation: str) -> Any:
    steps = [length / new for length, new in zip(pixels.shape, scaled, strict=False)]
    if interpolation == "nearest" or steps == [1, 1]:
        for axis, (step, outputs) in enumerate(zip(steps, kept, strict=True)):
            centres = np.concatenate([[step / 2], np.full(outputs.stop - 1, step)]).cumsum()
            pixels = pixels.take(centres[outputs.start :].astype(np.intp), axis, mode="clip")
        return pixels
    (height, width), (rows, columns) = pixels.shape[:2], kept
    box = (
        columns.start * width / scaled[1],
        rows.start * height / scaled[0],
        columns.stop * width / scaled[1],
        rows.stop * height / scaled[0],
    )
    image = PIL.Image.fromarray(pixels[..., 0] if pixels.shape[2] == 1 else pixels)
    resample = PIL.Image.Resampling[interpolation.upper()]
    return np.atleast_3d(np.asarray(image.resize((len(columns), len(rows)), resample, box)))


def _least_shrink(geometry: Any, height: int, width: int) -> float:
    scaled_height, scaled_width = _scaled(geometry, height, width)
    if geometry.crop == "random_resized":
        area = height * width * geometry.scale[0]
        height = min(height, int(math.sqrt(area / geometry.ratio[1])))
        width = min(width, int(math.sqrt(area * geometry.ratio[0])))
    return min(height / scaled_height, width / scaled_width)


def _scaled(geometry: Any, height: int, width: int) -> _Size:
    if geometry.resize is not None:
        short = min(height, width)
        return geometry.resize * height // short, geometry.resize * width // short
    if geometry.size is None:
        return height, width
    out_height, out_width = geometry.size
    if geometry.crop in ("random_resized", "stretch"):
        return out_height, out_width
    is_wider = width * out_height >= height * out_width
    if geometry.crop == "pad":
        if is_wider:
            return max(1, round(out_width * height / width)), out_width
        return out_height, max(1, round(out_height * width / height))
    if is_wider:
        return out_height, out_height * width // height
    return out_width * height // width, out_width


def _random_box(geometry: Any, height: int, width: int, draws: SplitMix) -> _Box:
    narrowest, widest = geometry.ratio
    for _ in range(10):
        area = height * width * draws.uniform(*geometry.scale)
        ratio = math.exp(draws.uniform(math.log(narrowest), math.log(widest)))
        rows, columns = round(math.sqrt(area / ratio)), round(math.sqrt(area * ratio))
        if 0 < rows <= height and 0 < columns <= width:
            return draws.up_to(height - rows), draws.up_to(width - columns), rows, columns
    rows = max(1, min(height, round(width / narrowest)))
    columns = max(1, min(width, round(height * widest)))
    return (height - rows) // 2, (width - columns) // 2, rows, columns
