"""Decides where a `DataLoader`'s workers run, and starts them for each loop."""

import contextlib
import functools
import itertools
import logging
import threading
import weakref
from collections.abc import Awaitable, Callable, Iterable, Iterator
from typing import Any, Literal, NamedTuple

import torch
from torch.utils.data._utils.pin_memory import pin_memory

from mmload.device.torch_threads import use_one_torch_thread
from mmload.device.transfer import Transfer, gpu_of_rank, transfer_to
from mmload.drop_in.copies import Holds, has_a_position, own_copy
from mmload.drop_in.fork_hazards import fork_hazard
from mmload.drop_in.mmload_workers import MmloadWorkers
from mmload.drop_in.torch_workers import TorchWorkers
from mmload.drop_in.worker import STALL_SECONDS, Fetch, Outcome, Seeds, Start, Worker, WorkerSetup
from mmload.errors import Error
from mmload.pipeline.meters import Meters
from mmload.pipeline.queue import END, Failure
from mmload.pipeline.run import Run
from mmload.pipeline.scheduler import Scheduler, call_on
from mmload.pipeline.stages import Map, Source, Stage

_log = logging.getLogger("mmload")


class LoopOptions(NamedTuple):
    """What a loop asks of its workers. From `num_workers` on, these are torch's options."""

    work: WorkerSetup
    jobs: Iterable[tuple[int, Any]]
    seeds: Seeds
    num_workers: int
    multiprocessing_context: Any
    prefetch_factor: int
    in_order: bool
    timeout: float
    pin_memory: bool

    def as_jobs(self, workers: int) -> Iterator[Start | Fetch]:
        return itertools.chain(
            (Start(worker, workers, self.seeds) for worker in range(workers)),
            (Fetch(number % workers, number, indices) for number, indices in self.jobs),
        )


class Outcomes:
    """The results of one loop's workers. Closing or dropping this object stops their work."""

    def __init__(self, workers: int, get: Callable[[], Any], end: Callable[[], Any]) -> None:
        self.workers = workers
        self._get = get
        self.close = weakref.finalize(self, end)
        self.close.atexit = False

    def get(self) -> Any:
        """Return the next `Outcome`, or `END`."""
        if not self.close.alive:
            raise Error("The loader was closed before this loop had all its data.")
        return self._get()


