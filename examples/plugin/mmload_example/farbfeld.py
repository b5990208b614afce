"""farbfeld images: the magic, the width and height, then 16-bit RGBA, all big-endian."""

import numpy as np

import mmload


def decode(data: bytes) -> np.ndarray:
    width, height = np.frombuffer(data, ">u4", count=2, offset=8)
    pixels = np.frombuffer(data, ">u2", offset=16).reshape(height, width, 4)
    return (pixels >> 8).astype(np.uint8)


FARBFELD = mmload.Decoder(
    name="farbfeld", modality="image", extensions=["ff"], magic=b"farbfeld", decode=decode
)


@mmload.hookimpl
def mmload_decoders() -> list[mmload.Decoder]:
    return [FARBFELD]
