"""Runs an assembly in helper processes. The first half here is theirs, the rest the parent's."""

import dataclasses
import functools
import pickle
from collections.abc import Generator, Iterable, Iterator
from typing import Any

from mmload.helpers.crew import Crew
from mmload.helpers.messages import returnable, sendable
from mmload.helpers.serving import Parent
from mmload.loader.assembly import Assembly
from mmload.loader.recipe import Recipe
from mmload.loader.supply import Supply
from mmload.loader.torch_threads import use_one_torch_thread
from mmload.loader.work import Delivery, Draft, Row
from mmload.order.plan import Pick, Step
from mmload.pipeline.run import Run
from mmload.pipeline.scheduler import Scheduler
from mmload.pipeline.stages import Map, Source, Stage
from mmload.pipeline.stats import Meters
from mmload.storage.storage import Fetched, Storage

_JOBS_EACH = 2  # So that a helper's threads have the next batch to turn to.


def _assemble(
    recipe: Recipe,
    threads: int,
    keeps_decoded: bool,
    stall_warning: float | None,
    drafts: Iterable[Draft],
    parent: Parent,
) -> Generator[Any, None, None]:
    # Each loop has its own threads: an unfinished one keeps a thread waiting for its next job.
    scheduler = Scheduler(use_one_torch_thread)
    storage = Storage(recipe.registry, parent.preloaded[0], scheduler)
    assembly = Assembly(
        recipe, _AskingSupplier(parent, keeps_decoded), storage, parent.buffers, threads
    )
    meters = Meters()
    source = Source(name="jobs", items=drafts, buffer=0, is_measured=False)
    try:
        for delivery in Run([source, *assembly.stages(ahead=1)], scheduler, meters, stall_warning):
            yield delivery, meters.drained()
    finally:
        scheduler.stop()


@dataclasses.dataclass(frozen=True)
class _AskingSupplier:
    parent: Parent
    keeps_decoded: bool

    def stand_ins(self, pick: Pick) -> Iterator[tuple[Row, Fetched]]:
        while candidate := self.parent.ask(pick):
            yield candidate

    def offer(self, decoded: Iterable[Row], fetched: Fetched) -> None:
        if self.keeps_decoded:
            bare = [dataclasses.replace(row, values=None, error=None) for row in decoded]
            # Pickled here, so that the parent's cache gets copies, and holds no shared memory.
            self.parent.ask(returnable((bare, fetched)))


def work_for_helpers(
    recipe: Recipe, threads: int, supply: Supply, stall_warning: float | None
) -> bytes:
    """Return a loop's work as it is now, so that helpers see changes made between loops."""
    return sendable(
        functools.partial(_assemble, recipe, threads, supply.keeps_decoded, stall_warning)
    )


class Delegation:
    """One loop's use of the helpers. Its stage takes the place of an assembly's."""

    def __init__(self, crew: Crew, work: bytes, supply: Supply, meters: Meters) -> None:
        self._helpers = len(crew)
        self._supply = supply
        self._meters = meters
        self._picks: dict[Pick, Pick] = {}  # Those under way, from their copies in the helpers.
        self._searches: dict[Pick, Iterator[tuple[Row, Fetched]]] = {}
        self._shift = crew.shift(work, self._answer)

    def stages(self) -> list[Stage]:
        jobs = _JOBS_EACH * self._helpers
        return [
            Map(name="helpers", function=self._make, concurrency=jobs, buffer=1, is_measured=False)
        ]

    def end(self) -> None:
        self._shift.end()

    async def _make(self, draft: Draft) -> Delivery:
        step, job = draft.step, draft.taken()
        job.step = Step([], step.seed, step.after)  # A stream's steps hold whole samples.
        self._picks |= {pick: pick for pick in step.picks}
        try:
            (batch, _, *counts), work_done = await self._shift.call(job)
        finally:
            for pick in step.picks:
                self._picks.pop(pick, None)
                self._searches.pop(pick, None)
        for name, (concurrency, items, busy) in work_done.items():
            self._meters.stage(name, concurrency * self._helpers).count(items, busy)
        return Delivery(batch, step, *counts)

    def _answer(self, question: Pick | bytes) -> Any:
        if isinstance(question, bytes):
            return self._supply.offer(*pickle.loads(question))
        search = self._supply.stand_ins(self._picks[question])
        return next(self._searches.setdefault(question, search), None)
