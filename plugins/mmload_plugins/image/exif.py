"""The EXIF orientation: reading it, and undoing it."""

import struct

import numpy as np
import numpy.typing as npt

Pixels = npt.NDArray[np.generic]

ORIENTATION_TAG = 0x0112
EXIF_PREFIX = b"Exif\0\0"


def orientation_in(exif: bytes) -> int:
    """Return the orientation, 1 to 8. Unreadable metadata is no reason to refuse a picture."""
    tiff = exif.removeprefix(EXIF_PREFIX).removeprefix(EXIF_PREFIX)  # Some writers double it.
    order = "<" if tiff.startswith(b"II") else ">"
    try:
        (directory,) = struct.unpack_from(order + "I", tiff, 4)
        (entries,) = struct.unpack_from(order + "H", tiff, directory)
        for entry in range(directory + 2, directory + 2 + 12 * entries, 12):
            tag, kind = struct.unpack_from(order + "HH", tiff, entry)
            if tag == ORIENTATION_TAG:
                (value,) = struct.unpack_from(order + ("H" if kind == 3 else "I"), tiff, entry + 8)
                return int(value) if 1 <= value <= 8 else 1
    except struct.error:
        pass
    return 1


def upright(pixels: Pixels, orientation: int) -> Pixels:
    """Return an upright view of `(H, W, C)` pixels."""
    if orientation >= 5:
        pixels = pixels.swapaxes(0, 1)
    if orientation in (2, 3, 6, 7):
        pixels = pixels[:, ::-1]
    if orientation in (3, 4, 7, 8):
        pixels = pixels[::-1]
    return pixels
