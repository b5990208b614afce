"""The `ProcessExecutor` and its helper processes. A helper is a thread executor behind a pipe."""

import dataclasses
import itertools
import logging
import pickle
from collections.abc import Generator, Iterable, Mapping, Sequence
from functools import partial
from typing import Any, NamedTuple

from mmload.batch.builder import BatchBuilder
from mmload.batch.job import Job, Result, StandIns, count_samples
from mmload.batch.spec import BatchSpec
from mmload.device.torch_threads import use_one_torch_thread
from mmload.executors.base import JOBS_EACH, Execute, Executor, WantsStandIn
from mmload.executors.counts import WorkerCounts
from mmload.executors.reports import Report, Reporter
from mmload.executors.threads import ThreadExecutor, tuners_for
from mmload.pipeline import machine
from mmload.pipeline.current_gpu import prefer_gpu
from mmload.pipeline.meters import Meters
from mmload.pipeline.run import Run
from mmload.pipeline.scheduler import Scheduler
from mmload.pipeline.stages import Source
from mmload.processes.messages import returnable, sendable
from mmload.processes.pool import ProcessPool
from mmload.processes.server import Parent
from mmload.processes.shared_memory import Pinner
from mmload.storage.file import FetchNow
from mmload.storage.location import Fetched, Location, Reads
from mmload.storage.storage import Storage

_log = logging.getLogger("mmload")


class _WantsBytes(NamedTuple):
    """A helper's question for remote bytes, which holds the arguments of `FetchNow`."""

    locations: Sequence[Location]
    windowed: Mapping[Location, Reads] | None


class _Reply(NamedTuple):
    """A helper's result, and what its steps have done since its last one.

    Attributes:
        kept: The result's, pickled apart. So the cache gets copies, and holds no shared memory.
    """

    result: Result
    kept: bytes
    report: Report


@dataclasses.dataclass
class Helpers:
    """A loader's helper processes. They start at first need, and last from loop to loop.

    Attributes:
        read_ahead: The loader's, of which each helper has a share.
        pinner: For the batches' memory, if they go to a GPU. It is set before the first loop.
        gpu: The current CUDA device for the user's code. It is set before each loop.
        seconds_to_save: How much work they could so far have taken off this process's GIL.
        has_reported_loss: Whether a loop has failed because one of them died.
    """

    counts: WorkerCounts
    spec: BatchSpec
    storage: Storage
    meters: Meters
    stall_warning: float | None
    read_ahead: int
    pinner: Pinner | None = None
    gpu: int | None = None
    seconds_to_save: float = 0.0
    has_reported_loss: bool = False

    def pool(self) -> ProcessPool:
        def start() -> ProcessPool:
            _log.info("The loader starts %d helpers.", self.counts.helpers)
            # Loading the spec before any work proves that it can be, and imports what it needs.
            preloaded = sendable((self.storage.access, self.spec))
            return ProcessPool(self.counts.helpers, self.storage.scheduler, preloaded, self.pinner)

        return self.storage.scheduler.resource(ProcessPool, start)

    def replace_lost(self) -> None:
        """Have the next loop start new helpers, once the user knows that one died."""
        if self.has_reported_loss:
            self.has_reported_loss = False
            self.storage.scheduler.discard(ProcessPool)


class ProcessExecutor(Executor):
    """Gives each job to the helper with the least to do."""

    def __init__(self, helpers: Helpers, fetch_remote: FetchNow) -> None:
        """Helpers ask `fetch_remote` for ranges, so that one process has the connections."""
        spec, counts = helpers.spec, helpers.counts
        gpu = helpers.gpu if spec.runs_python or spec.collate or spec.batch_transform else None
        # It is pickled anew for each loop, so that helpers see changes made between loops.
        share = helpers.read_ahead // counts.helpers
        work = sendable(partial(_serve, spec, counts, helpers.stall_warning, share, gpu))
        self._fetch_remote = fetch_remote
        self._helpers = helpers
        self._pool = helpers.pool()
        self._numbers = itertools.count()
        self._stand_ins: dict[int, StandIns] = {}  # Of the jobs in progress, by number.
        self._session = self._pool.session(work, self._answer)

    @property
    def capacity(self) -> int:
        return JOBS_EACH * len(self._pool)

    async def run(self, job: Job, stand_ins: StandIns) -> Result:
        self._stand_ins[number := next(self._numbers)] = stand_ins
        try:
            reply: _Reply = await self._session.call((number, job))
        except Exception:
            self._helpers.has_reported_loss |= self._pool.has_lost_one()
            raise
        finally:
            del self._stand_ins[number]
        reply.report.add_to(self._helpers.meters, len(self._pool), is_local=True)
        return reply.result._replace(kept=pickle.loads(reply.kept))

    def close(self) -> None:
        self._session.end()

    def _answer(self, question: WantsStandIn | _WantsBytes) -> Job | Fetched | None:
        if isinstance(question, WantsStandIn):
            return self._stand_ins[question.number](question.row)
        return self._fetch_remote(*question)


def _serve(
    spec: BatchSpec,
    counts: WorkerCounts,
    stall_warning: float | None,
    read_ahead: int,
    gpu: int | None,
    jobs: Iterable[tuple[int, Job]],
    parent: Parent,
) -> Generator[_Reply, None, None]:
    """Build batches inside a helper process, until the loop ends."""

    async def make(numbered: tuple[int, Job]) -> Result:
        number, job = numbered
        return await executor.run(job, lambda row: parent.ask(WantsStandIn(number, row)))

    def fetch_remote(
        locations: Sequence[Location], windowed: Mapping[Location, Reads] | None = None
    ) -> Any:
        return parent.ask(_WantsBytes(locations, windowed))

    def prepare_thread() -> None:
        use_one_torch_thread()
        prefer_gpu(gpu)

    machine.release_now_and_then()
    # Each loop has its own threads: an unfinished one keeps a thread waiting for its next job.
    scheduler, meters = Scheduler(prepare_thread), Meters(weigh=count_samples)
    storage = Storage(spec.registry, parent.preloaded[0], scheduler)
    each = counts.threads_each
    tuners = parent.kept.setdefault("tuners", tuners_for(each, each) if counts.is_tuned else {})
    builder = BatchBuilder(spec, storage, parent.buffers, fetch_remote, read_ahead)
    executor = ThreadExecutor(builder, each, tuners, scheduler, meters)
    stages = [
        Source(name="jobs", items=jobs, buffer=0, is_measured=False),
        Execute(executor=executor, function=make, buffer=0),
    ]
    reporter = Reporter(meters)
    try:
        for result in Run(stages, scheduler, meters, stall_warning):
            yield _Reply(result._replace(kept=None), returnable(result.kept), reporter.report())
            del result
    finally:
        scheduler.stop()
