"""The groups in which a `DataLoader`'s workers run: on threads, or in helper processes."""

import logging
import os
import threading
from collections.abc import Awaitable, Callable
from typing import Any, NamedTuple

from mmload.drop_in.copies import HoldsAPosition, own_copy
from mmload.drop_in.worker import Fetch, Start, Work, Worker, in_a_helper
from mmload.pipeline.meters import Meter
from mmload.pipeline.queue import Failure
from mmload.pipeline.scheduler import Scheduler, call_on
from mmload.processes.messages import sendable
from mmload.processes.pool import ProcessPool
from mmload.processes.shared_memory import Pinner

_log = logging.getLogger("mmload")


class WorkerGroup(NamedTuple):
    """One loop's workers. `call` gives a job to the worker that the job names."""

    size: int
    call: Callable[[Start | Fetch], Awaitable[Any]]
    end: Callable[[], None]


class Threads:
    """The maker of each loop's workers on threads, which keeps persistent workers between loops.

    A pickled copy begins with no workers.
    """

    def __init__(self) -> None:
        self._workers: list[Worker] = []
        self._lock = threading.Lock()  # For the data set's open file, which every loop shares.

    def __reduce__(self) -> tuple[Any, ...]:
        return Threads, ()

    def workers(self, work: Work, count: int) -> list[Worker]:
        if not (work.is_persistent and self._workers):
            self._workers = self._new_workers(work, count)
        return [worker.successor() for worker in self._workers]

    def _new_workers(self, work: Work, count: int) -> list[Worker]:
        try:
            return [Worker(work, own_copy(work.dataset)) for _ in range(count)]
        except HoldsAPosition as holds:
            if count > 1:
                _log.warning(
                    "The data set holds a %s, which threads cannot share, so it gets one worker. "
                    "Open it at first use, and each worker will have its own.",
                    holds,
                )
            return [Worker(work, own_copy(work.dataset, alone=True), self._lock)]


def on_threads(workers: list[Worker], scheduler: Scheduler, meter: Meter) -> WorkerGroup:
    pools = [scheduler.workers(f"worker-{number}", 1) for number in range(len(workers))]

    async def call(job: Start | Fetch) -> Any:
        result = await call_on(pools[job.worker], meter.call, workers[job.worker], job)
        if isinstance(result, Failure):
            raise result.opened()
        return result

    return WorkerGroup(len(workers), call, end=lambda: None)


class Helpers:
    """The owner of a `DataLoader`'s process pool.

    The pool is reused from loop to loop, as long as its helpers live and the work stays the same.
    """

    def __init__(self) -> None:
        self._scheduler = Scheduler()
        self._pool: ProcessPool
        self._started: tuple[int, int, int] | None = None

    def __reduce__(self) -> tuple[Any, ...]:
        return Helpers, ()

    def group(self, pickled_work: bytes, count: int, pinner: Pinner | None) -> WorkerGroup:
        started = os.getpid(), hash(pickled_work), count
        if self._started != started or self._pool.has_lost_one():
            self.close()
            self._scheduler, self._started = Scheduler(), started
            self._pool = self._scheduler.resource(
                ProcessPool, lambda: ProcessPool(count, self._scheduler, pickled_work, pinner)
            )
        try:
            self._pool.wait_until_ready()
        except Exception:
            self.close()
            raise
        session = self._pool.session(sendable(in_a_helper))
        return WorkerGroup(count, lambda job: session.call(job, job.worker), session.end)

    def close(self) -> None:
        self._scheduler.close()
        self._started = None