class WorkerOwner:
    """The owner of everything that a `DataLoader` keeps between loops. A pickled copy starts empty.

    Attributes:
        is_default: Whether the user left `num_workers` out, and so did not ask for processes.
        last_loop: The attributes that a loop over persistent workers passes on to the next loop.
    """

    def __init__(
        self, processes: int | Literal["auto"], device: torch.device | None, is_default: bool
    ) -> None:
        self.is_default = is_default
        self.last_loop: dict[str, Any] = {}
        self._processes = processes
        self._device = device
        self._transfer: Transfer | None = None
        self._running: weakref.WeakSet[Outcomes] = weakref.WeakSet()
        self._persistent: TorchWorkers | None = None
        self._on_threads: list[Worker] = []
        self._file_lock = threading.Lock()  # For the dataset's open file, which all loops share.
        self._mmload_workers = MmloadWorkers()
        weakref.finalize(self, self._mmload_workers.close).atexit = False

    def __reduce__(self) -> tuple[Any, ...]:
        return WorkerOwner, (self._processes, self._device, self.is_default)

    def start(self, request: LoopOptions) -> Outcomes:
        if self._device:
            self._transfer = self._transfer or transfer_to(self._device)
            self._transfer.follow_caller()
        if not request.num_workers:
            return self._in_the_caller(request)
        outcomes = self._in_torchs_processes(request) if self._processes == "auto" else None
        if outcomes is None:  # `_in_torchs_processes` may have just set `_processes` to 0.
            start = self._in_mmloads_processes if self._processes else self._in_threads
            outcomes = start(request)
        self._running.add(outcomes)
        return outcomes

    def received(self, batch: Any) -> Any:
        return self._transfer.receive(batch) if self._transfer else batch

    def move_to_threads(self, reason: str) -> None:
        _log.warning(
            "Worker processes cannot run this dataset, since %s. It runs on threads instead, "
            "which share the GIL and global state. Pass processes=0 to ask for that.",
            reason,
        )
        self._processes = 0
        self._end_persistent()

    def close(self) -> None:
        for outcomes in list(self._running):
            outcomes.close()
        self._end_persistent()
        self._mmload_workers.close()

    def _end_persistent(self) -> None:
        if self._persistent:
            self._persistent.close()
        self._persistent = None

    def _in_the_caller(self, request: LoopOptions) -> Outcomes:
        made = map(Worker(request.work, "caller"), request.as_jobs(1))
        sent = map(functools.partial(_sent, self._transfer, request.pin_memory), made)
        return Outcomes(1, lambda: next(sent, END), end=lambda: None)

    def _in_torchs_processes(self, request: LoopOptions) -> Outcomes | None:
        """Start torch's processes, or move to threads if they cannot run the dataset."""
        work, count = request.work, request.num_workers
        if self._persistent and not self._persistent.can_go_on(count):
            self._end_persistent()
        try:
            processes = (work.is_persistent and self._persistent) or self._new_processes(request)
            made = processes.outcomes(request.jobs, request.seeds)
        except Holds as holds:
            self.move_to_threads(
                f"it uses a {holds}, which would not work in them as it does here (pass "
                "num_workers if that is fine)"
            )
            return None
        except Exception as error:
            if self._persistent:  # They did start, for an earlier loop.
                raise
            self.move_to_threads(f"they could not start ({error!r:.300})")
            return None
        if work.is_persistent:
            self._persistent = processes
        end = (lambda: None) if work.is_persistent else processes.close
        if not self._transfer:
            return Outcomes(count, lambda: next(made, END), end)
        stages = [Source(name="wait", items=made, buffer=1)]
        return self._run(request, count, stages, _new_scheduler(), Meters(), end)

    def _new_processes(self, request: LoopOptions) -> TorchWorkers:
        # Under torch, a program that leaves `num_workers` out has no workers.
        if self.is_default and (hazard := fork_hazard(request.work)):
            raise Holds(hazard)
        return TorchWorkers(
            request.work,
            request.num_workers,
            multiprocessing_context=request.multiprocessing_context,
            prefetch_factor=request.prefetch_factor,
            in_order=request.in_order,
            timeout=0 if self._transfer else request.timeout,
            pin_memory=request.pin_memory and not self._transfer,
        )

    def _in_mmloads_processes(self, request: LoopOptions) -> Outcomes:
        pinner = self._transfer.pin if self._transfer else None
        session = self._mmload_workers.session(request.work, request.num_workers, pinner)

        async def call(job: Start | Fetch) -> Any:
            return await session.call(job, job.worker)

        stages = _stages(request, request.num_workers, call)
        return self._run(
            request, request.num_workers, stages, _new_scheduler(), Meters(), session.end
        )

    def _in_threads(self, request: LoopOptions) -> Outcomes:
        if not (request.work.is_persistent and self._on_threads):
            self._on_threads = self._thread_workers(request.work, request.num_workers)
        workers = [worker.successor() for worker in self._on_threads]
        for number, worker in enumerate(workers):
            worker.set_up_pipe(Start(number, len(workers), request.seeds))
        scheduler, meters = _new_scheduler(), Meters()
        pools = [scheduler.workers(f"worker-{number}", 1) for number in range(len(workers))]
        meter = meters.stage("worker")

        async def call(job: Start | Fetch) -> Any:
            result = await call_on(pools[job.worker], meter.call, workers[job.worker], job)
            if isinstance(result, Failure):
                raise result.opened()
            return result

        stages = _stages(request, len(workers), call)
        return self._run(request, len(workers), stages, scheduler, meters, end=lambda: None)

    def _thread_workers(self, work: WorkerSetup, count: int) -> list[Worker]:
        try:
            return [Worker(own_copy(work, refuses=has_a_position), "thread") for _ in range(count)]
        except Holds as holds:
            if count > 1:
                _log.warning(
                    "The dataset holds a %s, which threads cannot share, so it gets one worker. "
                    "Open it at first use, and each worker will have its own.",
                    holds,
                )
            return [Worker(own_copy(work), "thread", self._file_lock)]

    def _run(
        self,
        request: LoopOptions,
        workers: int,
        stages: list[Any],
        scheduler: Scheduler,
        meters: Meters,
        end: Callable[[], None],
    ) -> Outcomes:
        """Run the stages in the background, followed by a stage that copies or pins each batch."""
        sent = functools.partial(_sent, self._transfer, request.pin_memory)
        with contextlib.ExitStack() as ending:
            ending.callback(end)
            ending.callback(scheduler.close)
            stages = [*stages, Map(name="copy", function=sent, buffer=1)]
            scheduler.use_gpu(gpu_of_rank(self._transfer))
            run = Run(stages, scheduler, meters, STALL_SECONDS)
            ending.callback(run.cancel)
            get = functools.partial(run.get, request.timeout or None)
            return Outcomes(workers, get, ending.pop_all().close)


def _new_scheduler() -> Scheduler:
    torch.get_num_threads()  # Settles this thread's count before the workers change theirs.
    return Scheduler(prepare_thread=use_one_torch_thread)


def _stages(
    request: LoopOptions, workers: int, call: Callable[[Any], Awaitable[Any]]
) -> list[Stage]:
    return [
        Source(name="sampler", items=request.as_jobs(workers), buffer=1),
        Map(
            name="wait",
            function=call,
            concurrency=workers * request.prefetch_factor,
            buffer=0,
            ordered=request.in_order,
            is_measured=False,
        ),
    ]


def _sent(transfer: Transfer | None, pins: bool, outcome: Outcome) -> Outcome:
    if transfer:
        return outcome._replace(value=transfer.send(outcome.value))
    return outcome._replace(value=pin_memory(outcome.value)) if pins else outcome
