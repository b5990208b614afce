"""The image decoders: fast paths for JPEG and PNG, and Pillow for all that those pass on."""

import mmload
from mmload_plugins.image import jpeg, pillow, png

_JPEG = ("jpg", "jpeg", "jpe", "jfif", "mpo")
_OTHERS = ("png", "apng", "webp", "gif", "bmp", "tif", "tiff", "avif", "ppm", "pgm", "pbm")


@mmload.hookimpl
def mmload_decoders() -> list[mmload.Decoder]:
    return [
        mmload.Decoder(
            name="jpeg",
            modality="image",
            extensions=_JPEG,
            magic=b"\xff\xd8\xff",
            probe=jpeg.probe,
            decode=jpeg.decode,
        ),
        mmload.Decoder(
            name="fast-png",
            modality="image",
            extensions=("png",),
            magic=b"\x89PNG\r\n\x1a\n",
            probe=png.probe,
            decode=png.decode,
        ),
        mmload.Decoder(
            name="pillow",
            modality="image",
            extensions=_JPEG + _OTHERS,
            probe=pillow.probe,
            decode=pillow.decode,
        ),
    ]
