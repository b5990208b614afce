"""Shared memory, through which a helper's arrays reach the parent without a copy.

The memory comes in slabs. A slab is an anonymous file, so it takes nothing from `/dev/shm`, and is
freed with the last process that maps it. A slab is reused only after the parent has dropped every
array in it.
"""

import collections
import contextlib
import ctypes
import io
import itertools
import mmap
import os
import pickle
import weakref
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
import torch

from mmload.device.buffers import Buffers, Memory
from mmload.errors import Error
from mmload.processes.channel import MOST_FILES
from mmload.processes.classes import ToParent

_CLOSE_ON_EXEC = 1
_SMALL = 2**16  # Smaller arrays travel in the message.

# Makes the memory at an address quick to copy to a GPU, and returns how to undo that.
Pinner = Callable[[int, int], Callable[[], None]]

_libc = ctypes.CDLL(None, use_errno=True)
_libc.mmap.restype = ctypes.c_void_p
_libc.mmap.argtypes = [ctypes.c_void_p, ctypes.c_size_t, *[ctypes.c_int] * 3, ctypes.c_long]
_libc.munmap.argtypes = [ctypes.c_void_p, ctypes.c_size_t]


def _anonymous_file() -> int:
    """Create a file in memory, through libc: conda's Python lacks `os.memfd_create`."""
    file: int = _libc.memfd_create(b"mmload", _CLOSE_ON_EXEC)
    if file < 0:
        raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()))
    return file


def _mapped(file: int, size: int, pinner: Pinner | None = None) -> Memory:
    """Map a file. Python's `mmap` would keep it open, and so limit the batches a user may keep."""
    address = _libc.mmap(None, size, mmap.PROT_READ | mmap.PROT_WRITE, mmap.MAP_SHARED, file, 0)
    if address == ctypes.c_void_p(-1).value:
        raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()))
    unpin = pinner(address, size) if pinner else None

    def unmap() -> None:
        if unpin:
            unpin()
        _libc.munmap(address, size)

    pages = (ctypes.c_uint8 * size).from_address(address)
    weakref.finalize(pages, unmap).atexit = False
    return np.frombuffer(memoryview(pages), np.uint8)


class SharedMessage(NamedTuple):
    """A pickled value, with the slabs that its arrays lie in.

    Attributes:
        message_id: When the parent has dropped this message's arrays in a slab, it sends back
            `(message_id, slab)`.
        new: The number and size of each slab whose file comes with this message.
        gone: Slabs that the helper has freed.
    """

    pickled: bytes
    message_id: int
    new: list[tuple[int, int]]
    gone: list[int]


class SharedAllocator(Buffers):
    """A helper's allocator of arrays in shared memory, which also packs its messages.

    Only one thread at a time may call `pack`.
    """

    def __init__(self) -> None:
        super().__init__()
        self._numbers = itertools.count()
        self._slabs: dict[int, tuple[int, int]] = {}  # From a number to an address and a size.
        self._unsent: dict[int, int] = {}  # From a number to a file.
        self._gone: collections.deque[int] = collections.deque()
        self._in_use: dict[tuple[int, int], list[Any]] = {}  # By `(message_id, slab)`.

    def _allocate(self, size: int) -> Memory:
        number, file = next(self._numbers), _anonymous_file()
        try:
            os.posix_fallocate(file, 0, size)  # Fails now, where a page fault would be a bus error.
            memory = _mapped(file, size)
        except OSError as error:
            os.close(file)
            raise Error(
                f"A helper could not get {size:,} bytes of shared memory ({error.strerror}). Give "
                "the job more memory, or pass a smaller batch_size, fewer processes or processes=0."
            ) from error
        weakref.finalize(memory, self._forget, number)
        self._unsent[number], self._slabs[number] = file, (memory.ctypes.data, size)
        return memory

    def _forget(self, number: int) -> None:
        self._slabs.pop(number, None)
        if (file := self._unsent.pop(number, None)) is None:
            self._gone.append(number)
        else:
            os.close(file)

    def pack(self, value: Any) -> tuple[SharedMessage, list[int]]:
        """Return a value's message, and files that the caller must send with it and then close."""
        message_id, message = next(self._numbers), io.BytesIO()
        pickler = _Pickler(message, self._place)
        pickler.dump(value)
        for slab, arrays in pickler.placed.items():
            self._in_use[message_id, slab] = arrays
        new = [slab for slab in pickler.placed if slab in self._unsent]
        gone = [self._gone.popleft() for _ in range(len(self._gone))]
        shared = SharedMessage(
            message.getvalue(), message_id, [(n, self._slabs[n][1]) for n in new], gone
        )
        return shared, [self._unsent.pop(slab) for slab in new]

    def release(self, use: tuple[int, int]) -> None:
        """Drop the arrays of a `(message_id, slab)`, which the parent no longer uses."""
        self._in_use.pop(use, None)

    def _place(self, array: Any, may_copy: bool) -> tuple[int, int, Any] | None:
        """Return the slab that holds an array, the offset in it, and the array or its copy."""
        for slab, (address, size) in self._slabs.copy().items():
            if 0 <= (offset := array.ctypes.data - address) < size:
                return slab, offset, array
        if not may_copy:
            return None
        axes = np.argsort(np.negative(np.abs(array.strides)), kind="stable")  # As it lies now.
        copy = self.empty(tuple(array.shape[axis] for axis in axes), array.dtype, least=0)
        copy = copy.transpose(np.argsort(axes))
        copy[...] = array
        return self._place(copy, False)


