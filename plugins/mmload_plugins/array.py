"""The decoder of NumPy's `.npy` files."""

import io
import math
from typing import Any

import numpy as np

import mmload


def decode(data: bytes) -> Any:
    file = io.BytesIO(data)
    version = np.lib.format.read_magic(file)
    formats = np.lib.format
    read_header = (
        formats.read_array_header_1_0 if version[0] == 1 else formats.read_array_header_2_0
    )
    shape, _, dtype = read_header(file)
    # Checked first, since NumPy would allocate whatever the header claims.
    if not dtype.hasobject and math.prod(shape) * dtype.itemsize > len(data) - file.tell():
        raise ValueError(f"it is cut short: the header declares {dtype} {shape}")
    return np.load(io.BytesIO(data), allow_pickle=False)


@mmload.hookimpl
def mmload_decoders() -> list[mmload.Decoder]:
    return [
        mmload.Decoder(
            name="npy", modality="array", extensions=("npy",), magic=b"\x93NUMPY", decode=decode
        )
    ]
