"""The kinds of stage. Each one's `run` moves items from one queue to the next."""

import asyncio
import dataclasses
import threading
from collections.abc import AsyncIterable, Awaitable, Callable, Iterable
from typing import Any

from mmload.pipeline.context import IN_MEMORY, StageContext, is_async, next_of
from mmload.pipeline.queue import END, NOTHING, Failure, Queue, Slot
from mmload.pipeline.tuner import Tuner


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

    async def run(self, context: StageContext) -> None:
        """Fill the outbox. The run closes it afterwards, with any `Failure` that this raises."""
        async for item in context.inbox:
            await context.outbox.put(item)
            context.meter.count()


@dataclasses.dataclass(frozen=True, kw_only=True)
class Source(Stage):
    """The first stage, which gives the items of an iterable."""

    items: Iterable[Any] | AsyncIterable[Any]

    async def run(self, context: StageContext) -> None:
        if isinstance(self.items, IN_MEMORY):
            for item in self.items:
                await context.outbox.put(item)
                context.meter.count()
        elif isinstance(self.items, AsyncIterable):
            await context.put_all(self.items, context.outbox)
        else:
            await self._pull_ahead(context, next_of(self.items))

    async def _pull_ahead(self, context: StageContext, next_item: Callable[[None], Any]) -> None:
        """Queue a `next` for every free slot. The one worker makes the calls in order."""

        def pull(_: None) -> Any:
            if (item := next_item(None)) is END:
                ended.set()
            return item

        ended = threading.Event()
        while not ended.is_set():
            context.start_on_thread(pull, None, await context.outbox.reserve())


@dataclasses.dataclass(frozen=True, kw_only=True)
class Map(Stage):
    """A stage that calls a function on each item, on threads or as coroutines."""

    function: Callable[[Any], Any]

    async def run(self, context: StageContext) -> None:
        if is_async(self.function):
            await self._run_on_loop(context)
        else:
            async for item in context.inbox:
                context.start_on_thread(self.function, item, await context.outbox.reserve())
                del item
                await context.outbox.room()  # An item taken any sooner would be one more in memory.

    async def _run_on_loop(self, context: StageContext) -> None:
        async def fill(slot: Slot, item: Any) -> None:
            context.outbox.fill(slot, await context.meter.await_call(self.function, item))
            context.semaphore.release()

        async for item in context.inbox:
            await context.semaphore.take()
            slot = await context.outbox.reserve()
            context.tasks.create_task(fill(slot, item))
            del item, slot
            await context.outbox.room()


@dataclasses.dataclass(frozen=True, kw_only=True)
class Await(Stage):
    """A stage that awaits a function for one item at a time. Unlike `Map`, it starts no tasks."""

    function: Callable[[Any], Awaitable[Any]]

    async def run(self, context: StageContext) -> None:
        async for item in context.inbox:
            slot = await context.outbox.reserve()
            context.outbox.fill(slot, await context.meter.await_call(self.function, item))
            del item, slot
            await context.outbox.room()


@dataclasses.dataclass(frozen=True, kw_only=True)
class FlatMap(Stage):
    """Expands up to `concurrency` items at once, each lazily.

    To keep the order, an expansion pours into a queue of its own, and empties that into the outbox
    once the expansion before it is done. Unordered ones pour straight into the outbox.
    """

    function: Callable[[Any], Any]

    async def run(self, context: StageContext) -> None:
        async def expand(item: Any, into: Queue) -> None:
            try:
                await context.put_all(await context.call(self.function, item), into)
            except Failure as failure:
                await into.put(failure)

        async def expand_in_turn(item: Any, previous: asyncio.Task[None] | None) -> None:
            own = Queue(self.buffer + 1)
            context.tasks.create_task(expand(item, own)).add_done_callback(lambda _: own.close())
            if previous:
                await previous
            try:
                async for result in own:
                    await context.outbox.put(result)
            except Failure as failure:
                await context.outbox.put(failure)

        last = None
        try:
            async for item in context.inbox:
                await context.semaphore.take()
                work = expand_in_turn(item, last) if self.ordered else expand(item, context.outbox)
                last = context.tasks.create_task(work)
                last.add_done_callback(context.semaphore.release)
        finally:
            if not context.cancelled.is_set():  # The outbox stays open for the last expansions.
                await context.semaphore.all_back()


@dataclasses.dataclass(frozen=True, kw_only=True)
class Batch(Stage):
    """A stage that gathers items into lists."""

    size: int
    max_wait: float | None

    async def run(self, context: StageContext) -> None:
        async for first in context.inbox:
            items = [first]
            try:
                async with asyncio.timeout(self.max_wait):
                    while len(items) < self.size and (item := await context.inbox.get()) is not END:
                        items.append(item)
            except TimeoutError:
                pass
            except Failure:
                await context.outbox.put(items)  # What came before the failure is still delivered.
                raise
            await context.outbox.put(items)
            context.meter.count()


def keep_if(predicate: Callable[[Any], Any]) -> Callable[[Any], Any]:
    """Turn a predicate into a function for `Map` that drops the items it rejects."""

    async def keep_async(item: Any) -> Any:
        return item if await predicate(item) else NOTHING

    return keep_async if is_async(predicate) else lambda item: item if predicate(item) else NOTHING
