"""The display matrix: reading it, and applying it."""

import struct
from typing import NamedTuple

import av
import numpy as np
import numpy.typing as npt
from av.sidedata.sidedata import SideDataContainer

Pixels = npt.NDArray[np.generic]


class Orientation(NamedTuple):
    """The turn that makes pixels upright: swap the axes or not, then step along each by 1 or -1."""

    swaps: bool = False
    down: int = 1
    across: int = 1

    def upright(self, pixels: Pixels) -> Pixels:
        """Return an upright view of `(H, W, C)` pixels."""
        return (pixels.swapaxes(0, 1) if self.swaps else pixels)[:: self.down, :: self.across]


def orientation_of(frame: av.VideoFrame) -> Orientation:
    """Return the nearest quarter turn, with any mirroring."""
    # Not `frame.side_data`, which ties the frame into a cycle that only the collector frees.
    matrix = SideDataContainer(frame).get("DISPLAYMATRIX")  # type: ignore[call-arg]
    if matrix is None:
        return Orientation()
    a, b, _, c, d = struct.unpack_from("5i", bytes(matrix))  # x, y go to ax + cy, bx + dy.
    swaps = abs(b) > abs(a)
    down, across = (b, c) if swaps else (d, a)
    return Orientation(swaps, -1 if down < 0 else 1, -1 if across < 0 else 1)
