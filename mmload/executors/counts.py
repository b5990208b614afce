"""How many threads and helper processes a loader gets."""

from typing import NamedTuple

from mmload import options
from mmload.batch.spec import BatchSpec
from mmload.pipeline.machine import has_gil, usable_cores
from mmload.processes.pool import can_start_helpers

_MOST_THREADS_HERE = 12  # Past this, loops over samples lose more to the GIL than they gain.
_FEWEST_CORES = 5  # On fewer, one GIL feeds them all.
_THREADS_FOR_A_GIL = 3  # What one GIL feeds with little waiting, if the work is nearly all native.


class WorkerCounts(NamedTuple):
    """The threads in the loader's process, or else the helpers and the threads in each.

    Attributes:
        is_tuned: Whether the numbers of threads are only a start.
        is_optional: Whether the loader chose the helpers itself, and can do without them.
        is_solo: Whether one thread takes each batch through all the stages.
    """

    threads: int
    is_tuned: bool
    helpers: int = 0
    threads_each: int = 0
    is_optional: bool = True
    is_solo: bool = False


def worker_counts(
    threads: object,
    processes: object,
    spec: BatchSpec,
    *,
    decodes_on_gpu: bool,
    has_memory_cache: bool,
    is_local: bool,
) -> WorkerCounts:
    """Work the options `threads` and `processes` out. `is_local` is for a `Dataset` on a disk."""
    cores, is_tuned = usable_cores(), threads == "auto"
    light = min(cores, 2) if decodes_on_gpu and not spec.runs_python else cores
    total = options.integer_or_auto("threads", threads, auto=light, least=0)
    here = min(total, _MOST_THREADS_HERE) if is_tuned and has_gil() else total
    helpers = options.integer_or_auto("processes", processes, auto=0, least=0)
    if helpers and not total:
        raise ValueError("threads=0 works in the caller, so it cannot go with processes=.")
    if helpers and not can_start_helpers():
        raise ValueError("Helper processes need Linux. Pass processes=0.")
    # Tiny batches are all Python, and so quick that passing them between threads costs more.
    if is_tuned and not helpers and is_local and spec.is_tiny:
        return WorkerCounts(here, is_tuned, is_solo=True)
    # With a memory cache, every hit would have to travel to a helper.
    if processes == "auto" and has_gil() and can_start_helpers() and not has_memory_cache:
        each = 1 if spec.runs_python or decodes_on_gpu else _THREADS_FOR_A_GIL
        if min(total, cores) >= 2 * each and cores >= _FEWEST_CORES:
            helpers = -(-min(total, cores) // each)
    if not helpers:
        return WorkerCounts(here, is_tuned)
    each = max(1, round(total / helpers))
    return WorkerCounts(here, is_tuned, helpers, each, processes == "auto")
