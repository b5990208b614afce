"""Decodes plain PNGs with zlib and the native core, in about half of Pillow's time."""

import zlib

import numpy as np

from mmload import native
from mmload.fields.decoders import DecoderChain
from mmload.fields.tensors import NDArray
from mmload.plugin.registry import Registry

_WIDEST = 65535  # The core takes the memory of six rows, which matters if there are few.


def decode_natively(chain: DecoderChain, registry: Registry) -> NDArray | None:
    """Return the pixels of a file that the built-in `fast-png` decoder has accepted.

    Return `None` for any other file, and if the data is at all unusual. The chain then decodes the
    file, and words any error.
    """
    decoder, info = chain.decoder, chain.request.info
    if native.absence or decoder.name != "fast-png" or not registry.is_built_in(decoder):
        return None
    if info.width > _WIDEST:
        return None
    pixels = np.empty((info.height, info.width, info.channels), np.uint8)
    size = pixels.size + info.height  # Each row starts with its filter's number.
    inflater = zlib.decompressobj()
    try:
        rows = inflater.decompress(b"".join(info.state), size + 1)
    except zlib.error:
        return None
    is_whole = inflater.eof and len(rows) == size
    return pixels if is_whole and native.core.unfilter_png(rows, pixels) else None
