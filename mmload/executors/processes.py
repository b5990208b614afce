"""Runs an assembly in helper processes. The first half here is theirs, the rest the parent's."""

import dataclasses
import pickle
from collections import defaultdict, deque
from collections.abc import Generator, Iterable, Iterator
from typing import Any, NamedTuple

from mmload.batch.builder import Assembly
from mmload.batch.job import Delivery, Draft, Row, samples_in
from mmload.batch.spec import BatchSpec
from mmload.executors.counts import Threads, WorkerCounts
from mmload.executors.torch_threads import use_one_torch_thread
from mmload.loader.planner import Supply
from mmload.order.plan import Pick, Step
from mmload.pipeline import machine
from mmload.pipeline.meters import Meters, Work
from mmload.pipeline.run import Run
from mmload.pipeline.scheduler import Scheduler
from mmload.pipeline.stages import Map, Source, Stage
from mmload.pipeline.tracer import Span
from mmload.processes.messages import returnable
from mmload.processes.pool import ProcessPool
from mmload.processes.server import Parent
from mmload.storage.storage import Fetched, Storage

_JOBS_EACH = 2  # So that a helper's threads have the next batch to turn to.


class _Report(NamedTuple):
    """What a helper's stages have done since its last batch."""

    stages: dict[str, tuple[int, Work]]
    spans: list[Span]


def assemble(
    recipe: BatchSpec,
    staffing: WorkerCounts,
    keeps_decoded: bool,
    stall_warning: float | None,
    drafts: Iterable[Draft],
    parent: Parent,
) -> Generator[tuple[Delivery, _Report], None, None]:
    """Be a helper's work for one run, once the first four arguments are bound."""
    machine.release_now_and_then()
    # Each loop has its own threads: an unfinished one keeps a thread waiting for its next job.
    scheduler = Scheduler(use_one_torch_thread)
    storage = Storage(recipe.registry, parent.preloaded[0], scheduler)
    assembly = Assembly(recipe, _AskingSupplier(parent, keeps_decoded), storage, parent.buffers)
    count = staffing.threads_each
    threads = parent.kept.setdefault(
        "threads", Threads(count, is_tuned=staffing.is_tuned, cores=count)
    )
    source = Source(name="jobs", items=drafts, buffer=0, is_measured=False)
    meters = Meters(weigh=samples_in)
    reports = _reports(meters, meters.tracer.start())
    try:
        run = Run([source, *assembly.stages(threads, ahead=1)], scheduler, meters, stall_warning)
        for delivery in run:
            yield delivery, next(reports)
    finally:
        scheduler.stop()


def _reports(meters: Meters, spans: deque[Span]) -> Iterator[_Report]:
    told: dict[str, Work] = defaultdict(Work)
    while True:
        stages = {}
        for name, meter in meters.stages.items():
            work = meter.work()
            stages[name], told[name] = (meter.concurrency, work - told[name]), work
        taken = [spans.popleft() for _ in range(len(spans))]
        yield _Report(stages, [span for span in taken if span[0] in stages])


@dataclasses.dataclass(frozen=True)
class _AskingSupplier:
    parent: Parent
    keeps_decoded: bool
    is_cancelled = False  # A helper stops its scheduler instead.

    def stand_ins(self, pick: Pick) -> Iterator[tuple[Row, Fetched]]:
        while candidate := self.parent.ask(pick):
            yield candidate

    def offer(self, decoded: Iterable[Row], fetched: Fetched) -> None:
        if self.keeps_decoded:
            bare = [dataclasses.replace(row, values=None, error=None) for row in decoded]
            # Pickled here, so that the parent's cache gets copies, and holds no shared memory.
            self.parent.ask(returnable((bare, fetched)))


class Delegation:
    """One run's use of the helpers. Its stage takes the place of an assembly's."""

    def __init__(self, crew: ProcessPool, work: bytes, supply: Supply, meters: Meters) -> None:
        self._helpers = len(crew)
        self._supply = supply
        self._meters = meters
        self._picks: dict[Pick, Pick] = {}  # Those under way, from their copies in the helpers.
        self._searches: dict[Pick, Iterator[tuple[Row, Fetched]]] = {}
        self._shift = crew.session(work, self._answer)

    def stages(self) -> list[Stage]:
        jobs = _JOBS_EACH * self._helpers
        return [
            Map(name="helpers", function=self._make, concurrency=jobs, buffer=1, is_measured=False)
        ]

    def close(self) -> None:
        self._shift.end()

    async def _make(self, draft: Draft) -> Delivery:
        step, job = draft.step, draft.taken()
        job.step = Step([], step.seed, step.after)  # A stream's steps hold whole samples.
        self._picks |= {pick: pick for pick in step.picks}
        try:
            (batch, _, *counts), report = await self._shift.call(job)
        finally:
            for pick in step.picks:
                self._picks.pop(pick, None)
                self._searches.pop(pick, None)
        for name, (concurrency, work) in report.stages.items():
            meter = self._meters.stage(name)
            meter.change(concurrency=concurrency * self._helpers)
            meter.add(work)
        for span in report.spans:  # All processes of a machine read the same clock.
            self._meters.tracer.record(*span)
        return Delivery(batch, step, *counts)

    def _answer(self, question: Pick | bytes) -> Any:
        if isinstance(question, bytes):
            return self._supply.offer(*pickle.loads(question))
        search = self._supply.stand_ins(self._picks[question])
        return next(self._searches.setdefault(question, search), None)
