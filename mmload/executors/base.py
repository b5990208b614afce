"""The contract that every executor keeps, and the pipeline stage that drives one."""

import abc
import dataclasses
from collections.abc import Awaitable, Callable
from typing import Any, NamedTuple

from mmload.batch.job import Job, Result, StandIns
from mmload.batch.spec import BatchSpec
from mmload.device.buffers import Buffers
from mmload.pipeline.context import StageContext
from mmload.pipeline.meters import Meters
from mmload.pipeline.queue import Queue, Slot
from mmload.pipeline.stages import Stage
from mmload.storage.access import Access
from mmload.storage.storage import Storage

JOBS_EACH = 2  # Or groups of jobs, for each other process: its threads have the next to turn to.


class Executor(abc.ABC):
    """Runs the jobs of one loop. Its coroutines run on the scheduler's event loop.

    Every executor gives the result that `BatchBuilder.build` gives, and raises what that raises. So
    a loop may give any job to any of them.
    """

    @property
    @abc.abstractmethod
    def capacity(self) -> int:
        """How many jobs at once keep it busy. This may change from job to job."""

    @property
    def remote_workers(self) -> tuple[int, int]:
        """How many workers on other machines are running, and how many were asked for."""
        return 0, 0

    def expect(self, jobs: list[Job]) -> None:  # noqa: B027
        """Learn of jobs that are best read together. Every job comes here first, on any thread."""

    @abc.abstractmethod
    async def run(self, job: Job, stand_ins: StandIns) -> Result:
        """Make one batch. `stand_ins` is called on other threads, and may block."""

    @abc.abstractmethod
    def close(self) -> None:
        """Drop the jobs in progress, without waiting. Any thread may call, also more than once."""

    async def watch(self, results: Queue) -> None:  # noqa: B027
        """Measure and tune the work until cancelled. `results` shows if anyone waits for it."""


class WantsStandIn(NamedTuple):
    """Another process's question for the next candidate for a failed row of the job `number`."""

    number: int
    row: int


class RemoteWork(NamedTuple):
    """What workers on other machines need to know for a loop.

    Attributes:
        threads: Each worker's, or `None` for one on each of its CPUs.
        fetches: Whether the jobs come without their remote bytes.
        widest_gap: The most unwanted bytes that a read may hold between two samples.
    """

    spec: BatchSpec
    access: Access
    threads: int | None
    fetches: bool
    widest_gap: int
    window_size: int
    read_ahead: int
    stall_warning: float | None


class Cluster(abc.ABC):
    """Workers on other machines, as the loader's option `executor` describes them."""

    @abc.abstractmethod
    def _executor(
        self, work: RemoteWork, storage: Storage, meters: Meters, buffers: Buffers
    ) -> Executor:
        """Return a loop's executor. The workers last as long as the storage's scheduler does."""


@dataclasses.dataclass(frozen=True, kw_only=True)
class Execute(Stage):
    """The stage that keeps an executor busy. `function` gives one item's job to it."""

    executor: Executor
    function: Callable[[Any], Awaitable[Any]]
    name: str = "execute"
    is_measured: bool = False  # The executor measures its own steps.

    async def run(self, context: StageContext) -> None:
        async def fill(slot: Slot, item: Any) -> None:
            outbox.fill(slot, await context.meter.await_call(self.function, item))

        outbox, capacity = context.outbox, 0
        context.tasks.create_task(self.executor.watch(outbox))
        async for item in context.inbox:
            if capacity != self.executor.capacity:
                capacity = self.executor.capacity
                outbox.resize(capacity + self.buffer, floor=capacity)
            slot = await outbox.reserve()
            context.tasks.create_task(fill(slot, item))
            del item, slot
            await outbox.room()  # An item taken any sooner would be one more in memory.
