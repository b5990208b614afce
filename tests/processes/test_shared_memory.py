"""The memory that helpers fill."""

import collections
import errno
import os

import numpy as np
import psutil
import pytest

import mmload
from mmload.processes.shared_memory import SharedAllocator, SharedMapper


def test_running_out_of_it_is_a_clear_error_that_leaves_no_file(monkeypatch):
    def refuse(*_):
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    monkeypatch.setattr(os, "posix_fallocate", refuse)
    files = psutil.Process().num_fds()
    with pytest.raises(mmload.Error, match=r"1,000,000 bytes of shared memory.*batch_size"):
        SharedAllocator().empty((10**6,), np.dtype(np.uint8))
    assert psutil.Process().num_fds() <= files


def test_lists_of_any_sizes_soon_need_no_new_pinning():
    def pin(address, size):
        pinned.append(size)
        return lambda: None

    pinned, rng, in_flight = [], np.random.default_rng(0), collections.deque(maxlen=3)
    allocator, mapper = SharedAllocator(), SharedMapper(pin)
    for step in range(30):
        if step == 15:
            assert pinned
            pinned.clear()
        for use in mapper.released():
            allocator.release(use)
        sizes = rng.integers(150, 300, (22, 2))
        images = [np.full((*size, 3), step, np.uint8).transpose(2, 0, 1) for size in sizes]
        in_flight.append((images, mapper.unpack(*allocator.pack(images))))
        assert all(map(np.array_equal, *in_flight[0]))
    assert not pinned


def test_a_kept_column_does_not_hold_the_others():
    allocator, mapper = SharedAllocator(), SharedMapper(None)
    images = [np.ones((3, 200, 200), np.float32)] * 4
    batch = mapper.unpack(*allocator.pack({"images": images, "target": np.ones(2**16)}))
    del batch["images"]
    assert (len(mapper.released()), batch["target"].sum()) == (1, 2**16)
