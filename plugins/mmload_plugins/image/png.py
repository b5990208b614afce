"""The fast path for plain PNGs. On a thumbnail, Pillow's reader takes longer than the pixels do."""

import struct
import zlib

import numpy as np
from PIL import Image

import mmload
from mmload_plugins.image.exif import Pixels

_CHUNK = struct.Struct(">I4s")
_HEADER = struct.Struct(">8x8sII5s")  # The first chunk's start, the size, and the kind of pixels.
# Eight bits to a channel, and no interlacing.
_MODES = {b"\x08\x00\0\0\0": "L", b"\x08\x02\0\0\0": "RGB", b"\x08\x06\0\0\0": "RGBA"}
_IGNORED = frozenset(b"IHDR gAMA cHRM sRGB iCCP sBIT bKGD pHYs tIME tEXt".split())


def probe(data: bytes) -> mmload.MediaInfo | None:
    """Check every chunk. A file that is damaged, or out of the ordinary, is passed on."""
    if len(data) < _HEADER.size:
        return None
    start, width, height, kind = _HEADER.unpack_from(data)
    if start != b"\0\0\0\x0dIHDR" or kind not in _MODES or not (width and height):
        return None
    view, position = memoryview(data), 8
    pieces: list[memoryview] = []
    while position + 12 <= len(data):
        length, name = _CHUNK.unpack_from(data, position)
        body, end = position + 8, position + 8 + length
        if zlib.crc32(view[body - 4 : end]).to_bytes(4) != data[end : end + 4]:
            return None
        if name == b"IEND":
            return mmload.MediaInfo(height=height, width=width, state=(_MODES[kind], pieces))
        if name == b"IDAT":
            pieces.append(view[body:end])
        elif name not in _IGNORED or data.startswith(b"exif\0", body):
            return None
        position = end + 4
    return None


def decode(data: bytes, request: mmload.Request) -> Pixels:
    info = request.info
    mode, pieces = info.state
    image = Image.frombytes(mode, (info.width, info.height), b"".join(pieces), "zip", mode)
    return np.frombuffer(bytearray(image.tobytes()), np.uint8).reshape(info.height, info.width, -1)
