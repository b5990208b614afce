"""How many cores this process may keep busy."""

import contextlib
import math
import os
from pathlib import Path

_CGROUP = Path("/sys/fs/cgroup")
# Each entry lists the files that together hold "quota period": cgroup v2, then v1.
_QUOTA_FILES = (("cpu.max",), ("cpu/cpu.cfs_quota_us", "cpu/cpu.cfs_period_us"))


def usable_cores() -> int:
    """Return this rank's share of the cores that CPU affinity and the cgroup quota allow."""
    machine = os.cpu_count() or 1
    allowed = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else machine
    local_ranks = max(1, int(os.environ.get("LOCAL_WORLD_SIZE") or 1))
    return max(1, min(allowed, _quota() or machine) // local_ranks)


def _quota() -> int | None:
    for names in _QUOTA_FILES:
        with contextlib.suppress(OSError, ValueError):  # No such cgroup, or its quota is "max".
            text = " ".join((_CGROUP / name).read_text() for name in names)
            quota, period = map(int, text.split())
            if quota > 0:
                return math.ceil(quota / period)
    return None
