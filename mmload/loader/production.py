"""Makes a loader's batches: in the caller, on threads, or in helper processes."""

import contextlib
import dataclasses
import functools
import logging
from collections.abc import Callable, Generator

import torch

from mmload.device.buffers import Buffers
from mmload.device.transfer import Transfer, transfer_to
from mmload.errors import Error
from mmload.helpers.crew import Crew
from mmload.helpers.messages import sendable
from mmload.loader.advice import NO_THREADS, remedy
from mmload.loader.assembly import Assembly
from mmload.loader.caching import Caching
from mmload.loader.delegating import Delegation, work_for_helpers
from mmload.loader.feed import Batching, Feed
from mmload.loader.finishing import Finishing
from mmload.loader.solo import SOLO, Solo, Spell
from mmload.loader.staffing import Staffing, Threads
from mmload.loader.supply import Supply
from mmload.loader.torch_threads import one_torch_thread
from mmload.loader.work import Delivery, samples_in
from mmload.order.plan import Place, Step
from mmload.pipeline import machine
from mmload.pipeline.meters import Meters
from mmload.pipeline.run import Run
from mmload.pipeline.stages import Map, Source
from mmload.pipeline.stats import Stats
from mmload.storage.storage import Storage

Deliveries = Generator[Delivery, None, None]

_log = logging.getLogger("mmload")

_BATCHES_AHEAD = 2
_SOLO_AHEAD = 16  # Handing the GIL over costs as much as a small batch, so do it for many.
_SENDING = 5e-5  # Seconds that a sample costs this process even with helpers.
_WORTH_HELPERS = 2.0  # Seconds of reading and decoding. Helpers take about as long to start.