class _Pickler(ToParent):
    """A pickler that replaces large arrays and tensors by their places in slabs."""

    def __init__(self, file: io.BytesIO, place: Callable[[Any, bool], Any]) -> None:
        super().__init__(file, pickle.HIGHEST_PROTOCOL)
        self.placed: dict[int, list[Any]] = {}
        self._place = place

    def persistent_id(self, value: Any) -> Any:
        if (
            type(value) is not np.ndarray
            or value.nbytes < _SMALL
            or value.dtype.kind not in "biufc"
        ):
            return None
        if (found := self._place(value, len(self.placed) < MOST_FILES // 2)) is None:
            return None
        slab, offset, array = found
        self.placed.setdefault(slab, []).append(array)
        return slab, offset, array.shape, array.strides, array.dtype.str

    def reducer_override(self, value: Any) -> Any:
        is_plain = type(value) is torch.Tensor and value.layout == torch.strided
        if not is_plain or not value.is_cpu or value.requires_grad or value.is_quantized:
            return super().reducer_override(value)
        if value.is_floating_point() and value.itemsize <= 2:  # NumPy lacks most of these.
            bits = value.view(torch.int16 if value.itemsize == 2 else torch.int8)
            return _viewed_as, (bits, value.dtype)
        return torch.from_numpy, (value.numpy(force=True),)


def _viewed_as(bits: torch.Tensor, dtype: torch.dtype) -> torch.Tensor:
    return bits.view(dtype)


class SharedMapper:
    """The parent's mappings of one helper's slabs, from which it unpacks that helper's messages.

    One thread calls `unpack`. The arrays may be dropped on any thread.
    """

    def __init__(self, pinner: Pinner | None) -> None:
        self._released: collections.deque[tuple[int, int]] = collections.deque()
        self._pinner = pinner
        self._slabs: dict[int, Memory] = {}

    def unpack(self, shared: SharedMessage, files: list[int]) -> Any:
        try:
            for (slab, size), file in zip(shared.new, files, strict=True):
                self._slabs[slab] = _mapped(file, size, self._pinner)
        finally:
            for file in files:
                os.close(file)
        for slab in shared.gone:
            self._slabs.pop(slab, None)
        views: dict[int, Memory] = {}

        def array_at(place: Any) -> Any:
            slab, offset, shape, strides, dtype = place
            if slab not in views:
                views[slab] = np.frombuffer(self._slabs[slab].data, np.uint8)
                weakref.finalize(views[slab], self._released.append, (shared.message_id, slab))
            return np.ndarray(shape, dtype, views[slab], offset, strides)

        return _Unpickler(shared.pickled, array_at).load()

    def released(self) -> list[tuple[int, int]]:
        """Return each `(message_id, slab)` whose arrays have all been dropped.

        Any thread may call this, and each pair goes to only one caller.
        """
        uses = []
        with contextlib.suppress(IndexError):
            while self._released:
                uses.append(self._released.popleft())
        return uses

    def clear(self) -> None:
        self._slabs.clear()


class _Unpickler(pickle.Unpickler):
    """An unpickler that turns places in slabs back into arrays."""

    def __init__(self, pickled: bytes, array_at: Callable[[Any], Any]) -> None:
        super().__init__(io.BytesIO(pickled))
        self._array_at = array_at

    def persistent_load(self, place: Any) -> Any:
        return self._array_at(place)
