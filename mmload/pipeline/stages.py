"""The kinds of stage. Each is a recipe whose `run` moves items from one queue to the next."""

import asyncio
import dataclasses
import functools
import inspect
import itertools
import threading
from collections.abc import AsyncIterable, Callable, Iterable
from typing import Any

from mmload.pipeline.queue import END, NOTHING, Failure, Queue, Slot
from mmload.pipeline.scheduler import call_on
from mmload.pipeline.stats import Meter
from mmload.pipeline.workers import Workers

_IN_MEMORY = (list, tuple, range)  # Iterating these cannot block, so the loop does it itself.


@dataclasses.dataclass(frozen=True)
class Station:
    """What one run gives one stage to work with."""

    inbox: Queue
    outbox: Queue
    meter: Meter
    workers: Workers
    tasks: asyncio.TaskGroup
    cancelled: threading.Event

    def start_on_thread(self, function: Callable[[Any], Any], item: Any, slot: Slot) -> None:
        """Have a worker fill the slot. It does so directly, without a trip through the loop."""

        def job() -> None:
            if not self.cancelled.is_set():
                self.outbox.fill(slot, self.meter.call(function, item))

        self.workers.submit(job)

    async def call(self, function: Callable[[Any], Any], item: Any) -> Any:
        """Return a function's result, made on the loop or on a worker, or raise a `Failure`."""
        if is_async(function):
            result = await self.meter.await_call(function, item)
        else:
            result = await call_on(self.workers, self.meter.call, function, item)
        if isinstance(result, Failure):
            raise result
        return result

    async def pour(self, items: Iterable[Any] | AsyncIterable[Any], into: Queue) -> None:
        """Put each of the items into a queue, asking for one only when the last has its place."""
        if isinstance(items, _IN_MEMORY):
            for item in items:
                await into.put(item)
        else:
            next_item = _next_of(items)
            while (item := await self.call(next_item, None)) is not END:
                await into.put(item)


@dataclasses.dataclass(frozen=True, kw_only=True)
class Stage:
    """The options that all stages share.

    Attributes:
        buffer: How many results may wait in the outbox.
        is_measured: False keeps a stage that only waits out of the stats and the stall reports.
    """

    name: str
    concurrency: int = 1
    buffer: int
    ordered: bool = True
    is_measured: bool = True

    def outbox(self) -> Queue:
        capacity = self.concurrency + self.buffer
        return Queue(capacity, floor=self.concurrency, ordered=self.ordered)

    async def run(self, station: Station) -> None:
        """Fill the outbox. The run closes it afterwards, with any `Failure` that this raises."""
        async for item in station.inbox:
            await station.outbox.put(item)
            station.meter.count()


@dataclasses.dataclass(frozen=True, kw_only=True)
class Source(Stage):
    items: Iterable[Any] | AsyncIterable[Any]

    async def run(self, station: Station) -> None:
        if isinstance(self.items, _IN_MEMORY):
            for item in self.items:
                await station.outbox.put(item)
                station.meter.count()
        elif isinstance(self.items, AsyncIterable):
            await station.pour(self.items, station.outbox)
            station.meter.count(-1)  # The call that found the end gave no item.
        else:
            await self._pull_ahead(station, _next_of(self.items))

    async def _pull_ahead(self, station: Station, next_item: Callable[[None], Any]) -> None:
        """Queue a `next` for every free slot. The one worker makes the calls in order."""

        def pull(_: None) -> Any:
            if (item := next_item(None)) is not END:
                return item
            station.meter.count(-1)
            ended.set()
            return NOTHING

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
            async with turns:
                station.outbox.fill(slot, await station.meter.await_call(self.function, item))

        turns = asyncio.Semaphore(self.concurrency)
        async for item in station.inbox:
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

        turns = asyncio.Semaphore(self.concurrency)
        last = None
        try:
            async for item in station.inbox:
                await turns.acquire()
                work = expand_in_turn(item, last) if self.ordered else expand(item, station.outbox)
                last = station.tasks.create_task(work)
                last.add_done_callback(lambda _: turns.release())
        finally:
            if not station.cancelled.is_set():  # The outbox stays open for the last expansions.
                for _ in range(self.concurrency):
                    await turns.acquire()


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


def is_async(function: Callable[..., Any]) -> bool:
    """Tell whether calling this gives a coroutine: an `async def`, or an object that wraps one."""
    while isinstance(function, functools.partial):
        function = function.func
    return any(map(inspect.iscoroutinefunction, (function, type(function).__call__)))


def keep_if(predicate: Callable[[Any], Any]) -> Callable[[Any], Any]:
    """Turn a predicate into a function for `Map` that drops the items it rejects."""

    async def keep_async(item: Any) -> Any:
        return item if await predicate(item) else NOTHING

    return keep_async if is_async(predicate) else lambda item: item if predicate(item) else NOTHING


def _next_of(items: Iterable[Any] | AsyncIterable[Any]) -> Callable[[None], Any]:
    """Return a function that gives the next item, or `END`. Its first call starts the iteration."""
    if not isinstance(items, AsyncIterable):
        iterator = itertools.chain.from_iterable([items])
        return lambda _: next(iterator, END)

    start = functools.cache(lambda: aiter(items))

    async def next_item(_: None) -> Any:
        return await anext(start(), END)

    return next_item
