"""Where a picture is cropped, resized and flipped: sizes in, sizes out."""

import math
from typing import Any, Literal, NamedTuple, get_args

from mmload import options
from mmload.order.seeds import Draws

Crop = Literal["center", "random", "random_resized", "pad", "stretch"]
Size = tuple[int, int]

# A decoder may shrink a picture only while every crop stays this many times larger than its
# output. Nearer to the output's size, its filter shows: the most detailed photos are 1.9 levels
# off the full decode at a margin of 2, just over 1 at 2.5, and 0.8 at 3.
_REDUCTION_MARGIN = 3.0

_WIDEST_FILTER = 3  # Lanczos reaches this many pixels to each side.


class Box(NamedTuple):
    top: int
    left: int
    height: int
    width: int


class View(NamedTuple):
    """One picture's way to its output: cut `crop` out, resize it to `scaled`, then cut `window`.

    What the window covers outside the resized picture is padding.
    """

    crop: Box
    scaled: Size
    window: Box
    flip: bool


def trimmed(view: View) -> View:
    """Return a view with the same filtered output, that resizes less of what its window drops.

    A cut leaves the filter in phase only where the edges of source and output pixels coincide.
    """
    crop, window = view.crop, view.window
    top, height, rows, down = _trim(crop.height, view.scaled[0], window.top, window.height)
    left, width, columns, across = _trim(crop.width, view.scaled[1], window.left, window.width)
    return View(
        Box(crop.top + top, crop.left + left, height, width),
        (rows, columns),
        window._replace(top=down, left=across),
        view.flip,
    )


