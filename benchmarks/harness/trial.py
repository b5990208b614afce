"""One contestant, measured once, in the calling process.

A trial has three parts, which follow each other without a pause. A loader that reads ahead across
epochs therefore enters the timed part with the same lead as it leaves it with.

1. **First batch.** Timed from before the data set is built, with the imports already done.
2. **Warm-up.** The rest of that epoch. Its output is checked and memory is sampled; neither
   happens under a clock.
3. **Timed epochs.** Whole ones, so that workers' bursts and the turn of the epoch are included.
   Memory is sampled once more when the clock has stopped, to catch growth.
"""

import pkgutil
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import closing
from dataclasses import dataclass
from itertools import chain, islice
from typing import Any

from benchmarks.harness.contestant import Contestant, Workload, expect
from benchmarks.harness.usage import PeakMemory, cpu_seconds, memory_bytes


@dataclass(frozen=True)
class Measurement:
    """What a trial found. CPU time and memory cover the whole process tree."""

    samples_per_second: float
    cpu_us_per_sample: float
    peak_memory_mb: float
    first_batch_ms: float


@dataclass(frozen=True)
class Absence:
    """Why a trial found nothing: the contestant is not installed, or it `failed`."""

    reason: str
    failed: bool


@dataclass(frozen=True)
class Length:
    """The timed part ends with the first epoch by which both of these are reached."""

    epochs: int = 1
    seconds: float = 0.0


@dataclass(frozen=True)
class Trial:
    """A contestant, its job, and how long to time it."""

    contestant: Contestant
    workload: Workload
    length: Length

    def run(self) -> Measurement | Absence:
        """Measure the contestant. Only a peer may be missing; every other error propagates."""
        try:
            load = pkgutil.resolve_name(self.contestant.entry)
        except ImportError as error:
            is_ours = (error.name or "").startswith(("mmload", "benchmarks"))
            if is_ours or not self.contestant.optional:
                raise
            return Absence(f"not installed ({error})", failed=False)
        return self._measure(load)

    def _measure(self, load: Callable[..., Any]) -> Measurement:
        started = time.perf_counter()
        with closing(load(self.workload, **self.contestant.options)) as epochs:
            batches = iter(next(epochs))
            first = iter(list(islice(batches, 1)))
            first_batch = time.perf_counter() - started

            with PeakMemory() as peak:
                self.workload.check(chain(first, batches), self.contestant.output)

            samples, seconds, cpu = self._time(epochs)
            memory = max(peak.bytes, memory_bytes())

        return Measurement(
            samples_per_second=samples / seconds,
            cpu_us_per_sample=cpu / samples * 1e6,
            peak_memory_mb=memory / 1e6,
            first_batch_ms=first_batch * 1e3,
        )

    def _time(self, epochs: Iterator[Iterable[Any]]) -> tuple[int, float, float]:
        """Return the samples, seconds and CPU seconds of the timed part."""
        done, seconds = 0, 0.0
        cpu_before = cpu_seconds()
        started = time.perf_counter()
        while done < self.length.epochs or seconds < self.length.seconds:
            delivered = sum(map(self.workload.count, next(epochs)))
            expect("samples in an epoch", delivered, self.workload.samples)
            done, seconds = done + 1, time.perf_counter() - started
        return done * self.workload.samples, seconds, cpu_seconds() - cpu_before
