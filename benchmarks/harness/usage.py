"""CPU time and memory of this process together with all of its descendants."""

import threading
from collections.abc import Callable
from contextlib import suppress
from typing import Self

import psutil

SAMPLING_INTERVAL = 0.05


def cpu_seconds() -> float:
    """Return the user and system time of the tree so far, with descendants that have ended."""

    def spent(process: psutil.Process) -> float:
        times = process.cpu_times()
        return float(times.user + times.system + times.children_user + times.children_system)

    return _sum_over_tree(spent)


def memory_bytes() -> float:
    """Return the tree's proportional set size (PSS).

    PSS divides a page among the processes that map it, so forked workers and shared memory count
    once. An unrelated process that maps the same libraries takes a share, and lowers the figure.
    """
    return _sum_over_tree(lambda process: process.memory_full_info().pss)


class PeakMemory:
    """Samples `memory_bytes` on a thread for the length of a `with` block.

    A sample walks page tables and costs milliseconds, so time nothing inside the block. Only the
    thread writes `bytes`; read it after the block.
    """

    def __init__(self) -> None:
        self.bytes = 0.0
        self._done = threading.Event()
        self._thread = threading.Thread(target=self._watch, name="peak-memory")

    def __enter__(self) -> Self:
        self._thread.start()
        return self

    def __exit__(self, *exception: object) -> None:
        self._done.set()
        self._thread.join()

    def _watch(self) -> None:
        while True:
            self.bytes = max(self.bytes, memory_bytes())
            if self._done.wait(SAMPLING_INTERVAL):
                return


def _sum_over_tree(measure: Callable[[psutil.Process], float]) -> float:
    root = psutil.Process()
    total = 0.0
    for process in [root, *root.children(recursive=True)]:
        with suppress(psutil.NoSuchProcess):
            total += measure(process)
    return total
