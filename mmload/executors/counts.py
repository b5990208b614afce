"""How many threads and helper processes a loader gets."""

from typing import NamedTuple

from mmload import options
from mmload.loader.device_stage import DeviceStage
from mmload.pipeline.machine import has_gil, usable_cores
from mmload.pipeline.tuner import Tuner
from mmload.processes.pool import can_start_helpers

_MOST_THREADS_HERE = 12  # Past this, they lose more to the GIL than they gain.
_FEWEST_CORES = 5  # On fewer, one GIL feeds them all.
_THREADS_FOR_A_GIL = 3  # What one GIL feeds with little waiting, if the work is nearly all native.
_READS_AT_ONCE = 4  # Chunks. More than one keeps a cold or networked disk busy.


class Threads:
    """How many chunks one process reads and decodes at once. It lasts from loop to loop.

    Attributes:
        reading, decoding: The numbers to start from.
    """

    def __init__(self, count: int, *, is_tuned: bool, cores: int | None = None) -> None:
        self.decoding = count
        self.reading = min(count + 1, _READS_AT_ONCE)
        self.decode_tuner = Tuner(count, cores=cores) if is_tuned else None
        self.read_tuner = Tuner(self.reading, cores=cores) if is_tuned else None

    @property
    def decoding_now(self) -> int:
        return self.decode_tuner.concurrency if self.decode_tuner else self.decoding


class WorkerCounts(NamedTuple):
    """The threads in the loader's process, or else the helpers and the threads in each.

    Attributes:
        is_tuned: Whether the numbers of threads are only a start.
        is_optional: Whether the loader chose the helpers itself, and can do without them.
    """

    threads: int
    is_tuned: bool
    helpers: int = 0
    threads_each: int = 0
    is_optional: bool = True


def staffing(
    threads: object, processes: object, finishing: DeviceStage, *, caches: bool
) -> WorkerCounts:
    """Work out the options. `caches` says whether there is a memory cache."""
    cores, decodes_on_gpu = usable_cores(), finishing.decodes
    runs_python = finishing.recipe.runs_python
    light = min(cores, 2) if decodes_on_gpu and not runs_python else cores
    total = options.integer_or_auto("threads", threads, auto=light, least=0)
    here = min(total, _MOST_THREADS_HERE) if threads == "auto" and has_gil() else total
    helpers = options.integer_or_auto("processes", processes, auto=0, least=0)
    if helpers and not total:
        raise ValueError("threads=0 works in the caller, so it cannot go with processes=.")
    if helpers and not can_start_helpers():
        raise ValueError("Helper processes need Linux. Pass processes=0.")
    # With a memory cache, every hit would have to travel to a helper.
    if processes == "auto" and has_gil() and can_start_helpers() and not caches:
        each = 1 if runs_python or decodes_on_gpu else _THREADS_FOR_A_GIL
        if min(total, cores) >= 2 * each and cores >= _FEWEST_CORES:
            helpers = -(-min(total, cores) // each)
    if not helpers:
        return WorkerCounts(here, threads == "auto")
    each = max(1, round(total / helpers))
    return WorkerCounts(here, threads == "auto", helpers, each, processes == "auto")
