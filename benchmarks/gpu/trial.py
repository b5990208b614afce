"""One contestant, measured once in its steady state.

Workers of a `DataLoader` finish their batches at about the same moment, so batches are taken in
laps of one for each core, and every clock is read at the same point of a lap.

1. **First batch.** Timed from before the dataset is listed, with CUDA and the model ready.
2. **Warm-up.** Whole laps, untimed, in which queues settle and helper processes take over.
3. **Timed laps.** The device is waited for at both ends. CPU time covers the process tree.
4. **Memory** of the tree is read once, with the loader still running. Reading it sooner would
   stall the consumer, and hand the loader a full queue to start the timed part with.
"""

import faulthandler
import pkgutil
import time
from collections.abc import Callable, Iterator
from contextlib import closing
from dataclasses import dataclass
from itertools import chain, islice
from typing import Any

import psutil

from benchmarks.harness import cores
from benchmarks.harness.trial import Measurement, Trial
from benchmarks.harness.usage import cpu_seconds, memory_bytes
from benchmarks.images.workload import Batch

PATIENCE = 75.0
"""Seconds beyond its warm-up and timed part after which a trial ends, and shows where it hung."""


@dataclass(frozen=True)
class SteadyMeasurement(Measurement):
    """Adds what shows whether the state was steady.

    Attributes:
        children: The child processes when the timed part began, and when it ended.
        warm_up_laps, timed_laps: Samples a second in each lap, as the host saw them.
    """

    cores_busy: float
    children: tuple[int, int]
    warm_up_laps: list[int]
    timed_laps: list[int]
    device: str


@dataclass(frozen=True)
class SteadyTrial(Trial):
    """`consumer` names a class of `consumers`; `warm_up` counts seconds from the first batch."""

    consumer: str
    warm_up: float

    def _measure(self, load: Callable[..., Any]) -> Measurement:
        faulthandler.dump_traceback_later(PATIENCE + self.warm_up + self.length.seconds, exit=True)
        # By name, since the process that starts the trials would otherwise share torch's pages.
        consume = pkgutil.resolve_name(f"benchmarks.gpu.consumers:{self.consumer}")(self.workload)

        started = time.perf_counter()
        with closing(load(self.workload, **self.contestant.options)) as epochs:
            batches = chain.from_iterable(epochs)
            first = next(batches)
            consume.wait()
            first_batch = time.perf_counter() - started
            self.workload.check([first], self.contestant.output)

            _, warm_up_laps = self._laps(chain([first], batches), consume, self.warm_up)
            children = _children()
            consume.wait()

            started, cpu_before = time.perf_counter(), cpu_seconds()
            samples, timed_laps = self._laps(batches, consume, self.length.seconds)
            consume.wait()
            seconds, cpu = time.perf_counter() - started, cpu_seconds() - cpu_before

            memory = memory_bytes()
            self.workload.check([next(batches)], self.contestant.output)
            return SteadyMeasurement(
                samples_per_second=samples / seconds,
                cpu_us_per_sample=cpu / samples * 1e6,
                peak_memory_mb=memory / 1e6,
                first_batch_ms=first_batch * 1e3,
                cores_busy=cpu / seconds,
                children=(children, _children()),
                warm_up_laps=warm_up_laps,
                timed_laps=timed_laps,
                device=consume.device_name,
            )

    def _laps(
        self, batches: Iterator[Batch], consume: Callable[[Batch], None], seconds: float
    ) -> tuple[int, list[int]]:
        """Consume whole laps for at least `seconds`. Return the samples, and each lap's rate."""
        total = 0
        rates: list[int] = []
        started = now = time.perf_counter()
        while not rates or now - started < seconds:
            samples = 0
            for batch in islice(batches, cores()):
                consume(batch)
                samples += self.workload.count(batch)
            before, now = now, time.perf_counter()
            total += samples
            rates.append(round(samples / (now - before)))
        return total, rates


def _children() -> int:
    return len(psutil.Process().children(recursive=True))
