"""Every image format, through Pillow. An animation gives its first frame."""

import io
import re

import numpy as np
from PIL import (
    AvifImagePlugin,
    BmpImagePlugin,
    GifImagePlugin,
    ImageFile,
    JpegImagePlugin,
    PngImagePlugin,
    PpmImagePlugin,
    TiffImagePlugin,
    WebPImagePlugin,
)

import mmload
from mmload_plugins.image.exif import Pixels, orientation_in, upright

# Not `Image.open`: it would start Ghostscript for EPS, and put its own limit before `max_pixels`.
_READERS: dict[bytes, type[ImageFile.ImageFile]] = {
    rb"\xff\xd8\xff": JpegImagePlugin.JpegImageFile,
    rb"\x89PNG": PngImagePlugin.PngImageFile,
    rb"RIFF....WEBP": WebPImagePlugin.WebPImageFile,
    rb"GIF8": GifImagePlugin.GifImageFile,
    rb"BM": BmpImagePlugin.BmpImageFile,
    rb"II[*+]\0|MM\0[*+]": TiffImagePlugin.TiffImageFile,
    rb"....ftyp(avif|avis|mif1|msf1)": AvifImagePlugin.AvifImageFile,
    rb"P[1-6]\s": PpmImagePlugin.PpmImageFile,
}
_END_OF_JPEG = b"\xff\xd9"


def probe(data: bytes) -> mmload.MediaInfo | None:
    for magic, reader in _READERS.items():
        if re.match(magic, data, re.DOTALL):
            image = reader(_WholeFile(data))
            return mmload.MediaInfo(height=image.height, width=image.width, state=image)
    return None


def decode(data: bytes, request: mmload.Request) -> Pixels:
    image: ImageFile.ImageFile = request.info.state
    if image.format == "PNG":
        PngImagePlugin.PngImageFile(io.BytesIO(data)).verify()  # Loading skips the checksums.
    assert isinstance(image.fp, _WholeFile)
    image.fp.expects_more = image.format != "PNG"
    image.load()
    if image.format == "JPEG":
        _check_jpeg_is_whole(data, image)
    pixels = _stored_values(image) if request.mode == "P" else _colours(image)
    pixels = pixels.reshape(image.height, image.width, -1)
    # TIFF has no such entry: Pillow turns it upright while loading.
    exif = image.info.get("exif") if request.exif else None
    return upright(pixels, orientation_in(exif)) if exif else pixels


def _stored_values(image: ImageFile.ImageFile) -> Pixels:
    values = np.asarray(image)
    return values.astype(np.uint8) if image.mode == "1" else values


def _colours(image: ImageFile.ImageFile) -> Pixels:
    """Return `uint8` grey, grey and alpha, RGB or RGBA."""
    if image.mode == "F" or (image.mode == "I" and image.format != "PPM"):
        raise ValueError(
            "its 32-bit or signed samples have no fixed range to scale from. "
            "Image(mode='P', dtype=...) gives the stored values"
        )
    if image.mode.startswith("I"):  # 16 bits, which `convert` would clip.
        values = np.asarray(image)
        grey: Pixels = (values >> 8).astype(np.uint8)
        if "transparency" not in image.info:
            return grey
        return np.dstack([grey, np.uint8(255) * (values != image.info["transparency"])])
    mode = "L" if image.mode in ("1", "L", "LA") else "RGB"
    mode += "A" if image.has_transparency_data else ""
    return np.asarray(image if image.mode == mode else image.convert(mode))


def _check_jpeg_is_whole(data: bytes, image: ImageFile.ImageFile) -> None:
    """Catch a cut file that was given an end marker, which Pillow completes with grey.

    With other bytes put before that marker, only a cut file decodes to other pixels.
    """
    end = data.rfind(_END_OF_JPEG)
    if end > data.rfind(b"\xff\xda"):  # Otherwise the marker is a thumbnail's.
        padded = data[:end] + b"\x5a" * 64 + data[end:]
        if JpegImagePlugin.JpegImageFile(io.BytesIO(padded)).tobytes() != image.tobytes():
            raise ValueError("it is cut short")


class _WholeFile(io.BytesIO):
    """Refuses to run dry while pixels load, where any library may have told Pillow to carry on."""

    expects_more = False

    def read(self, size: int | None = -1, /) -> bytes:
        data = super().read(size)
        if not data and size and self.expects_more and ImageFile.LOAD_TRUNCATED_IMAGES:
            raise ValueError("it is cut short")
        return data
