"""Makes a loader's batches: in the caller, on threads, or in helper processes."""

import contextlib
import dataclasses
import enum
import functools
from collections.abc import Callable, Generator, Iterator
from itertools import takewhile

import torch

from mmload.batch.builder import Assembly
from mmload.batch.job import Delivery, samples_in
from mmload.device.buffers import Buffers
from mmload.device.transfer import Transfer, transfer_to
from mmload.executors.auto import Hiring
from mmload.executors.counts import Threads, WorkerCounts
from mmload.executors.torch_threads import one_torch_thread
from mmload.loader.advice import NO_THREADS, remedy
from mmload.loader.cache import LoaderCache
from mmload.loader.device_stage import DeviceStage
from mmload.loader.planner import Supply
from mmload.loader.solo import SOLO, Solo
from mmload.order.plan import Place, Step
from mmload.pipeline import machine
from mmload.pipeline.meters import Meters
from mmload.pipeline.run import Run
from mmload.pipeline.stages import Map, Source
from mmload.pipeline.stats import Stats
from mmload.samplers.base import Sampler, SamplerOptions
from mmload.storage.storage import Storage

Deliveries = Generator[Delivery, None, None]

_BATCHES_AHEAD = 2
_SOLO_AHEAD = 16  # Handing the GIL over costs as much as a small batch, so do it for many.


class _Way(enum.Enum):
    """Who makes the batches. They are the same in each way, so it may change between any two."""

    STAGES = "each stage's own threads"
    SOLO = "one thread for all stages"
    HELPERS = "helper processes"


class Production:
    """Lasts as long as its loader, so that all it starts stays warm. Only the consumer calls it."""

    def __init__(
        self,
        *,
        finishing: DeviceStage,
        feed: Sampler,
        batching: SamplerOptions,
        storage: Storage,
        caching: LoaderCache,
        staffing: WorkerCounts,
        device: torch.device | None,
    ) -> None:
        self.meters = Meters(weigh=samples_in)
        self._finishing = finishing
        self._feed = feed
        self._options = batching
        self._storage = storage
        self._caching = caching
        self._hiring = Hiring(staffing, finishing.recipe, storage, caching, batching, self.meters)
        self._threads = Threads(staffing.threads, is_tuned=staffing.is_tuned)
        may_go_solo = staffing.is_tuned and machine.has_gil() and not finishing.decodes
        self._solo = Solo(self.meters, is_allowed=may_go_solo)
        self._device = device
        self._transfer: Transfer | None = None
        self._buffers = Buffers()
        self._next_supply = self._new_supply()

    def deliveries(self, place: Place) -> Deliveries:
        """Yield the rest of an epoch."""
        if self._device and not self._transfer:  # By now the rank has chosen its GPU.
            self._transfer = transfer_to(self._device)
            self._buffers, self._hiring.pinner = self._transfer.buffers(), self._transfer.pin
        machine.release_now_and_then()
        make = self._on_workers if self._hiring.staffing.threads else self._in_the_caller
        with contextlib.closing(make(place)) as making:
            for delivery in making:
                if self._transfer:
                    self._transfer.receive(delivery.batch)
                yield delivery

    def stats(self) -> Stats:
        staffing, idle = self._hiring.staffing, {SOLO}
        if self.meters.work(SOLO).items > self.meters.work("decode").items:
            idle = self.meters.stages.copy().keys() - {SOLO, "device"}
        advise = functools.partial(remedy, self._finishing, staffing, self._caching)
        stats = self.meters.snapshot(advise, idle)
        return stats if staffing.threads else dataclasses.replace(stats, advice=NO_THREADS)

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
        """When another way becomes the best, a run stops taking steps, and a new one follows it."""
        torch.get_num_threads()  # Settles this thread's count before the workers change theirs.
        epoch, is_outdated = place.epoch, True

        def goes_on(_: list[Step]) -> bool:
            return not is_outdated

        while is_outdated and place.epoch == epoch:
            way, is_outdated = self._best_way(), False
            supply, self._next_supply = self._next_supply, self._new_supply()
            windows = self._feed.windows_ahead(place, self._next_supply.locate_early)
            self._solo.begin()
            with contextlib.closing(self._run(way, supply, takewhile(goes_on, windows))) as run:
                for delivery in run:
                    if self._feed.can_jump and way is not _Way.HELPERS and not is_outdated:
                        self._solo.count(delivery.samples, is_remote=supply.has_gone_remote)
                        is_outdated = self._best_way() is not way
                    place = delivery.step.after
                    yield delivery

    def _best_way(self) -> _Way:
        if self._hiring.try_to_hire():
            return _Way.HELPERS
        return _Way.SOLO if self._solo.is_on else _Way.STAGES

    def _run(self, way: _Way, supply: Supply, windows: Iterator[list[Step]]) -> Deliveries:
        with contextlib.ExitStack() as ending:
            ending.callback(supply.cancel)
            match way:
                case _Way.STAGES:
                    ahead = 1 if self._transfer else _BATCHES_AHEAD
                    assembling = self._assembly(supply).stages(self._threads, ahead=ahead)
                    stages = supply.stages(windows) + assembling
                case _Way.SOLO:
                    made = self._assembly(supply).make_each(supply.drafts(windows))
                    stages = [Source(name=SOLO, items=made, buffer=_SOLO_AHEAD)]
                case _Way.HELPERS:
                    delegated = ending.enter_context(self._hiring.stages(supply))
                    stages = supply.stages(windows) + delegated
            if self._transfer:
                # nvJPEG keeps its thread busy, so a second one works on the next batch.
                count = 1 + self._finishing.decodes
                finish = self._finisher(supply)
                stages.append(Map(name="device", function=finish, concurrency=count, buffer=1))
            scheduler, stall_warning = self._storage.scheduler, self._options.stall_warning
            yield from Run(stages, scheduler, self.meters, stall_warning)

    def _assembly(self, supply: Supply) -> Assembly:
        return Assembly(self._finishing.recipe, supply, self._storage, self._buffers)

    def _new_supply(self) -> Supply:
        recipe = self._finishing.recipe
        return Supply(recipe, self._feed, self._storage, self._caching, self._options)

    def _finisher(self, supply: Supply) -> Callable[[Delivery], Delivery]:
        recipe = self._finishing.careful_recipe
        careful = Assembly(recipe, supply, self._storage, self._buffers)

        def remake(step: Step) -> Delivery:
            return next(careful.make_each(supply.drafts([[step]])))

        assert self._transfer
        return functools.partial(self._finishing.finish, self._transfer, remake)
