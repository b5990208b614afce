"""Reuses the memory of batches that the user has let go of."""

import collections
import math
import weakref
from typing import Any

import numpy as np
import numpy.typing as npt

_SMALL = 2**18  # Below this, malloc reuses memory by itself.
_MOST_IDLE = 4


class Buffers:
    """Hands out uninitialised arrays. Fresh memory would cost a page fault for every 4 kB.

    An array's memory comes back only when the array and every view or tensor made from it are gone,
    so no batch is ever overwritten. Any thread may ask, and memory returns on any thread.
    """

    def __init__(self) -> None:
        self._idle: dict[int, collections.deque[npt.NDArray[np.uint8]]] = {}

    def empty(self, shape: tuple[int, ...], dtype: np.dtype[Any]) -> npt.NDArray[Any]:
        size = math.prod(shape) * dtype.itemsize
        if size < _SMALL:
            return np.empty(shape, dtype)
        idle = self._idle.setdefault(size, collections.deque(maxlen=_MOST_IDLE))
        try:
            memory = idle.pop()
        except IndexError:
            memory = np.empty(size, np.uint8)
        # Through a memoryview, so that NumPy makes `lent`, not `memory`, the base of all its views.
        lent = np.frombuffer(memory.data, dtype)
        weakref.finalize(lent, idle.append, memory).atexit = False  # It may be in use even then.
        return lent.reshape(shape)

    def clear(self) -> None:
        self._idle.clear()
