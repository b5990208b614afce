"""Writes JPEGs of every kind that the native core decodes into a folder."""

import sys
from pathlib import Path

import numpy as np

from tests.native import jpegs, progressive

if __name__ == "__main__":
    (folder := Path(sys.argv[1])).mkdir(parents=True, exist_ok=True)
    rng = np.random.default_rng(0)
    for number in range(400):
        size = (rng.integers(1, 13, 2) * rng.choice([1, 3, 8, 16])).tolist()
        if number % 2:
            file = jpegs.any_photo(rng, *size, orientation=number // 2 % 9)
        elif number % 4:
            file = progressive.synthetic(rng, *np.minimum(size, 32), rng.choice([*jpegs.SAMPLINGS]))
        else:
            file = jpegs.synthetic(rng, *size, rng.choice([*jpegs.SAMPLINGS]), number % 3)
        (folder / f"{number}.jpg").write_bytes(file + rng.bytes(8))
