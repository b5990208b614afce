"""This rank's share of the machine's cores and memory."""

import contextlib
import ctypes
import math
import os
import sys
import time
from pathlib import Path

_CGROUP = Path("/sys/fs/cgroup")
# Each entry lists the files that together hold a limit: cgroup v2, then v1.
_QUOTA_FILES = (("cpu.max",), ("cpu/cpu.cfs_quota_us", "cpu/cpu.cfs_period_us"))
_MEMORY_FILES = (("memory.max",), ("memory/memory.limit_in_bytes",))
_RELEASE_SECONDS = 3.0

_last_release = time.monotonic()


def usable_cores() -> int:
    """Return this rank's share of the cores that CPU affinity and the cgroup quota allow."""
    machine = os.cpu_count() or 1
    allowed = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else machine
    if quota := _limit(_QUOTA_FILES):
        allowed = min(allowed, math.ceil(quota[0] / quota[1]))
    return max(1, allowed // _local_ranks())


def has_gil() -> bool:
    return bool(getattr(sys, "_is_gil_enabled", lambda: True)())


def memory() -> tuple[int, int]:
    """Return the bytes that this process holds, and how many more are its to take."""
    import psutil

    used, spare = psutil.Process().memory_info().rss, psutil.virtual_memory().available
    spare //= _local_ranks()
    if limit := _limit(_MEMORY_FILES):
        spare = min(spare, limit[0] // _local_ranks() - used)
    return used, spare


def release_freed_memory() -> None:
    """Return freed pages to the system. glibc would keep them, in a heap for each thread."""
    if trim := getattr(ctypes.pythonapi, "malloc_trim", None):
        trim(ctypes.c_size_t(0))


def release_now_and_then() -> None:
    """Release freed memory, unless that was done in the last few seconds.

    This is for the end of an epoch. After each release some pages must be faulted in again, which
    would slow short epochs down.
    """
    global _last_release
    if (now := time.monotonic()) - _last_release > _RELEASE_SECONDS:
        _last_release = now
        release_freed_memory()


def _local_ranks() -> int:
    return max(1, int(os.environ.get("LOCAL_WORLD_SIZE") or 1))


def _limit(choices: tuple[tuple[str, ...], ...]) -> list[int] | None:
    for names in choices:
        with contextlib.suppress(OSError, ValueError):  # No such cgroup, or its limit is "max".
            numbers = [int(word) for name in names for word in (_CGROUP / name).read_text().split()]
            if numbers and numbers[0] > 0:
                return numbers
    return None
