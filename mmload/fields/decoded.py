"""What a field and the memory cache exchange.

A field that has a `_cache_name` may get a part whose content is a `Decoded`, and then does not
decode. If it gets one with a `cache_key`, it leaves a `Decoded` under that key in `Context.kept`.
"""

from typing import Any, NamedTuple

import numpy as np

from mmload.fields.tensors import NDArray


class Decoded(NamedTuple):
    """A part before any random augmentation. It can be pickled, and must never be changed."""

    value: Any
    nbytes: int


def frozen_copy(array: NDArray) -> NDArray:
    """Return a read-only copy, which keeps no larger buffer alive."""
    copy = np.array(array, order="C")
    copy.flags.writeable = False
    return copy
