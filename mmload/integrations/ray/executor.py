"""The executor that sends one loop's jobs to Ray workers."""

import asyncio
import collections
import concurrent.futures
import itertools
import logging
import math
import os
import time
from typing import Any, NamedTuple

import ray

from mmload.batch.job import Job, Result, StandIns
from mmload.device.buffers import Buffers
from mmload.errors import Error, listed
from mmload.executors.base import JOBS_EACH, Executor, RemoteWork, WantsStandIn
from mmload.integrations.ray import RayExecutor, messages
from mmload.integrations.ray.grouping import Grouper, group_size
from mmload.integrations.ray.messages import HeldBytes, JobRequest, PackedResult, UnknownLoopError
from mmload.integrations.ray.pool import Lease, call
from mmload.integrations.ray.roster import ReadyWorker, Roster, reason
from mmload.integrations.ray.shared_reads import SharedRead, holding_of, shared_reads
from mmload.pipeline.meters import Meters
from mmload.pipeline.queue import Failure, Queue
from mmload.processes.messages import Logged, PickledError, sendable
from mmload.processes.settings import Settings
from mmload.storage.storage import Storage

_log = logging.getLogger("mmload")

_MOST_LOSSES = 4  # The loop fails once this many workers are lost while making the same batch.

_HeldByJob = dict[int, list[HeldBytes]]  # By the number of the job.


class _Attempt(NamedTuple):
    """One try at a job."""

    request: JobRequest
    stand_ins: StandIns
    samples: int


class _Loss(NamedTuple):
    """The loss of a worker, and whether the worker may have begun the job."""

    error: Exception
    has_begun: bool


_Outcome = Result | PickledError | _Loss


