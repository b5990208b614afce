"""What each stage has done, and what it is doing now."""

import asyncio
import dataclasses
import threading
import time
from collections.abc import Awaitable, Callable
from typing import Any

from mmload.pipeline.queue import Failure


@dataclasses.dataclass(frozen=True)
class StageStats:
    """One stage's work.

    Attributes:
        items: Calls finished.
        rate: Calls finished a second.
        busy: The share of its `concurrency` that was in use, from 0 to 1.
    """

    name: str
    concurrency: int
    items: int
    rate: float
    busy: float


@dataclasses.dataclass(frozen=True)
class Stats:
    """A snapshot of a pipeline's work. Printing it gives a table.

    Attributes:
        seconds: The time spent in loops.
        waited: The seconds that the consumer waited for items.
        bottleneck: The name of the busiest stage, or `None` before any work.
    """

    stages: tuple[StageStats, ...]
    seconds: float
    waited: float
    bottleneck: str | None

    def as_dict(self) -> dict[str, Any]:
        """Return the same figures as plain values, ready for JSON."""
        return dataclasses.asdict(self) | {"stages": list(map(dataclasses.asdict, self.stages))}

    def __str__(self) -> str:
        width = max([5, *(len(stage.name) for stage in self.stages)])
        lines = [f"{'stage':{width}}  concurrency       items   a second  busy"]
        lines += [
            f"{s.name:{width}}  {s.concurrency:11}  {s.items:10,}  {s.rate:9,.1f}  {s.busy:4.0%}"
            for s in self.stages
        ]
        lines.append(f"waited {self.waited:.2f} s of {self.seconds:.2f} s")
        lines.append(f"bottleneck: {self.bottleneck or 'none yet'}")
        return "\n".join(lines)


class Meter:
    """Times the calls of one stage, and turns their exceptions into `Failure`s. Thread-safe."""

    def __init__(self, name: str, concurrency: int) -> None:
        self.name = name
        self.concurrency = concurrency
        # The calls in progress: from a thread's ident, or a task, to its item and starting time.
        self.running: dict[Any, tuple[Any, float]] = {}
        self._lock = threading.RLock()
        self._items = 0
        self.busy = 0.0

    def call(self, function: Callable[[Any], Any], item: Any) -> Any:
        runner = threading.get_ident()
        self.running[runner] = item, time.perf_counter()
        try:
            return function(item)
        except BaseException as error:
            return Failure(error)
        finally:
            self._finish(runner)

    async def await_call(self, function: Callable[[Any], Awaitable[Any]], item: Any) -> Any:
        task = asyncio.current_task()
        assert task
        self.running[task] = item, time.perf_counter()
        try:
            return await function(item)
        except BaseException as error:
            if task.cancelling() and isinstance(error, asyncio.CancelledError | GeneratorExit):
                raise
            return Failure(error)
        finally:
            self._finish(task)
            del task  # A cancelled task keeps this frame, and a cycle would keep the item.

    def count(self, items: int = 1, busy: float = 0.0) -> None:
        """Count calls that were made elsewhere, or took no time worth measuring."""
        with self._lock:
            self._items += items
            self.busy += busy

    def drained(self) -> tuple[int, int, float]:
        """Return the concurrency, and the calls and their seconds since this was last asked."""
        with self._lock:
            done, self._items, self.busy = (self._items, self.busy), 0, 0.0
            return self.concurrency, *done

    def _finish(self, runner: object) -> None:
        with self._lock:
            self._items += 1
            self.busy += time.perf_counter() - self.running.pop(runner)[1]

    def snapshot(self, seconds: float) -> StageStats:
        with self._lock:
            now = time.perf_counter()
            busy = self.busy + sum(now - start for _, start in self.running.copy().values())
            share = min(1.0, busy / (seconds * self.concurrency))
            return StageStats(
                self.name, self.concurrency, self._items, self._items / seconds, share
            )


class Meters:
    """The meters of all stages, summed over the runs that share them. The consumer updates it."""

    def __init__(self) -> None:
        self.stages: dict[str, Meter] = {}
        self.waited = 0.0
        self._seconds = 0.0
        self._open_runs: dict[object, float] = {}

    def stage(self, name: str, concurrency: int) -> Meter:
        meter = self.stages.setdefault(name, Meter(name, concurrency))
        meter.concurrency = concurrency
        return meter

    def busy(self, name: str) -> float:
        """Return the seconds that a stage's finished calls took."""
        return self.stages[name].busy if name in self.stages else 0.0

    def drained(self) -> dict[str, tuple[int, int, float]]:
        return {name: meter.drained() for name, meter in self.stages.copy().items()}

    def start(self, run: object) -> None:
        self._open_runs[run] = time.perf_counter()

    def stop(self, run: object) -> None:
        if (start := self._open_runs.pop(run, None)) is not None:
            self._seconds += time.perf_counter() - start

    def snapshot(self) -> Stats:
        now = time.perf_counter()
        seconds = self._seconds + sum(now - start for start in self._open_runs.copy().values())
        stages = tuple(meter.snapshot(seconds or 1.0) for meter in self.stages.copy().values())
        worked = [stage for stage in stages if stage.items or stage.busy]
        bottleneck = max(worked, key=lambda stage: stage.busy).name if worked else None
        return Stats(stages, seconds, self.waited, bottleneck)
