"""The `Image` field."""

import copy
from collections.abc import Mapping, Sequence
from typing import Any, Literal, NamedTuple, Self, get_args

import numpy as np
import PIL.Image
import torch

from mmload import native, options
from mmload.device import nvjpeg
from mmload.device.nested import map_leaves
from mmload.fields.base import BaseField, Plans, Transform
from mmload.fields.context import Context, Decoded, View, picture_key
from mmload.fields.decoders import DecoderChain, attempt
from mmload.fields.image import colour, following, png
from mmload.fields.image.decoding import Decoding, Picture
from mmload.fields.image.geometry import Crop, CropPlan, Geometry, Size, listed_sizes
from mmload.fields.image.pil_images import as_file, from_pil, to_pil
from mmload.fields.image.reader import JpegReader
from mmload.fields.image.resizer import Interpolation, Resizer
from mmload.fields.image.sharing import SharingReader, peers_of
from mmload.fields.reader import Reader
from mmload.fields.selection import Part
from mmload.fields.tensors import Layout, NDArray, as_list, as_tensor, stack
from mmload.order.seeds import derive
from mmload.plugin.decoder import MediaInfo, Request
from mmload.plugin.limits import Limits
from mmload.plugin.registry import Registry

_SCALE, _RATIO = (0.08, 1.0), (3 / 4, 4 / 3)


class _Cut(NamedTuple):
    """One view of an image that is not rendered yet, since its destination is not yet known."""

    picture: Picture
    plan: CropPlan


