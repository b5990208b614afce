"""`check_decoder` is a fixture that comes with mmload."""

import struct

import numpy as np
from mmload_example import farbfeld, points


def farbfeld_file(height, width):
    pixels = np.random.default_rng(0).integers(2**16, size=(height, width, 4))
    return b"farbfeld" + struct.pack(">II", width, height) + pixels.astype(">u2").tobytes()


def test_farbfeld_keeps_the_rules(check_decoder):
    check_decoder(farbfeld.FARBFELD, [farbfeld_file(6, 8), farbfeld_file(1, 3)])


def test_xyz_keeps_the_rules(check_decoder):
    check_decoder(points.XYZ, [b"0 0 1 0.5\n2 3 4 0.25\n", b"1 2 3 4\n"], options={"columns": 4})