def _trim(source: int, scaled: int, start: int, length: int) -> tuple[int, int, int, int]:
    """Return one side's new source start and length, scaled length, and window start."""
    periods = math.gcd(source, scaled)
    source_step, scaled_step = source // periods, scaled // periods
    reach = math.ceil(_WIDEST_FILTER * max(1, scaled / source))
    first = max(0, (start - reach) // scaled_step)
    count = min(periods, math.ceil((start + length + reach) / scaled_step)) - first
    return (
        first * source_step,
        count * source_step,
        count * scaled_step,
        start - first * scaled_step,
    )


class Geometry:
    """The options that images and video share. Sizes and draws follow torchvision's transforms."""

    def __init__(
        self, *, size: Any, crop: Crop, resize: int | None, scale: Any, ratio: Any, flip: Any
    ) -> None:
        if size is not None and not isinstance(size, tuple | list):
            size = (size, size)
        self.size = None if size is None else options.pair("size", size, options.integer)
        self._crop = options.choice("crop", crop, get_args(Crop))
        self._resize = None if resize is None else options.integer("resize", resize)
        self._scale = _span("scale", scale)
        self._ratio = _span("ratio", ratio)
        self._flip = flip / 2 if isinstance(flip, bool) else options.number("flip", flip, most=1)
        if size is None and crop != "center":
            raise ValueError(f"crop={crop!r} needs a size=.")
        if resize is not None and crop not in ("center", "random"):
            raise ValueError(f"resize= comes before crop='center' or 'random', not {crop!r}.")
        # This spares ordinary photos the arithmetic in `_least_shrink`.
        self._least_side_to_halve = 2 * _REDUCTION_MARGIN * (resize or min(self.size or (1,)))

    @property
    def cache_name(self) -> object:
        return self.size, self._crop, self._resize, self._scale, self._ratio

    @property
    def crops_at_random(self) -> bool:
        return self._crop in ("random", "random_resized")

    def flips(self, draws: Draws) -> bool:
        """Draw the flip. Unless it `crops_at_random`, that is a view's only draw."""
        return self._flip > 0 and draws.uniform() < self._flip

    def view(self, height: int, width: int, draws: Draws) -> View:
        crop = Box(0, 0, height, width)
        if self._crop == "random_resized":
            # On the grid of the reduced picture, so that the box is the same whether or not the
            # decoder reduced it. A shift by part of a pixel would cost several levels.
            grid = self.reduction(height, width, most=height)
            crop = self._random_box(height // grid, width // grid, draws)
            if grid > 1:
                crop = Box(*(grid * each for each in crop))
        scaled = self._scaled(height, width)
        size = self.size or scaled
        top = self._offset(scaled[0] - size[0], draws)
        left = self._offset(scaled[1] - size[1], draws)
        return View(crop, scaled, Box(top, left, *size), self.flips(draws))

    def displayed_view(self, height: int, width: int, pixel_aspect: float, draws: Draws) -> View:
        """Return the view of pixels that are displayed `pixel_aspect` times as wide as high.

        If nothing asks for a resize, they stay as they are stored.
        """
        displayed = max(1, round(width * pixel_aspect))
        if displayed == width or (self.size is None and self._resize is None):
            return self.view(height, width, draws)
        view = self.view(height, displayed, draws)
        left = min(round(view.crop.left * width / displayed), width - 1)
        right = round((view.crop.left + view.crop.width) * width / displayed)
        return view._replace(crop=view.crop._replace(left=left, width=max(1, right - left)))

    def reduction(self, height: int, width: int, most: int = 8) -> int:
        """Return how far a decoder may shrink a picture of this size, whichever way up it is.

        It divides both sides, since a part-filled last pixel would shift the picture.
        """
        reduction = 1
        while reduction < most and self._may_halve(height // reduction, width // reduction):
            reduction *= 2
        return reduction

    def _may_halve(self, height: int, width: int) -> bool:
        return (
            min(height, width) >= self._least_side_to_halve
            and height % 2 == width % 2 == 0
            and self._least_shrink(height // 2, width // 2) >= _REDUCTION_MARGIN
            and self._least_shrink(width // 2, height // 2) >= _REDUCTION_MARGIN
        )

    def _least_shrink(self, height: int, width: int) -> float:
        scaled_height, scaled_width = self._scaled(height, width)
        if self._crop == "random_resized":
            area = height * width * self._scale[0]
            height = min(height, int(math.sqrt(area / self._ratio[1])))
            width = min(width, int(math.sqrt(area * self._ratio[0])))
        return min(height / scaled_height, width / scaled_width)

    def _scaled(self, height: int, width: int) -> Size:
        if self._resize is not None:
            short = min(height, width)
            return self._resize * height // short, self._resize * width // short
        if self.size is None:
            return height, width
        if self._crop in ("random_resized", "stretch"):
            return self.size
        out_height, out_width = self.size
        is_wider = width * out_height >= height * out_width
        if self._crop == "pad":
            if is_wider:
                return max(1, round(out_width * height / width)), out_width
            return out_height, max(1, round(out_height * width / height))
        if is_wider:
            return out_height, out_height * width // height
        return out_width * height // width, out_width

    def _offset(self, spare: int, draws: Draws) -> int:
        if spare <= 0:
            return -(-spare // 2)
        return draws.up_to(spare) if self._crop == "random" else round(spare / 2)

    def _random_box(self, height: int, width: int, draws: Draws) -> Box:
        narrowest, widest = self._ratio
        for _ in range(10):
            area = height * width * draws.uniform(*self._scale)
            ratio = math.exp(draws.uniform(math.log(narrowest), math.log(widest)))
            rows, columns = round(math.sqrt(area / ratio)), round(math.sqrt(area * ratio))
            if 0 < rows <= height and 0 < columns <= width:
                return Box(draws.up_to(height - rows), draws.up_to(width - columns), rows, columns)
        # No draw fitted, so take the largest central box of an allowed shape.
        rows = max(1, min(height, round(width / narrowest)))
        columns = max(1, min(width, round(height * widest)))
        return Box((height - rows) // 2, (width - columns) // 2, rows, columns)


def _span(name: str, value: Any) -> tuple[float, float]:
    low, high = options.pair(name, value, options.positive)
    if low > high:
        raise ValueError(f"{name}={value!r} must be (smallest, largest).")
    return low, high