class ActorExecutor(Executor):
    """Gives jobs to the worker with the least to do, and to another if that one is lost."""

    def __init__(
        self,
        options: RayExecutor,
        work: RemoteWork,
        storage: Storage,
        meters: Meters,
        buffers: Buffers,
    ) -> None:
        self._wanted = count = options.workers
        per_worker = work._replace(
            window_size=work.window_size // count, read_ahead=work.read_ahead // count
        )
        threads = work.threads or math.ceil(options.cpus)
        # The work is pickled again for each loop, so that workers see changes made between loops.
        setup = _pickled((per_worker, threads, Settings.current()))
        pool = storage.scheduler.resource(Lease, lambda: Lease(options)).pool
        self._roster = Roster(pool, setup, options.timeout)
        self._work = work
        self._storage = storage
        self._meters = meters
        self._buffers = buffers
        self._receiving = meters.stage("receive")
        self._numbers = itertools.count()
        self._turns = itertools.count()  # So that small windows do not all fall to one worker.
        self._expected: dict[int, tuple[int, concurrent.futures.Future[_HeldByJob] | None]] = {}
        self._has_seen_last = False
        self._grouper = Grouper(self._send)
        self._group_size = 1  # Until a call has shown what a job takes.
        self._preparing = storage.scheduler.start(self._roster.keep_ready)

    @property
    def capacity(self) -> int:
        return JOBS_EACH * self._wanted * self._group_size

    @property
    def remote_workers(self) -> tuple[int, int]:
        return len(self._roster.workers), self._wanted

    def expect(self, jobs: list[Job]) -> None:
        numbered = {next(self._numbers): job for job in jobs}
        gap = self._work.widest_gap
        reads = shared_reads(numbered, self._storage, gap) if self._work.fetches else []
        held = self._storage.scheduler.spawn(self._divide_reads(reads, numbered)) if reads else None
        self._expected |= {id(job): (number, held) for number, job in numbered.items()}
        self._has_seen_last |= any(job.is_last for job in jobs)

    async def run(self, job: Job, stand_ins: StandIns) -> Result:
        number, of_window = self._expected.pop(id(job))
        held = (await asyncio.shield(asyncio.wrap_future(of_window))) if of_window else {}
        request = JobRequest(number, _pickled(job), held.get(number, []))
        record, losses = _StandInRecord(stand_ins), 0
        while True:
            attempt = _Attempt(request, record.for_attempt(), job.size)
            if losses:  # The job may have crashed its worker. Run it alone, to find out.
                [outcome] = await self._send([attempt], alone=True)
            else:
                outcome = await self._grouper.submit(attempt, self._next_group_size())
            if isinstance(outcome, Result):
                return outcome
            if isinstance(outcome, PickledError):
                raise outcome.opened()
            if (losses := losses + outcome.has_begun) == _MOST_LOSSES:
                raise _too_many_losses(job, outcome.error)

    def close(self) -> None:
        if not self._storage.scheduler.closed:
            self._preparing.cancel()
            for _, held in self._expected.copy().values():
                if held:
                    held.cancel()

    async def watch(self, results: Queue) -> None:
        self._receiving.change(runs=1, concurrency=JOBS_EACH * self._wanted)
        try:
            await asyncio.Event().wait()
        finally:
            self._receiving.change(runs=-1)

    async def _divide_reads(self, reads: list[SharedRead], jobs: dict[int, Job]) -> _HeldByJob:
        """Have each worker start on some of the reads, and return where the jobs find them."""
        workers, held, calls = await self._roster.ready(), collections.defaultdict(list), []
        turns = collections.defaultdict(list)
        for read in reads:
            turns[workers[next(self._turns) % len(workers)]].append(read)
        for worker, own in turns.items():
            holding = holding_of(own, jobs)
            calls.append(call(worker.actor.hold, self._roster.loop, holding))
            for number, locations in holding.wanted.items():
                held[number].append(HeldBytes(worker.actor, locations))
        await asyncio.gather(*calls, return_exceptions=True)  # Jobs can do without a lost holder.
        return held

    def _next_group_size(self) -> int:
        # If the loader fetches, its next job may be waiting for the memory that this one holds.
        if not self._expected or not self._work.fetches:
            return 1
        if self._has_seen_last:  # Groups shrink, so that all workers finish together.
            return min(self._group_size, len(self._expected) // (JOBS_EACH * self._wanted))
        return self._group_size

    async def _send(self, group: list[_Attempt], *, alone: bool = False) -> list[_Outcome]:
        """Have one worker make a group's batches, and return each job's outcome."""
        has_begun = False
        try:
            async with self._roster.reserve(alone=alone) as worker:
                if alone:  # A worker that was dead already says nothing about this job.
                    await call(worker.actor.check_loop, self._roster.loop)
                has_begun, start = True, time.perf_counter()
                reference = await self._build_on(worker, group)
                seconds = time.perf_counter() - start
            outcomes, nbytes = await self._receive(reference)
        except (ray.exceptions.RayError, UnknownLoopError) as error:
            self._roster.mark_lost(worker, error)
            return [_Loss(error, has_begun)] * len(group)
        samples = sum([attempt.samples for attempt in group])
        self._group_size = group_size(len(group), samples=samples, nbytes=nbytes, seconds=seconds)
        return outcomes

    async def _build_on(self, worker: ReadyWorker, group: list[_Attempt]) -> Any:
        """Send a group, answer its questions, and return a reference to its results."""
        loop, requests = self._roster.loop, [attempt.request for attempt in group]
        stand_ins = {attempt.request.number: attempt.stand_ins for attempt in group}
        reply, results = call(worker.actor.start_group, loop, requests)
        while not isinstance(message := await reply, messages.Finished):
            if isinstance(message, UnknownLoopError):
                raise UnknownLoopError
            answer = await asyncio.to_thread(_answer, message, stand_ins)
            reply, results = call(worker.actor.answer, loop, requests[0].number, answer)
        message.report.add_to(self._meters, len(self._roster.workers), is_local=False)
        return results

    async def _receive(self, reference: Any) -> tuple[list[_Outcome], int]:
        """Return a group's outcomes, and their size in bytes."""
        nbytes = 0

        def opened(outcome: PackedResult | PickledError) -> _Outcome:
            try:
                return (
                    outcome.opened(self._buffers) if isinstance(outcome, PackedResult) else outcome
                )
            except Exception as error:  # The group's earlier batches must still arrive.
                return PickledError.of(error, sendable)

        async def receive(reference: Any) -> list[_Outcome]:
            nonlocal nbytes
            sent: list[PackedResult | PickledError] = await reference
            nbytes = sum([each.nbytes for each in sent if isinstance(each, PackedResult)])
            return await asyncio.to_thread(lambda: [*map(opened, sent)])

        if isinstance(outcomes := await self._receiving.await_call(receive, reference), Failure):
            raise outcomes.opened()
        return outcomes, nbytes


class _StandInRecord:
    """A job's stand-ins, kept so that each attempt at the job gets the same ones."""

    def __init__(self, stand_ins: StandIns) -> None:
        self._stand_ins = stand_ins
        self._given: dict[int, list[Job | None]] = collections.defaultdict(list)

    def for_attempt(self) -> StandIns:
        asked: dict[int, itertools.count[int]] = collections.defaultdict(itertools.count)

        def next_for(row: int) -> Job | None:
            if (turn := next(asked[row])) == len(given := self._given[row]):
                given.append(self._stand_ins(row))
            return given[turn]

        return next_for


def _answer(message: object, stand_ins: dict[int, StandIns]) -> bytes:
    try:
        match message:
            case WantsStandIn(number, row):
                return _pickled(stand_ins[number](row))
            case messages.LacksFiles(paths):
                return _pickled([path for path in paths if os.path.exists(path)])
            case Logged(level, text):
                _log.log(level, "%s", text)
    except Exception as error:  # The job raises it, so that it ends on the worker too.
        return _pickled(PickledError.of(error, sendable))
    return b""


def _pickled(value: object) -> bytes:
    try:
        return sendable(value)
    except Error as error:
        raise Error(
            f"The work cannot be sent to Ray workers ({error.__cause__}). Keep locks and open "
            "files out of it."
        ) from error.__cause__


def _too_many_losses(job: Job, error: Exception) -> Error:
    return Error(
        f"{_MOST_LOSSES} Ray workers in a row were lost while they made the batch of the samples "
        f"{listed(map(repr, job.keys))}. One of those may crash its decoder, or take too much "
        f"memory. To find it, pass batch_size=1. {reason(error)}"
    )
