"""A pool that reuses the memory of batches that the user has dropped."""

import contextlib
import math
import mmap
import weakref
from typing import Any

import numpy as np
import numpy.typing as npt

Memory = npt.NDArray[np.uint8]

_SMALL = 2**18  # Below this, malloc reuses memory by itself.
_MOST_IDLE = 12


class Buffers:
    """A pool of uninitialised arrays. Fresh memory would cost a page fault for every 4 kB.

    An array's memory comes back only when the array and every view or tensor made from it are gone,
    so no batch is ever overwritten. Any thread may ask, and memory returns on any thread.
    """

    def __init__(self) -> None:
        self._idle: dict[int, Memory] = {}

    def empty(
        self, shape: tuple[int, ...], dtype: np.dtype[Any], *, least: int = _SMALL
    ) -> npt.NDArray[Any]:
        """Return an array. One of under `least` bytes is ordinary memory."""
        size = math.prod(shape) * dtype.itemsize
        if size < least:
            return np.empty(shape, dtype)
        memory = self._reused(size)
        if memory is None:
            memory = self._allocate(size)
        # Through a memoryview, so that NumPy makes `array`, not `memory`, the base of its views.
        array = np.frombuffer(memory.data, dtype, math.prod(shape))
        weakref.finalize(array, self._keep, memory).atexit = False  # It may be in use even then.
        return array.reshape(shape)

    def clear(self) -> None:
        self._idle.clear()

    def _allocate(self, size: int) -> Memory:
        """Map new pages. In malloc's heaps, one for each thread, batches would leave holes."""
        pages = mmap.mmap(-1, size, access=mmap.ACCESS_COPY)
        with contextlib.suppress(AttributeError, OSError):  # Only Linux may have huge pages.
            pages.madvise(mmap.MADV_HUGEPAGE)
        return np.frombuffer(pages, np.uint8)

    def _keep(self, memory: Memory) -> None:
        self._idle[id(memory)] = memory
        for oldest in list(self._idle)[:-_MOST_IDLE]:
            self._idle.pop(oldest, None)

    def _reused(self, size: int) -> Memory | None:
        for memory in reversed(self._idle.copy().values()):
            # The `pop` decides between threads that want the same.
            if size <= len(memory) <= 2 * size and self._idle.pop(id(memory), None) is not None:
                return memory
        return None
