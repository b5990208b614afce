"""The stages that make a loader's batches, and the code that runs them for one epoch.

Sampler -Step-> locate -Job-> fetch -Job-> Executor(BatchBuilder) -Result-> device -> Loader
"""

import contextlib
import dataclasses
import functools
from collections.abc import Callable, Generator, Iterable
from typing import Any

import torch

from mmload.batch.builder import BatchBuilder
from mmload.batch.job import Result, count_samples
from mmload.batch.locator import Locator
from mmload.batch.spec import BatchSpec
from mmload.device.buffers import Buffers
from mmload.device.torch_threads import with_one_torch_thread
from mmload.executors.auto import AutoExecutor
from mmload.executors.base import Cluster, Execute, Executor, RemoteWork
from mmload.executors.counts import WorkerCounts
from mmload.executors.processes import Helpers, ProcessExecutor
from mmload.executors.threads import ThreadExecutor, tuners_for
from mmload.loader.cache import LoaderCache
from mmload.loader.device_stage import DeviceStage
from mmload.loader.fetcher import Fetcher
from mmload.loader.planner import LocatingPlanner, PlannedStep, Planner
from mmload.order.plan import Place, Step
from mmload.pipeline import machine
from mmload.pipeline.groups import in_groups, ungrouped
from mmload.pipeline.meters import Meters
from mmload.pipeline.queue import Failure, bytes_in
from mmload.pipeline.ranks import local_ranks
from mmload.pipeline.run import Run
from mmload.pipeline.stages import Await, FlatMap, Map, Source, Stage
from mmload.samplers.base import Sampler, SamplerOptions
from mmload.samplers.packs import Packs
from mmload.storage.storage import Storage

_SAMPLES_LOCATED = 256  # Remote files are asked for once they are located, which hides latency.
_MOST_BATCHES_LOCATED = 64
_SOLO_SAMPLES = 1024  # Waking another thread costs as much as a tiny batch, so do it for many.
_SOLO_PACKED_BATCHES = 8  # These may take megabytes each.


@dataclasses.dataclass(slots=True)
class FinishedStep:
    """A step with its batch."""

    step: Step
    result: Result

    @property
    def size(self) -> int:
        return self.result.size

    @property
    def nbytes(self) -> int:
        return bytes_in(self.result.batch)


FinishedSteps = Generator[FinishedStep, None, None]