class Production:
    """Lasts as long as its loader, so that all it starts stays warm. Only the consumer calls it."""

    def __init__(
        self,
        *,
        finishing: Finishing,
        feed: Feed,
        batching: Batching,
        storage: Storage,
        caching: Caching,
        staffing: Staffing,
        device: torch.device | None,
    ) -> None:
        self.meters = Meters(weigh=samples_in)
        self._finishing = finishing
        self._feed = feed
        self._batching = batching
        self._storage = storage
        self._caching = caching
        self._staffing = staffing
        self._threads = Threads(staffing.threads, is_tuned=staffing.is_tuned)
        self._solo = Solo(self.meters)
        self._may_go_solo = (
            staffing.is_tuned and feed.can_jump and machine.has_gil() and not finishing.decodes
        )
        self._device = device
        self._stall_warning = batching.stall_warning
        self._transfer: Transfer | None = None
        self._buffers = Buffers()
        self._next_supply = self._new_supply()

    def deliveries(self, place: Place) -> Deliveries:
        """Yield the rest of an epoch."""
        if self._device and not self._transfer:  # By now the rank has chosen its GPU.
            self._transfer = transfer_to(self._device)
            self._buffers = self._transfer.buffers()
        machine.release_now_and_then()
        making = self._on_workers(place) if self._staffing.threads else self._in_the_caller(place)
        with contextlib.closing(making):
            for delivery in making:
                if self._transfer:
                    self._transfer.receive(delivery.batch)
                yield delivery

    def stats(self) -> Stats:
        circumstances = self._finishing, self._staffing, self._caching
        idle = {SOLO}
        if self.meters.work(SOLO).items > self.meters.work("decode").items:
            idle = self.meters.stages.copy().keys() - {SOLO, "device"}
        stats = self.meters.snapshot(functools.partial(remedy, *circumstances), idle)
        return stats if self._staffing.threads else dataclasses.replace(stats, advice=NO_THREADS)

    def close(self) -> None:
        self._storage.scheduler.close()
        self.meters.stop_all()
        self._buffers.clear()

    def _in_the_caller(self, place: Place) -> Deliveries:
        supply = self._new_supply()
        made = self._assembly(supply).make_each(supply.drafts(self._feed.windows(place)))
        finish = self._finisher(supply) if self._transfer else lambda delivery: delivery
        try:
            while True:
                with one_torch_thread():
                    if (delivery := next(made, None)) is None:
                        return
                    delivery = finish(delivery)
                yield delivery
        finally:
            supply.cancel()

    def _on_workers(self, place: Place) -> Deliveries:
        """Work on threads until there are helpers. Both give the same batches."""
        torch.get_num_threads()  # Settles this thread's count before the workers change theirs.
        if not (work := self._work_for_helpers()):
            with contextlib.closing(self._on_threads(place)) as on_threads:
                for delivery in on_threads:
                    yield delivery
                    if self._feed.can_jump and (work := self._work_for_helpers()):
                        _log.info("The loader moves to %d helpers.", self._staffing.helpers)
                        place = delivery.step.after
                        break
        if work:
            crew = self._crew()
            try:
                yield from self._run(place, work)
            except Exception:
                if crew.has_lost_one():  # Now that the user knows, the next loop gets new helpers.
                    self._storage.scheduler.discard(Crew)
                raise

    def _on_threads(self, place: Place) -> Deliveries:
        """A run stops taking steps when `Solo` changes its mind, and the next takes over."""
        solo, epoch, spell = self._solo, place.epoch, None
        while place.epoch == epoch and spell is not solo.spell:
            supply, spell = self._next_supply, solo.spell
            solo.begin()
            with contextlib.closing(self._run(place, spell)) as deliveries:
                for delivery in deliveries:
                    if self._may_go_solo and spell is solo.spell:
                        solo.count(delivery.samples, is_remote=supply.has_gone_remote)
                    place = delivery.step.after
                    yield delivery

    def _run(self, place: Place, way: Spell | bytes) -> Deliveries:
        """`way` is the work for helpers, or else the spell that the run lasts for."""
        supply, self._next_supply = self._next_supply, self._new_supply()
        windows = self._feed.with_head_start(place, self._next_supply.locate_early)
        ahead = 1 if self._transfer else _BATCHES_AHEAD
        with contextlib.ExitStack() as ending:
            ending.callback(supply.cancel)
            if isinstance(way, bytes):
                delegation = Delegation(self._crew(), way, supply, self.meters)
                ending.callback(delegation.end)
                stages = supply.stages(windows) + delegation.stages()
            else:
                assembly = self._assembly(supply)
                ending.callback(assembly.cancelled.set)
                windows = self._solo.during(way, windows)
                if way.is_solo:
                    made = assembly.make_each(supply.drafts(windows))
                    stages = [Source(name=SOLO, items=made, buffer=_SOLO_AHEAD)]
                else:
                    stages = supply.stages(windows) + assembly.stages(self._threads, ahead=ahead)
            if self._transfer:
                # nvJPEG keeps its thread busy, so a second one works on the next batch.
                count = 1 + self._finishing.decodes
                finish = self._finisher(supply)
                stages.append(Map(name="device", function=finish, concurrency=count, buffer=1))
            yield from Run(stages, self._storage.scheduler, self.meters, self._stall_warning)

    def _assembly(self, supply: Supply) -> Assembly:
        return Assembly(self._finishing.recipe, supply, self._storage, self._buffers)

    def _new_supply(self) -> Supply:
        recipe = self._finishing.recipe
        return Supply(recipe, self._feed, self._storage, self._caching, self._batching)

    def _finisher(self, supply: Supply) -> Callable[[Delivery], Delivery]:
        recipe = self._finishing.careful_recipe
        careful = Assembly(recipe, supply, self._storage, self._buffers)

        def remake(step: Step) -> Delivery:
            return next(careful.make_each(supply.drafts([[step]])))

        assert self._transfer
        return functools.partial(self._finishing.finish, self._transfer, remake)

    def _work_for_helpers(self) -> bytes | None:
        """Return the loop's work if helpers are to take it now. Start them once that pays."""
        staffing = self._staffing
        if not staffing.helpers:
            return None
        if not staffing.is_optional:
            return self._pickled_work()
        try:
            local = [self.meters.work(name) for name in ("read", "decode", SOLO)]
            if sum(work.took - work.items * _SENDING for work in local) < _WORTH_HELPERS:
                return None
            return self._pickled_work() if self._crew().is_ready() else None
        except Error as error:
            _log.info("The loader stays on threads. %s", error)
            self._staffing = staffing._replace(helpers=0)
            return None

    def _pickled_work(self) -> bytes:
        recipe = self._finishing.recipe
        return work_for_helpers(recipe, self._staffing, self._next_supply, self._stall_warning)

    def _crew(self) -> Crew:
        def start() -> Crew:
            # Loading the recipe before any work proves that it can be, and imports what it needs.
            preloaded = sendable((self._storage.access, self._finishing.recipe))
            pinner = self._transfer.pin if self._transfer else None
            return Crew(self._staffing.helpers, scheduler, preloaded, pinner)

        scheduler = self._storage.scheduler
        return scheduler.resource(Crew, start)
