"""This rank's share of the machine's cores and memory."""

import contextlib
import math
import os
from pathlib import Path

_CGROUP = Path("/sys/fs/cgroup")
# Each entry lists the files that together hold a limit: cgroup v2, then v1.
_QUOTA_FILES = (("cpu.max",), ("cpu/cpu.cfs_quota_us", "cpu/cpu.cfs_period_us"))
_MEMORY_FILES = (("memory.max",), ("memory/memory.limit_in_bytes",))


def usable_cores() -> int:
    """Return this rank's share of the cores that CPU affinity and the cgroup quota allow."""
    machine = os.cpu_count() or 1
    allowed = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else machine
    if quota := _limit(_QUOTA_FILES):
        allowed = min(allowed, math.ceil(quota[0] / quota[1]))
    return max(1, allowed // _local_ranks())


def memory() -> tuple[int, int]:
    """Return the bytes that this process holds, and how many more are its to take."""
    import psutil

    used, spare = psutil.Process().memory_info().rss, psutil.virtual_memory().available
    spare //= _local_ranks()
    if limit := _limit(_MEMORY_FILES):
        spare = min(spare, limit[0] // _local_ranks() - used)
    return used, spare


def _local_ranks() -> int:
    return max(1, int(os.environ.get("LOCAL_WORLD_SIZE") or 1))


def _limit(choices: tuple[tuple[str, ...], ...]) -> list[int] | None:
    for names in choices:
        with contextlib.suppress(OSError, ValueError):  # No such cgroup, or its limit is "max".
            numbers = [int(word) for name in names for word in (_CGROUP / name).read_text().split()]
            if numbers and numbers[0] > 0:
                return numbers
    return None
