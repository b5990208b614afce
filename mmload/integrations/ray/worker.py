"""The `Worker`, a Ray actor that fetches its jobs' remote bytes and runs a `ThreadExecutor`.

An actor cannot call its loader. So the loader's call for a group of jobs returns with the group's
next message, which is a question or the results, and the loader answers a question with another
call. A group is identified by the number of its first job.
"""

import asyncio
import contextlib
import functools
import logging
import os
import pickle
import socket
import sys
from collections.abc import Callable, Coroutine, Mapping, Sequence
from typing import Any, TypeVar

import ray

from mmload.batch.builder import BatchBuilder
from mmload.batch.job import Job, count_samples
from mmload.device.buffers import Buffers
from mmload.device.torch_threads import use_one_torch_thread
from mmload.errors import Error, listed
from mmload.executors.base import JOBS_EACH, RemoteWork, WantsStandIn
from mmload.executors.reports import Reporter
from mmload.executors.threads import ThreadExecutor
from mmload.integrations.ray import messages
from mmload.integrations.ray.messages import HeldBytes, JobRequest, PackedResult, UnknownLoopError
from mmload.integrations.ray.shared_reads import Holding, remote_reads
from mmload.loader.fetcher import Fetcher
from mmload.pipeline import machine
from mmload.pipeline.meters import Meters
from mmload.pipeline.queue import Failure, Queue
from mmload.pipeline.scheduler import Scheduler
from mmload.pipeline.stalls import CHECK_SECONDS, StallWatch
from mmload.processes.messages import LogForwarder, Logged, PickledError
from mmload.storage.location import Fetched, Location, Reads
from mmload.storage.read_ahead import PendingReads, ReadAhead
from mmload.storage.storage import Storage, size_of
from mmload.storage.zip_member import span_of

T = TypeVar("T")

#: A message for the loader and, if that is `Finished`, each job's outcome.
Reply = tuple[Any, list[PackedResult | PickledError] | None]


class Worker:
    """The actor. Ray calls it on Ray's event loop, and the work runs on the scheduler's."""

    def __init__(self) -> None:
        self._scheduler = Scheduler(use_one_torch_thread)
        self._buffers = Buffers()
        self._loops: dict[int, _WorkerLoop] = {}
        self._ended: set[int] = set()
        logging.getLogger("mmload").addHandler(LogForwarder(self._log))

    async def begin_loop(self, loop: int, installation: str, setup: bytes) -> PickledError | None:
        """Get ready for a loop's jobs, and drop any from before. Return what went wrong."""
        self._drop(loop)
        if loop in self._ended:  # Calls that waited for this actor may come in any order.
            return None
        try:
            if (installed := messages.installation()) != installation:
                raise Error(
                    f"The Ray worker on {socket.gethostname()} has {installed}, but the loader has "
                    f"{installation}. Install the same on every machine."
                )
            work, threads, settings = pickle.loads(setup)
            settings._replace(folder=".", search_path=sys.path).adopt()
            machine.release_now_and_then()
            self._loops[loop] = _WorkerLoop(work, threads, self._scheduler, self._buffers)
        except Exception as error:
            return PickledError.of(error)
        return None

    async def check_loop(self, loop: int) -> None:
        """Raise if this worker has been restarted since the loop began."""
        self._loop(loop)

    async def hold(self, loop: int, holding: Holding) -> None:
        """Start to fetch bytes that other workers will `take`."""
        self._loop(loop).hold(holding)

    async def take(self, loop: int, number: int) -> list[Any] | PickledError:
        """Return and forget the bytes held for a job, in the order of the locations."""
        return await (state := self._loop(loop)).run(state.take(number))

    @ray.method(num_returns=2)
    async def start_group(self, loop: int, group: list[JobRequest]) -> Reply:
        """Begin a group of jobs, and return its first message."""
        return await self._reply(loop, lambda state: state.start_group(loop, group))

    @ray.method(num_returns=2)
    async def answer(self, loop: int, number: int, value: bytes) -> Reply:
        """Answer a group's last message, and return its next."""
        return await self._reply(loop, lambda state: state.answer(number, value))

    async def end_loop(self, loop: int) -> None:
        self._ended.add(loop)
        self._drop(loop)

    async def _reply(
        self, loop: int, step: Callable[["_WorkerLoop"], Coroutine[Any, Any, Reply]]
    ) -> Reply:
        try:
            return await (state := self._loop(loop)).run(step(state))
        except UnknownLoopError as error:  # Raised, it would make Ray warn of the unread result.
            return error, None

    def _log(self, message: Logged) -> None:
        if busy := [loop for loop in self._loops.copy().values() if loop.is_busy]:
            busy[-1].log(message)

    def _drop(self, loop: int) -> None:
        if state := self._loops.pop(loop, None):
            state.end()

    def _loop(self, loop: int) -> "_WorkerLoop":
        if loop not in self._loops:
            raise UnknownLoopError
        return self._loops[loop]


