"""The kinds of stage. Each is a recipe whose `run` moves items from one queue to the next."""

import asyncio
import dataclasses
import threading
from collections.abc import AsyncIterable, Callable, Iterable
from typing import Any

from mmload.pipeline.queue import END, NOTHING, Failure, Queue, Slot
from mmload.pipeline.station import IN_MEMORY, Station, is_async, next_of
from mmload.pipeline.tuning import Tuner


@dataclasses.dataclass(frozen=True, kw_only=True)
class Stage:
    """The options that all stages share.

    Attributes:
        concurrency: The most calls at once, or with a `tuner` the number to start from.
        buffer: How many results may wait in the outbox.
        is_measured: False keeps a stage that only waits out of the stats and the stall reports.
    """

    name: str
    concurrency: int = 1
    tuner: Tuner | None = None
    buffer: int
    ordered: bool = True
    is_measured: bool = True

    def capacity(self, concurrency: int) -> int:
        """Return how many items the stage may hold. A buffer grows along with a tuned stage."""
        grows = self.buffer and concurrency > self.concurrency
        return concurrency + (max(self.buffer, concurrency) if grows else self.buffer)

    async def run(self, station: Station) -> None:
        """Fill the outbox. The run closes it afterwards, with any `Failure` that this raises."""
        async for item in station.inbox:
            await station.outbox.put(item)
            station.meter.count()


@dataclasses.dataclass(frozen=True, kw_only=True)
class Source(Stage):
    items: Iterable[Any] | AsyncIterable[Any]

    async def run(self, station: Station) -> None:
        if isinstance(self.items, IN_MEMORY):
            for item in self.items:
                await station.outbox.put(item)
                station.meter.count()
        elif isinstance(self.items, AsyncIterable):
            await station.pour(self.items, station.outbox)
        else:
            await self._pull_ahead(station, next_of(self.items))

    async def _pull_ahead(self, station: Station, next_item: Callable[[None], Any]) -> None:
        """Queue a `next` for every free slot. The one worker makes the calls in order."""

        def pull(_: None) -> Any:
            if (item := next_item(None)) is END:
                ended.set()
            return item

        ended = threading.Event()
        while not ended.is_set():
            station.start_on_thread(pull, None, await station.outbox.reserve())


@dataclasses.dataclass(frozen=True, kw_only=True)
class Map(Stage):
    function: Callable[[Any], Any]

    async def run(self, station: Station) -> None:
        if is_async(self.function):
            await self._run_on_loop(station)
        else:
            async for item in station.inbox:
                station.start_on_thread(self.function, item, await station.outbox.reserve())
                del item
                await station.outbox.room()  # An item taken any sooner would be one more in memory.

    async def _run_on_loop(self, station: Station) -> None:
        async def fill(slot: Slot, item: Any) -> None:
            station.outbox.fill(slot, await station.meter.await_call(self.function, item))
            station.turns.give_back()

        async for item in station.inbox:
            await station.turns.take()
            slot = await station.outbox.reserve()
            station.tasks.create_task(fill(slot, item))
            del item, slot
            await station.outbox.room()


@dataclasses.dataclass(frozen=True, kw_only=True)
class FlatMap(Stage):
    """Expands up to `concurrency` items at once, each lazily.

    To keep the order, an expansion pours into a queue of its own, and empties that into the outbox
    once the expansion before it is done. Unordered ones pour straight into the outbox.
    """

    function: Callable[[Any], Any]

    async def run(self, station: Station) -> None:
        async def expand(item: Any, into: Queue) -> None:
            try:
                await station.pour(await station.call(self.function, item), into)
            except Failure as failure:
                await into.put(failure)

        async def expand_in_turn(item: Any, previous: asyncio.Task[None] | None) -> None:
            own = Queue(self.buffer + 1)
            station.tasks.create_task(expand(item, own)).add_done_callback(lambda _: own.close())
            if previous:
                await previous
            try:
                async for result in own:
                    await station.outbox.put(result)
            except Failure as failure:
                await station.outbox.put(failure)

        last = None
        try:
            async for item in station.inbox:
                await station.turns.take()
                work = expand_in_turn(item, last) if self.ordered else expand(item, station.outbox)
                last = station.tasks.create_task(work)
                last.add_done_callback(station.turns.give_back)
        finally:
            if not station.cancelled.is_set():  # The outbox stays open for the last expansions.
                await station.turns.all_back()


@dataclasses.dataclass(frozen=True, kw_only=True)
class Batch(Stage):
    size: int
    max_wait: float | None

    async def run(self, station: Station) -> None:
        async for first in station.inbox:
            items = [first]
            try:
                async with asyncio.timeout(self.max_wait):
                    while len(items) < self.size and (item := await station.inbox.get()) is not END:
                        items.append(item)
            except TimeoutError:
                pass
            except Failure:
                await station.outbox.put(items)  # What came before the failure is still delivered.
                raise
            await station.outbox.put(items)
            station.meter.count()


def keep_if(predicate: Callable[[Any], Any]) -> Callable[[Any], Any]:
    """Turn a predicate into a function for `Map` that drops the items it rejects."""

    async def keep_async(item: Any) -> Any:
        return item if await predicate(item) else NOTHING

    return keep_async if is_async(predicate) else lambda item: item if predicate(item) else NOTHING