class Image(BaseField):
    """A field that decodes an image, and optionally crops, resizes, flips and normalises it.

    With `size`, the batch holds a `uint8 (B, C, H, W)` tensor. The tensor is channels-last in
    memory, so call `.contiguous()` before `.view()`. Without `size`, the batch holds a list of
    `(C, H, W)` tensors, unless `transform` gives all the images one shape.

    The steps are, in order: decode, turn upright, crop and resize, flip, `transform`, `normalize`.
    Resizing is antialiased.

    Args:
        source: The part or column to read: `"jpg"`, alternatives as in `"jpg;png"`, or a path into
            JSON as in `"json:file"`. The default is the part named like the field, or else the
            sample's only image.
        size: The output's size, as one number for a square or as `(height, width)`. With the
            `AspectBuckets` batch sampler, pass a list of such pairs.
        crop: How the image is brought to `size`. `"center"` and `"random"` resize the image, then
            cut out a window at the centre or at a random place. `"random_resized"` cuts out a
            random box and resizes the box, as torchvision's `RandomResizedCrop` does. `"pad"` fits
            the whole image inside `size` and pads the rest. `"stretch"` resizes the whole image
            without keeping its aspect ratio.
        resize: The length that the image's short side is resized to before a centre or random crop.
            By default the image is resized until it just covers `size`.
        scale: For `"random_resized"`, the range of the box's area, as a fraction of the image's
            area.
        ratio: For `"random_resized"`, the range of the box's width divided by its height.
        flip: The probability of a horizontal flip. `True` means 0.5.
        views: The number of crops to take from each image. The image is decoded once, each view is
            augmented independently, and the batch has the shape `(B, views, C, H, W)`.
        follow: The name of another `Image` field, called the leader. This field then gets the
            leader's size, crop, flip, padding and views, as a mask must. It keeps its own `mode`,
            `interpolation`, `fill`, `dtype`, `normalize` and `transform`, and it inherits
            `exif=False` from the leader. A follower cannot have `size`, `crop`, `resize`, `scale`,
            `ratio`, `flip`, `views`, `many` or `decode="cuda"`. The leader cannot have `follow` or
            `many`.
        interpolation: The resizing filter: `"bilinear"`, `"bicubic"`, `"lanczos"` or `"nearest"`.
        fill: The pixel value of padding, from 0 to 255.
        mode: The output's channels: `"RGB"`, `"L"` for grey, `"RGBA"`, or `"P"` for a mask. A mask
            keeps its stored values, and is always resized by nearest neighbour.
        exif: Whether to turn the image upright according to its EXIF orientation. A HEIC image is
            upright either way.
        strict: Pass `False` to also load a JPEG that has unread data before a marker. Some cameras
            write such files, but damage looks the same. A truncated file raises `SampleError`
            either way.
        max_pixels: An image with more pixels raises `SampleError` before it is decoded. `None`
            removes this limit. For TIFF, WebP and GIF, Pillow has a limit of its own.
        background: The colour that shows through transparent pixels: a name, a grey value or
            `(R, G, B)`. `None` drops the alpha channel instead.
        normalize: The `(mean, std)` to normalise with, on a scale from 0 to 1. Each is one number,
            or a number for each channel.
        dtype: The output's type. The default is `uint8`, or `float32` with `normalize`. Floats are
            scaled to run from 0 to 1, except in a mask.
        decode: Pass `"cuda"` to decode, crop and resize JPEGs on the loader's GPU, a batch at a
            time. That needs `size`, `mode="RGB"` and bilinear or bicubic interpolation, and cannot
            be combined with `pil`, `many` or `stack=False`.
        pil: Whether `transform` gets a PIL image instead of a tensor.
        stack: `True` makes the batch's entry always a tensor, and raises `DatasetError` if the
            images' shapes differ. Use it when the loader's `transform` does the resizing. `False`
            makes the entry always a list.
        transform: A function `fn(image)` or `fn(image, rng)`. It gets one view at a time, as a
            `uint8 (C, H, W)` tensor.
        optional: Whether a sample may lack the image. A missing image is zeros in a tensor and
            `None` in a list, and `batch["<name>_present"]` is false for it.
        many: Whether each sample gives a list of images, from a list cell or from all the parts
            that match.
    """

    _modality = "image"
    _reads_paths = True
    _is_followed = False  # Whether it leaves its views in `Notes.crops`.
    _peers: tuple[str, ...] = ()  # The fields that it may share a decode with, and itself.

    def __init__(
        self,
        source: str | None = None,
        *,
        size: int | tuple[int, int] | list[tuple[int, int]] | None = None,
        crop: Crop = "center",
        resize: int | None = None,
        scale: tuple[float, float] = _SCALE,
        ratio: tuple[float, float] = _RATIO,
        flip: bool | float = False,
        views: int | None = None,
        follow: str | None = None,
        interpolation: Interpolation = "bilinear",
        fill: int = 0,
        mode: colour.Mode = "RGB",
        exif: bool = True,
        strict: bool = True,
        max_pixels: int | None = 250_000_000,
        background: int | str | tuple[int, int, int] | None = "white",
        normalize: tuple[Any, Any] | None = None,
        dtype: Any = None,
        decode: Literal["cpu", "cuda"] = "cpu",
        pil: bool = False,
        stack: bool | None = None,
        transform: Transform | None = None,
        optional: bool = False,
        many: bool = False,
    ) -> None:
        super().__init__(source, transform=transform, optional=optional, many=many)
        self._set_stack(stack)
        if follow is not None:
            is_given = {
                "size=": size is not None,
                "crop=": crop != "center",
                "resize=": resize is not None,
                "scale=": scale != _SCALE,
                "ratio=": ratio != _RATIO,
                "flip=": bool(flip),
                "views=": views is not None,
                "many=": many,
                "decode=": decode == "cuda",
            }
            following.check_options(follow, is_given)
        self._follows = follow
        self._may_share_decode = mode != "P"
        self._views = None if views is None else options.integer("views", views)
        self._sizes = listed_sizes(size)
        first = self._sizes[0] if self._sizes else size
        self._geometry = Geometry.checked(
            size=first, crop=crop, resize=resize, scale=scale, ratio=ratio, flip=flip
        )
        options.choice("mode", mode, get_args(colour.Mode))
        self._resizer = Resizer.checked(interpolation, fill)
        if mode == "P":
            self._resizer = self._resizer._replace(interpolation="nearest")
        self._normalizer = colour.Normalizer(mode, normalize, dtype)
        self._decoding = Decoding(
            mode=mode,
            exif=bool(exif),
            strict=strict,
            max_pixels=None if max_pixels is None else options.positive("max_pixels", max_pixels),
            background=colour.checked_background(background),
            mask_dtype=self._normalizer.numpy_dtype if mode == "P" else None,
        )
        self._pil = pil
        self._decode = options.choice("decode", decode, ("cpu", "cuda"))
        if decode == "cuda":
            is_filtered = interpolation in ("bilinear", "bicubic")
            if size is None or mode != "RGB" or not is_filtered or pil or many or stack is False:
                raise ValueError(
                    'decode="cuda" needs a size=, mode="RGB" and bilinear or bicubic '
                    "interpolation, and cannot go with pil=, many= or stack=False."
                )
            nvjpeg.check_installed()

    def _with_size(self, size: Size) -> Self:
        """Return a copy for one of the `_sizes`. Its followers must then be `linked` again."""
        field = copy.copy(self)
        field._sizes, field._geometry = (), self._geometry._replace(size=size)
        return field

    def _check(self, registry: Registry, fields: Mapping[str, BaseField]) -> None:
        if self._follows is not None:
            following.check_leader(self._follows, _images_among(fields))
        elif self._decoding.mode == "P":
            following.warn_if_adrift(self, _images_among(fields))

    def _beside(self, name: str, fields: Mapping[str, BaseField]) -> Self:
        images = _images_among(fields)
        field = self._led(images)
        field._is_followed = name in [each._follows for each in fields.values()]
        alike = [other for other, each in images.items() if field._decodes_like(each._led(images))]
        field._peers = peers_of(name, alike, fields)
        return field

    def _led(self, images: Mapping[str, "Image"]) -> Self:
        """Return a copy with the options that it takes from its leader, if it has one."""
        field = copy.copy(self)
        if self._follows is not None:
            leader = images[self._follows]
            field._geometry, field._views = leader._geometry, leader._views
            field._decoding = self._decoding._replace(exif=self._exif and leader._exif)
        return field

    @property
    def _exif(self) -> bool:
        return self._decoding.exif

    def _decodes_like(self, other: "Image") -> bool:
        return other._decode == "cpu" and not other._many and other._decoding == self._decoding

    @property
    def _may_be_absent(self) -> bool:
        return self._optional or self._follows is not None

    @property
    def _loads_columns(self) -> bool:
        return self._suits_the_core and self._layout() is not None and not self._follows

    @property
    def _suits_the_core(self) -> bool:
        return not native.absence and self._decoding.mode in ("RGB", "L") and not self._many

    def _reader(self, name: str, registry: Registry) -> Reader:
        reader = (JpegReader if self._suits_the_core else Reader)(self, name, registry)
        return SharingReader(reader) if len(self._peers) > 1 else reader

    def _cache_name(self) -> object:
        return "image", *self._decoding, self._geometry.cache_name, *self._resizer

    def _plans(self, parts: list[Part] | None, context: Context) -> Plans:
        if self._follows is not None and self._follows not in context.notes.crops:
            return None  # The leader is optional, and missing.
        return super()._plans(parts, context)

    def _plan(self, part: Part, context: Context) -> Part:
        """Return the part with a `Picture`, an array or a `DecoderChain` as its content."""
        content = part.content
        if isinstance(content, Decoded):
            return part._replace(content=content.value, keep_as=None)
        if isinstance(content, Picture | np.ndarray):
            return part
        if isinstance(content, PIL.Image.Image):
            self._decoding.check_size(content.height, content.width)
            part = part._replace(
                content=attempt("pillow", part, as_file, content), extension="tiff"
            )
        chain = self._decoder_chain(part, context)
        info, reduction = chain.request.info, chain.request.reduction
        if all(size := (info.height // reduction, info.width // reduction)):
            # It may refuse, before the memory is taken.
            self._crop_plan(*size, context.seed, chain.request.limits)
        return part._replace(content=chain)

    def _decoder_chain(self, part: Part, context: Context) -> DecoderChain:
        chain = DecoderChain(part, "image", context.registry, self._request)
        info, limits = chain.request.info, chain.request.limits
        limits.check("decoded_size", 3 * info.height * info.width, "the picture")
        return chain

    def _request(self, info: MediaInfo) -> Request:
        return self._decoding.request(info, self._reduction(info.height, info.width))

    def _reduction(self, height: int, width: int) -> int:
        is_filtered = self._resizer.interpolation != "nearest"
        return self._geometry.reduction(height, width) if is_filtered else 1

    def _crop_plan(self, height: int, width: int, seed: int, limits: Limits) -> CropPlan:
        """Draw the crop plan, and check the memory that resizing needs.

        The two axes are resized in turn, so a thin strip can need far more memory than its output.
        """
        plan = self._geometry.plan(height, width, seed)
        most = 3 * max(height, plan.size[0]) * max(width, plan.size[1])
        limits.check("decoded_size", most, "the resized picture")
        return plan

    def _view_seeds(self, seed: Any) -> list[Any]:
        """Return each view's seed for a sample's, or each view's array for an array of those."""
        return [seed] if self._views is None else [derive(seed, n) for n in range(self._views)]

    def _views_of(self, source: Size, seed: int) -> list[View]:
        """Return the views for followers. A seed gives the same crop at every JPEG reduction."""
        return [View(source, self._geometry.plan(*source, own)) for own in self._view_seeds(seed)]

    def _load(self, part: Part, context: Context) -> list[_Cut]:
        picture = self._picture(part, context)
        if self._is_followed:
            context.notes.crops[context.name] = self._views_of(picture.source, context.seed)
        plans = self._crop_plans(picture, context, part.limits)
        if part.keep_as is None:
            return [_Cut(picture, plan) for plan in plans]
        # The cache holds a whole image if its crop may change, and otherwise the crop.
        if not (self._geometry.crops_at_random or self._follows):
            pixels = self._resizer.render(picture.pixels, plans[0]._replace(flip=False))
            picture = Picture(pixels, picture.source, is_cropped=True)
            plans = [CropPlan.whole(*plan.size, flip=plan.flip) for plan in plans]
        picture = picture.for_sharing()
        context.kept[part.keep_as] = Decoded(picture, picture.pixels.nbytes)
        return [_Cut(picture, plan) for plan in plans]

    def _picture(self, part: Part, context: Context) -> Picture:
        """Decode a planned part, and leave the image for any other field that reads the part."""
        if isinstance(content := part.content, Picture):
            return content
        if isinstance(content, DecoderChain):
            if (pixels := png.decode_natively(content, context.registry)) is None:
                pixels = content.result()
            picture = self._decoding.picture(pixels, part.name, content.request)
        else:
            picture = self._decoding.picture(content.copy(), part.name)
        if (shared := context.notes.pictures.get(picture_key(part))) is not None:
            shared.append(picture := picture.for_sharing())
        return picture

    def _crop_plans(self, picture: Picture, context: Context, limits: Limits) -> list[CropPlan]:
        """Return each view's plan, for what remains to be done to the image's pixels."""
        if (leader := self._follows) is not None:
            views = context.notes.crops[leader]
            return [following.plan_after(view, leader, picture) for view in views]
        (height, width), seeds = picture.pixels.shape[:2], self._view_seeds(context.seed)
        if picture.is_flipped:
            return [CropPlan.whole(height, width)]
        if picture.is_cropped:
            return [self._geometry.flip_only(height, width, seed) for seed in seeds]
        return [self._crop_plan(height, width, seed, limits) for seed in seeds]

    def _one_value(self, plan: Any, context: Context, out: NDArray | None) -> Any:
        cuts = self._load(plan, context)
        if self._views is None:
            return self._transformed(cuts[0], context.seed, out)
        outs = [None] * self._views if out is None else list(out)
        views = list(map(self._transformed, cuts, self._view_seeds(context.seed), outs))
        return stack(views) if out is None else out

    def _rendered(self, cut: _Cut) -> NDArray:
        """Return `(C, H, W)` pixels that the user may have."""
        picture = cut.picture
        pixels = self._resizer.render(picture.pixels, cut.plan)
        if pixels is picture.pixels and (picture.is_shared or self._views):
            pixels = pixels.copy()
        return pixels.transpose(2, 0, 1)

    def _for_transform(self, cut: _Cut) -> Any:
        value = self._rendered(cut)
        if not self._pil:
            return as_tensor(value)
        if value.dtype == np.int64:  # A mask, and wider than any of Pillow's modes.
            value = value.astype(np.int32)
        return to_pil(value.transpose(1, 2, 0))

    def _finish(self, value: Any, out: NDArray | None) -> Any:
        if out is not None:
            self._resizer.write(value.picture.pixels, value.plan, self._normalizer, out)
            return out
        if isinstance(value, _Cut):
            value = self._rendered(value)
        return map_leaves(self._finish_one, value)  # A transform may return several views.

    def _finish_one(self, value: Any) -> Any:
        if isinstance(value, PIL.Image.Image):
            value = from_pil(value).transpose(2, 0, 1)
        return self._normalizer(value)

    def _known_layout(self) -> Layout | None:
        size, dtype = self._geometry.size, self._normalizer.numpy_dtype
        if size is None or dtype is None:
            return None
        shape = (*size, colour.CHANNELS[self._decoding.mode])
        if self._views is None:
            return Layout(shape, dtype, axes=(2, 0, 1))
        return Layout((self._views, *shape), dtype, axes=(0, 3, 1, 2))

    def _column(self, values: Sequence[Any]) -> Any:
        size = self._geometry.size
        if size and all(value is None for value in values):
            views = [self._views] if self._views else []
            shape = (len(values), *views, colour.CHANNELS[self._decoding.mode], *size)
            return torch.zeros(shape, dtype=self._normalizer.dtype)
        return stack(values) if size or self._transform else as_list(values)


def _images_among(fields: Mapping[str, BaseField]) -> dict[str, Image]:
    return {name: field for name, field in fields.items() if isinstance(field, Image)}
