"""A shuffle that can be asked for any position, without being stored."""

import numpy as np
import numpy.typing as npt

from mmload.order.seeds import derive, scramble

Indices = npt.NDArray[np.int64]

_ROUNDS = 8


def permute(positions: Indices, count: int, seed: int) -> Indices:
    """Return what a seeded shuffle of `range(count)` holds at these positions.

    A Feistel network shuffles the integers below a power of four. Those that land at or past
    `count` are sent through again until they land inside, which keeps the mapping one to one.
    """
    half_bits = max(2, ((count - 1).bit_length() + 1) // 2)
    half_mask = (1 << half_bits) - 1
    keys = [derive(seed, round_) for round_ in range(_ROUNDS)]
    values = positions.astype(np.uint64)
    outside = np.arange(len(values))
    while len(outside):
        left, right = values[outside] >> half_bits, values[outside] & half_mask
        for key in keys:
            left, right = right, left ^ (scramble(right ^ key) & half_mask)
        values[outside] = (left << half_bits) | right
        outside = outside[values[outside] >= count]
    return values.astype(np.int64)
