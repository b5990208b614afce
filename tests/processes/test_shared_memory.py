"""The memory that helpers fill."""

import errno
import os

import numpy as np
import psutil
import pytest

import mmload
from mmload.processes.shared_memory import SharedAllocator


def test_running_out_of_it_is_a_clear_error_that_leaves_no_file(monkeypatch):
    def refuse(*_):
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    monkeypatch.setattr(os, "posix_fallocate", refuse)
    files = psutil.Process().num_fds()
    with pytest.raises(mmload.Error, match=r"1,000,000 bytes of shared memory.*batch_size"):
        SharedAllocator().empty((10**6,), np.dtype(np.uint8))
    assert psutil.Process().num_fds() <= files