class _Outbox:
    """One group's messages to the loader, which takes and answers them one at a time."""

    def __init__(self) -> None:
        self._waiting: asyncio.Queue[tuple[Reply, asyncio.Future[bytes]]] = asyncio.Queue()
        self._unanswered: asyncio.Future[bytes] | None = None

    def post(
        self, message: object, outcomes: list[PackedResult | PickledError] | None = None
    ) -> asyncio.Future[bytes]:
        answered = asyncio.get_running_loop().create_future()
        self._waiting.put_nowait(((message, outcomes), answered))
        return answered

    async def ask(self, question: object) -> Any:
        if isinstance(answer := pickle.loads(await self.post(question)), PickledError):
            raise answer.opened()
        return answer

    async def next(self, answer: bytes = b"") -> Reply:
        if self._unanswered:
            self._unanswered.set_result(answer)
        reply, self._unanswered = await self._waiting.get()
        return reply


class _WorkerLoop:
    """A worker's part in one of the loader's loops. Its coroutines run on the scheduler's loop."""

    def __init__(
        self, work: RemoteWork, threads: int, scheduler: Scheduler, buffers: Buffers
    ) -> None:
        self._scheduler = scheduler
        self._storage = storage = Storage(work.spec.registry, work.access, scheduler)
        self._fetcher = Fetcher(storage, disk=None)
        self._read_ahead = ReadAhead(
            storage, work.window_size, lambda: work.window_size + work.read_ahead
        )
        self._widest_gap = work.widest_gap
        self._held: dict[int, tuple[list[Location], PendingReads]] = {}
        self._holders: set[Any] = set()  # Ray drops its connection to an actor with the handle.
        self._outboxes: dict[int, _Outbox] = {}
        self._running: set[Any] = set()
        self._has_ended = False
        self._meters = Meters(weigh=count_samples)
        self._reporter = Reporter(self._meters)
        self._fetching = (self._meters if work.fetches else Meters()).stage("fetch")
        self._fetching.change(runs=1, concurrency=JOBS_EACH)
        builder = BatchBuilder(work.spec, storage, buffers, self._fetch_now, work.read_ahead)
        self._executor = ThreadExecutor(builder, threads, {}, scheduler, self._meters)
        self._spawn(self._executor.watch(Queue(1)))
        self._spawn(self._watch_for_stalls(work.stall_warning))

    async def run(self, coroutine: Coroutine[Any, Any, T]) -> T:
        """Run one of the coroutines below, from Ray's event loop."""
        try:
            result: T = await asyncio.wrap_future(self._spawn(coroutine))
        except asyncio.CancelledError:
            raise UnknownLoopError from None
        return result

    @property
    def is_busy(self) -> bool:
        return bool(self._outboxes)

    def hold(self, holding: Holding) -> None:
        expected = self._expect([*holding.wanted.values()], holding.windowed)
        for (number, locations), reads in zip(holding.wanted.items(), expected, strict=True):
            self._held[number] = locations, reads

    def log(self, message: Logged) -> None:
        """Send a log message through the oldest group in progress. Any thread may call."""

        def post() -> None:
            if self._outboxes:
                self._outboxes[min(self._outboxes)].post(message)

        self._scheduler.call_soon(post)

    def end(self) -> None:
        self._has_ended = True
        self._executor.close()
        self._read_ahead.cancel()
        for future in self._running.copy():
            future.cancel()

    async def take(self, number: int) -> list[Any] | PickledError:
        if number not in self._held:
            raise UnknownLoopError
        locations, reads = self._held.pop(number)
        try:
            fetched = await self._wait_for_bytes(reads)
        except Exception as error:  # The retries are spent, so the job must not begin them anew.
            return PickledError.of(error)
        # The pending reads of other jobs refer to this dict, and must not keep its bytes.
        return [fetched.pop(at) for at in locations]

    async def start_group(self, loop: int, group: list[JobRequest]) -> Reply:
        async def outcome_of(request: JobRequest) -> PackedResult | PickledError:
            try:
                return await self._build(loop, request, outbox)
            except BaseException as error:
                if self._has_ended:
                    raise
                return PickledError.of(error)

        async def make() -> None:
            outcomes = await asyncio.gather(*map(outcome_of, group))
            outbox.post(messages.Finished(self._reporter.report()), outcomes)

        outbox = self._outboxes[group[0].number] = _Outbox()
        self._fetching.change(concurrency=JOBS_EACH * len(group))
        self._spawn(make())
        return await self.answer(group[0].number, b"")

    async def answer(self, number: int, value: bytes) -> Reply:
        if number not in self._outboxes:
            raise UnknownLoopError
        reply = await self._outboxes[number].next(value)
        if isinstance(reply[0], messages.Finished):
            del self._outboxes[number]
        return reply

    async def _build(self, loop: int, request: JobRequest, outbox: _Outbox) -> PackedResult:
        async def stand_in(row: int) -> Job | None:
            if candidate := await outbox.ask(WantsStandIn(number, row)):
                await self._check_paths(candidate, outbox)
                return await self._fetch(candidate)
            return None

        async def fetch(job: Job) -> Job:
            await asyncio.gather(
                *[self._take_from_holder(loop, number, job, each) for each in held]
            )
            return await self._fetch(job)

        number, job, held = request.number, pickle.loads(request.job), request.held
        await self._check_paths(job, outbox)
        if isinstance(outcome := await self._fetching.await_call(fetch, job), Failure):
            raise outcome.opened()
        result = await self._executor.run(job, lambda row: self._wait_for(stand_in(row)))
        try:
            return await asyncio.to_thread(PackedResult.of, result)
        except (pickle.PicklingError, TypeError) as error:
            raise Error(f"A batch cannot leave its Ray worker ({error}).") from error

    async def _take_from_holder(self, loop: int, number: int, job: Job, held: HeldBytes) -> None:
        """Take a job's bytes from their holder. If it is lost, `_fetch` asks the storage."""
        self._holders.add(held.holder)
        with contextlib.suppress(ray.exceptions.RayError):
            if isinstance(taken := await held.holder.take.remote(loop, number), PickledError):
                raise taken.opened()
            job.fetched |= zip(held.locations, taken, strict=True)

    async def _fetch(self, job: Job) -> Job:
        remote = remote_reads(job, self._storage)
        windowed = {at: job.windowed[at] for at in remote if at in job.windowed}
        job.fetched |= self._storage.long_among(windowed)
        if rest := [at for at in remote if at not in job.fetched]:
            [reads] = self._expect([rest], windowed)
            job.fetched |= await self._wait_for_bytes(reads)
        return job

    def _expect(
        self, wanted: list[list[Location]], windowed: Mapping[Location, Reads]
    ) -> list[PendingReads]:
        fetch = functools.partial(self._fetcher.fetch, windowed=windowed)
        return self._read_ahead.expect(wanted, fetch, self._widest_gap)

    async def _wait_for_bytes(self, reads: PendingReads) -> Fetched:
        """Wait for bytes, which then no longer count as read ahead."""
        fetched = await self._read_ahead.take(reads)
        self._read_ahead.release(size_of(fetched))
        return fetched

    def _fetch_now(
        self, locations: Sequence[Location], windowed: Mapping[Location, Reads] | None = None
    ) -> Fetched:
        return self._wait_for(self._fetcher.fetch(locations, windowed or {}))

    async def _check_paths(self, job: Job, outbox: _Outbox) -> None:
        """Raise for files that only the loader sees, or `on_error` would call them bad samples."""
        paths = {span_of(at).url for at in job.locations() if at.url.startswith("/")}
        missing = await asyncio.to_thread(_missing, paths) if paths else []
        if missing and (hidden := await outbox.ask(messages.LacksFiles(missing))):
            raise Error(
                f"The Ray worker on {socket.gethostname()} cannot see {listed(hidden, 1)}, which "
                "the loader can. Mount the data at the same path on every machine, or read it "
                "from a URL."
            )

    async def _watch_for_stalls(self, seconds: float | None) -> None:
        watch = StallWatch(self._meters, seconds)
        while True:
            await asyncio.sleep(CHECK_SECONDS)
            watch.check()

    def _spawn(self, coroutine: Coroutine[Any, Any, Any]) -> Any:
        """Start a coroutine that the end of the loop cancels."""
        self._running.add(future := self._scheduler.spawn(coroutine))
        future.add_done_callback(self._running.discard)
        if self._has_ended:
            future.cancel()
        return future

    def _wait_for(self, coroutine: Coroutine[Any, Any, T]) -> T:
        result: T = self._spawn(coroutine).result()
        return result


def _missing(paths: set[str]) -> list[str]:
    return sorted(path for path in paths if not os.path.exists(path))
