"""What the race ran on."""

import os
import platform
from pathlib import Path


def cores() -> int:
    """Return the number of cores that this process may use; `taskset` narrows it."""
    return len(os.sched_getaffinity(0))


def describe_machine() -> str:
    """Name the processor, the cores in use and the interpreter."""
    lines = Path("/proc/cpuinfo").read_text().splitlines()
    models = (line.partition(":")[2].strip() for line in lines if line.startswith("model name"))
    processor = next(models, platform.machine())
    return f"{cores()} cores of {processor}, Python {platform.python_version()}"
