"""The `Image` field."""

from collections.abc import Callable, Hashable, Sequence
from typing import Any, Literal, NamedTuple, get_args

import numpy as np
import PIL.Image
import torch

from mmload import options
from mmload.device import nvjpeg
from mmload.device.nested import map_leaves
from mmload.errors import SampleError
from mmload.fields import colour, resizing
from mmload.fields.base import BaseField, Context, Transform
from mmload.fields.decoded import Decoded
from mmload.fields.decoding import Decoding, attempt
from mmload.fields.geometry import Crop, Geometry, Size, View
from mmload.fields.pil_images import as_file
from mmload.fields.selection import Part
from mmload.fields.stacking import Layout, NDArray, as_list, as_tensor, stack
from mmload.order.seeds import Draws
from mmload.plugin.decoder import MediaInfo, Request
from mmload.plugin.limits import Limits


class _Plan(NamedTuple):
    """`view` holds if `decode` gives the `size` expected: not for a turned picture, say."""

    name: str
    decode: Callable[[], Any]
    size: Size
    view: View | None
    limits: Limits
    cache_key: Hashable = None


class _Held(NamedTuple):
    """Pixels of the memory cache. With no `view`, they lack nothing but the flip.

    They are not marked read-only, since torch would need a copy of them. `_load_held` alone sees
    them, and it lets no writable view out.
    """

    pixels: NDArray
    view: View | None