@dataclasses.dataclass(kw_only=True)
class Stages:
    """A loader's stages, which keep their threads, processes and buffers from epoch to epoch.

    Call `run_epoch` from the user's thread.
    """

    locator: Locator
    sampler: Sampler
    options: SamplerOptions
    cache: LoaderCache
    device: DeviceStage
    count_workers: Callable[[], WorkerCounts]
    cluster: Cluster | None
    storage: Storage
    read_ahead: int
    has_long_files: bool = False  # Whether decoding has fetched ranges of remote files.
    remote_workers: tuple[int, int] = (0, 0)  # At the latest batch: running, and asked for.

    def __post_init__(self) -> None:
        packs = self.options.batch_sampler
        self.device.spec.check_packing(packs._rule.pad_values if isinstance(packs, Packs) else None)
        self.meters = Meters(weigh=count_samples)
        self._size_for_machine()
        if self.cluster is not None:
            self._check_cluster()
        # The disk cache is on this machine, so its misses are fetched here too.
        self._workers_fetch = bool(self.cluster and not self.cache.disk)
        self._has_run, self._local_ranks = False, local_ranks()
        self._buffers = Buffers()
        self._fetcher = Fetcher(self.storage, self.cache.disk)
        self._new_planner = functools.partial(
            LocatingPlanner if self._workers_fetch else Planner,
            *(self.locator, self.sampler, self.cache, self.storage, self._fetcher),
            window_size=self.options.window_size,
            read_ahead=self.read_ahead,
        )
        self._next_planner = self._new_planner()

    def run_epoch(self, place: Place) -> FinishedSteps:
        """Yield the finished steps from a place to the end of its epoch."""
        # Lightning starts the other ranks only after the loaders have been made.
        if not self._has_run and self._local_ranks != local_ranks():
            self._size_for_machine()
        self._has_run = True
        if transfer := self.device.connect():  # By now the rank has chosen its GPU.
            self._buffers, self._helpers.pinner = transfer.buffers(), transfer.pin
        self._helpers.gpu = self.device.gpu
        machine.release_now_and_then()
        torch.get_num_threads()  # Settles this thread's count before the workers change theirs.
        planner, self._next_planner = self._next_planner, self._new_planner()
        self._fetcher.begin_epoch()
        builder = self._builder(self.device.spec, planner)
        with contextlib.ExitStack() as ending:
            ending.callback(planner.cancel)
            ending.callback(builder.cancel)
            finished_steps = self._start(place, planner, builder, ending)
            for finished in ending.enter_context(contextlib.closing(finished_steps)):
                self.device.receive(finished.result.batch)
                yield finished

    def close(self) -> None:
        self.storage.scheduler.close()
        self.meters.stop_all()
        self._buffers.clear()

    def _size_for_machine(self) -> None:
        self.counts = counts = self.count_workers()
        spec, stall_warning = self.device.spec, self.options.stall_warning
        self._helpers = Helpers(
            counts, spec, self.storage, self.meters, stall_warning, self.read_ahead
        )
        self._tuners = tuners_for(counts.threads) if counts.is_tuned else {}

    def _check_cluster(self) -> None:
        if not isinstance(self.cluster, Cluster):
            raise TypeError(
                f"executor={self.cluster!r} must be an mmload.integrations.ray.RayExecutor."
            )
        if not self.counts.threads:
            raise ValueError("threads=0 works in the caller, so it cannot go with executor=.")
        if not self.counts.is_optional and self.counts.helpers:
            raise ValueError("Choose one of processes and executor.")
        if self.device.decodes:
            raise ValueError(
                'Image(decode="cuda") decodes on this machine, which leaves executor= nothing to '
                "do. Choose one of the two."
            )

    def _start(
        self, place: Place, planner: Planner, builder: BatchBuilder, ending: contextlib.ExitStack
    ) -> FinishedSteps:
        if self.cluster or (self.counts.threads and not self.counts.is_solo):
            executor = ending.enter_context(contextlib.closing(self._executor(builder, planner)))
            windows = self.sampler.windows_ahead(place, self._next_planner.locate_early)
            return self._run(self._stages(windows, planner, executor))
        made = self._one_by_one(self.sampler.windows(place), planner, builder)
        if not self.counts.threads:
            return with_one_torch_thread(made)
        is_packed = bool(self.device.spec.packed)
        size = _SOLO_PACKED_BATCHES if is_packed else _SOLO_SAMPLES // self.options.batch_size
        groups = in_groups(made, size)
        return ungrouped(self._run([Source(name="solo", items=groups, buffer=1)]))

    def _builder(self, spec: BatchSpec, planner: Planner) -> BatchBuilder:
        return BatchBuilder(
            spec, self.storage, self._buffers, planner.fetch_remote, self.read_ahead
        )

    def _executor(self, builder: BatchBuilder, planner: Planner) -> Executor:
        counts, scheduler = self.counts, self.storage.scheduler
        if self.cluster:
            work = RemoteWork(
                spec=self.device.spec,
                access=self.storage.access,
                threads=self.options.threads,
                fetches=self._workers_fetch,
                widest_gap=self.sampler.widest_gap,
                window_size=self.options.window_size,
                read_ahead=self.read_ahead,
                stall_warning=self.options.stall_warning,
            )
            return self.cluster._executor(work, self.storage, self.meters, self._buffers)
        self._helpers.replace_lost()
        if counts.helpers and not counts.is_optional:
            return ProcessExecutor(self._helpers, planner.fetch_remote)
        on_threads = ThreadExecutor(builder, counts.threads, self._tuners, scheduler, self.meters)
        if counts.helpers:
            return AutoExecutor(on_threads, self._helpers, planner.fetch_remote)
        return on_threads

    def _stages(
        self, windows: Iterable[list[Step]], planner: Planner, executor: Executor
    ) -> list[Stage]:
        def locate(window: list[Step]) -> list[PlannedStep | Failure]:
            located = planner.locate(window)
            executor.expect([each.job for each in located if isinstance(each, PlannedStep)])
            return located

        async def make(planned: PlannedStep) -> FinishedStep:
            result = await executor.run(planned.job, planner.stand_ins(planned))
            planner.release(planned)
            self.remote_workers = executor.remote_workers
            return self._finish(planned, result)

        located = min(_SAMPLES_LOCATED // self.options.batch_size, _MOST_BATCHES_LOCATED)
        stages: list[Stage] = [
            Source(name="order", items=windows, buffer=0),
            # The next window is located, and so fetched, while this one is used.
            FlatMap(
                name="locate",
                function=locate,
                concurrency=1 + self.sampler.has_windows,
                buffer=located if self.options.batch_sampler is None else 8,
            ),
            Await(
                name="fetch", function=planner.fetch, buffer=0, is_measured=not self._workers_fetch
            ),
            Execute(executor=executor, function=make, buffer=1 if self.device.is_used else 2),
        ]
        if self.device.is_used:
            # nvJPEG keeps its thread busy, so a second one works on the next batch.
            send, count = functools.partial(self._send, planner), 1 + self.device.decodes
            stages.append(Map(name="device", function=send, concurrency=count, buffer=1))
        return stages

    def _one_by_one(
        self, windows: Iterable[list[Step]], planner: Planner, builder: BatchBuilder
    ) -> FinishedSteps:
        """Take each step through the same stages in turn, on the calling thread."""
        for window in windows:
            for planned in planner.locate(window):
                with self.device.on_gpu():
                    finished = self._build(planner, planner.fetch_now(planned), builder)
                yield self._send(planner, finished) if self.device.is_used else finished

    def _run(self, stages: list[Stage]) -> Generator[Any, None, None]:
        self.storage.scheduler.use_gpu(self.device.gpu)
        yield from Run(stages, self.storage.scheduler, self.meters, self.options.stall_warning)

    def _build(self, planner: Planner, planned: PlannedStep, builder: BatchBuilder) -> FinishedStep:
        return self._finish(planned, builder.build(planned.job, planner.stand_ins(planned)))

    def _finish(self, planned: PlannedStep, result: Result) -> FinishedStep:
        self.has_long_files |= planned.job.has_long_files
        if result.kept:
            self.cache.fill(planned.misses, result.kept)
            result = result._replace(kept=None)
        return FinishedStep(planned.step, result)

    def _send(self, planner: Planner, finished: FinishedStep) -> FinishedStep:
        def remake_on_cpu() -> Result:
            builder = self._builder(self.device.cpu_spec, planner)
            planned = planner.fetch_now(planner.locate([finished.step])[0])
            return self._build(planner, planned, builder).result

        result = self.device.send(finished.result, finished.step.seed, remake_on_cpu)
        return FinishedStep(finished.step, result)
