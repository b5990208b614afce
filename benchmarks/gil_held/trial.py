"""One contestant's warm epochs, and the CPU time that they take outside the native core.

The core releases the GIL, and all other CPU time counts as held, even that of system calls. The
core holds the GIL while it converts its arguments. That 0.2 µs for a file is not counted.

A profiler that samples the GIL's holder would measure wall time. With every core busy, most of that
is the holder's wait for a core, which says nothing about what one process could load on more cores.
"""

import gc
import time
from collections.abc import Callable
from contextlib import closing
from dataclasses import dataclass
from typing import Any

from benchmarks.harness.trial import Trial
from mmload import native


@dataclass(frozen=True)
class Held:
    """What a trial found."""

    samples_per_second: float
    us_per_sample: float


@dataclass(frozen=True)
class HeldTrial(Trial):
    """A warm-up epoch, and then whole timed epochs."""

    def _measure(self, load: Callable[..., Any]) -> Held:
        in_core: list[float] = []
        for name in ("decode_jpegs", "read_files"):
            setattr(native.core, name, _timed(getattr(native.core, name), in_core))
        with closing(load(self.workload, **self.contestant.options)) as epochs:
            for _ in next(epochs):
                pass
            gc.collect()  # The imports leave one full collection due, whatever the loader does.
            in_core.clear()
            started = time.process_time()
            samples, seconds, _ = self._time(epochs)
            held = time.process_time() - started - sum(in_core)
        return Held(samples / seconds, held / samples * 1e6)


def _timed(function: Callable[..., Any], seconds: list[float]) -> Callable[..., Any]:
    """Return a wrapper that adds the CPU time of each call to `seconds`."""

    def call(*arguments: Any) -> Any:
        started = time.thread_time()
        result = function(*arguments)
        seconds.append(time.thread_time() - started)
        return result

    return call