class Image(BaseField):
    """A picture, as `uint8 (B, C, H, W)` that may be channels-last in memory.

    Without a `size` it is a list of `(C, H, W)`, unless a `transform` gives them all one shape.
    Resizing is antialiased, and within 1 level on average of torchvision's Pillow transforms.

    Args:
        size: The output's side, or its `(height, width)`.
        crop: How a picture gets that size. `"center"` and `"random"` resize it and cut a window.
            `"random_resized"` cuts a box by `scale` and `ratio`, and resizes that. `"pad"` fits the
            whole picture inside, and `"stretch"` distorts it.
        resize: The short side before a centre or random crop. By default it just covers `size`.
        scale, ratio: The range of a random box's share of the area, and of its width over height.
        flip: Mirror half of the pictures, or a share from 0 to 1.
        interpolation: `"bilinear"`, `"bicubic"`, `"lanczos"` or `"nearest"`.
        fill: The level of padding.
        mode: `"RGB"`, `"L"`, `"RGBA"`, or `"P"` for masks: the stored values, resized by nearest
            neighbour.
        exif: Turn pictures upright by their stored orientation.
        max_pixels: A larger picture is a `SampleError`, before it is decoded.
        background: What shows through transparency. `None` drops the alpha channel.
        normalize: `(mean, std)` on a scale from 0 to 1. It comes after `transform`.
        dtype: `uint8` by default, or `float32` with `normalize`. Floats run from 0 to 1.
        decode: `"cuda"` decodes, crops and resizes JPEGs on the loader's GPU, a batch at a time.
        pil: Hand `transform` a PIL image in place of a `uint8 (C, H, W)` tensor.
    """

    _modality = "image"
    _reads_paths = True

    def __init__(
        self,
        source: str | None = None,
        *,
        size: int | tuple[int, int] | None = None,
        crop: Crop = "center",
        resize: int | None = None,
        scale: tuple[float, float] = (0.08, 1.0),
        ratio: tuple[float, float] = (3 / 4, 4 / 3),
        flip: bool | float = False,
        interpolation: resizing.Interpolation = "bilinear",
        fill: int = 0,
        mode: colour.Mode = "RGB",
        exif: bool = True,
        max_pixels: int | None = 250_000_000,
        background: int | str | tuple[int, int, int] | None = "white",
        normalize: tuple[Any, Any] | None = None,
        dtype: Any = None,
        decode: Literal["cpu", "cuda"] = "cpu",
        pil: bool = False,
        transform: Transform | None = None,
        optional: bool = False,
        many: bool = False,
    ) -> None:
        super().__init__(source, transform=transform, optional=optional, many=many)
        self._geometry = Geometry(
            size=size, crop=crop, resize=resize, scale=scale, ratio=ratio, flip=flip
        )
        self._mode = options.choice("mode", mode, get_args(colour.Mode))
        options.choice("interpolation", interpolation, get_args(resizing.Interpolation))
        self._interpolation: resizing.Interpolation = "nearest" if mode == "P" else interpolation
        self._fill = int(options.number("fill", fill, most=255))
        self._exif = exif
        self._max_pixels = (
            None if max_pixels is None else options.positive("max_pixels", max_pixels)
        )
        self._background = colour.checked_background(background)
        self._normalizer = colour.Normalizer(mode, normalize, dtype)
        self._pil = pil
        self._decode = options.choice("decode", decode, ("cpu", "cuda"))
        if decode == "cuda":
            is_filtered = interpolation in ("bilinear", "bicubic")
            if size is None or mode != "RGB" or not is_filtered or pil or many:
                raise ValueError(
                    'decode="cuda" needs a size=, mode="RGB" and bilinear or bicubic '
                    "interpolation, and cannot go with pil= or many=."
                )
            nvjpeg.check_installed()

    def _cache_name(self) -> object:
        colours = self._mode, self._background, self._mode == "P" and self._normalizer.dtype
        resampling = self._geometry.cache_name, self._interpolation, self._fill
        return "image", colours, resampling, self._exif, self._max_pixels

    def _plan(self, part: Part, context: Context) -> _Plan | _Held:
        if isinstance(part.content, Decoded):
            return self._plan_held(part.content.value, context)
        limits = part.limits or context.registry.limits
        if isinstance(part.content, np.ndarray):
            return _Plan(part.name, part.content.copy, (0, 0), None, limits)
        if isinstance(part.content, PIL.Image.Image):
            self._check_size(part.content.height, part.content.width)
            file = attempt("pillow", part, as_file, part.content)
            part = part._replace(content=file, extension="tiff")
        decoding = self._decoding(part, context)
        info, reduction = decoding.request.info, decoding.request.reduction
        size = info.height // reduction, info.width // reduction
        view = self._view(*size, context, limits) if all(size) else None
        return _Plan(part.name, decoding.result, size, view, limits, part.cache_key)

    def _decoding(self, part: Part, context: Context) -> Decoding:
        decoding = Decoding(part, "image", context.registry, self._request)
        info, limits = decoding.request.info, decoding.request.limits
        limits.check("decoded_size", 3 * info.height * info.width, "the picture")
        return decoding

    def _view(self, height: int, width: int, context: Context, limits: Limits) -> View:
        """Draw the view. Sides are resized one at a time, which makes a thin strip costly."""
        view = self._geometry.view(height, width, Draws(context.seed))
        most = 3 * max(height, view.window.height) * max(width, view.window.width)
        limits.check("decoded_size", most, "the resized picture")
        return view

    def _load(self, plan: _Plan | _Held, context: Context) -> NDArray:
        if isinstance(plan, _Held):
            return self._load_held(plan, context)
        pixels = self._in_mode(np.asarray(plan.decode()), plan.name)
        view = plan.view
        if view is None or pixels.shape[:2] != plan.size:
            view = self._view(pixels.shape[0], pixels.shape[1], context, plan.limits)
        if plan.cache_key is None:
            return resizing.render(pixels, view, self._interpolation, self._fill).transpose(2, 0, 1)
        if not self._geometry.crops_at_random:
            view = view._replace(flip=False)
            pixels = resizing.render(pixels, view, self._interpolation, self._fill)
        pixels = pixels.copy()  # A decoder may use its buffer again, or return a part of one.
        context.kept[plan.cache_key] = Decoded(pixels, pixels.nbytes)
        return self._load_held(self._plan_held(pixels, context), context)

    def _plan_held(self, pixels: NDArray, context: Context) -> _Held:
        if not self._geometry.crops_at_random:
            return _Held(pixels, None)
        height, width = pixels.shape[:2]
        return _Held(pixels, self._geometry.view(height, width, Draws(context.seed)))

    def _load_held(self, held: _Held, context: Context) -> NDArray:
        pixels = held.pixels
        if held.view:
            pixels = resizing.render(pixels, held.view, self._interpolation, self._fill)
        elif self._geometry.flips(Draws(context.seed)):
            pixels = resizing.flipped(pixels)
        value = pixels.transpose(2, 0, 1)
        if np.may_share_memory(value, held.pixels):
            value.flags.writeable = False  # So whatever hands it to the user copies it.
        return value

    def _in_mode(self, pixels: NDArray, name: str) -> NDArray:
        """Check a decoder's pixels, and return them as `(H, W, C)` in the field's mode."""
        if pixels.ndim == 2:
            pixels = pixels[..., None]
        is_pixels = pixels.ndim == 3 and pixels.size and pixels.shape[2] <= 4
        if not is_pixels or (pixels.dtype != np.uint8 and self._mode != "P"):
            raise SampleError(
                f"{name!r} gave {pixels.dtype} {pixels.shape}, not a uint8 (H, W, C) image."
            )
        self._check_size(pixels.shape[0], pixels.shape[1])
        if self._mode == "P":
            return self._as_mask(pixels)
        return colour.convert(pixels, self._mode, self._background)

    def _request(self, info: MediaInfo) -> Request:
        self._check_size(info.height, info.width)
        is_filtered = self._interpolation != "nearest"
        reduction = self._geometry.reduction(info.height, info.width) if is_filtered else 1
        return Request(info=info, reduction=reduction, mode=self._mode, exif=self._exif)

    def _check_size(self, height: int, width: int) -> None:
        if self._max_pixels is not None and height * width > self._max_pixels:
            raise SampleError(
                f"the image is {width} x {height}, which is over max_pixels="
                f"{self._max_pixels:_.0f}. Raise that if such pictures are real."
            )

    def _as_mask(self, values: NDArray) -> NDArray:
        if values.shape[2] > 1:
            raise SampleError("mode='P' needs a palette or grey image. Try mode='RGB'.")
        if values.dtype == np.uint8:  # It fits every dtype, and is what transforms expect.
            return values
        stored = values.astype(self._normalizer.numpy_dtype or np.float32, copy=False)
        if stored is not values and not np.array_equal(stored, values, equal_nan=True):
            raise SampleError(
                f"its values, up to {values.max()}, do not fit {stored.dtype}. Pass a wider dtype=."
            )
        return stored

    def _for_transform(self, value: NDArray) -> Any:
        if not self._pil:
            return as_tensor(value)
        if value.dtype == np.int64:  # A mask, and wider than any of Pillow's modes.
            value = value.astype(np.int32)
        return resizing.to_pil(value.transpose(1, 2, 0))

    def _finish(self, value: Any, out: NDArray | None) -> Any:
        if out is not None:
            self._normalizer.write(value, out)
            return out
        return map_leaves(self._finish_one, value)  # A transform may return several views.

    def _finish_one(self, value: Any) -> Any:
        if isinstance(value, PIL.Image.Image):
            value = resizing.from_pil(value).transpose(2, 0, 1)
        return self._normalizer(value)

    def _known_layout(self) -> Layout | None:
        size, dtype = self._geometry.size, self._normalizer.numpy_dtype
        if size is None or dtype is None:
            return None
        return Layout((*size, colour.CHANNELS[self._mode]), dtype, axes=(2, 0, 1))

    def _column(self, values: Sequence[Any]) -> Any:
        size = self._geometry.size
        if size and all(value is None for value in values):
            shape = (len(values), colour.CHANNELS[self._mode], *size)
            return torch.zeros(shape, dtype=self._normalizer.dtype)
        return stack(values) if size or self._transform else as_list(values)
