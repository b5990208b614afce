"""`Pipeline`, the public class that chains concurrent stages over an iterable."""

import contextlib
import copy
import dataclasses
import os
import weakref
from collections.abc import AsyncIterable, AsyncIterator, Callable, Generator, Iterable
from typing import Any, Literal, Self

from mmload import options
from mmload.pipeline.context import is_async
from mmload.pipeline.current_gpu import current_gpu
from mmload.pipeline.machine import usable_cores
from mmload.pipeline.meters import Meters
from mmload.pipeline.queue import END
from mmload.pipeline.run import Run
from mmload.pipeline.scheduler import Scheduler
from mmload.pipeline.stages import Batch, FlatMap, Map, Source, Stage, keep_if
from mmload.pipeline.stats import Stats
from mmload.pipeline.tuner import Tuner

Concurrency = int | Literal["auto"]

_FIRST_COROUTINES = 32
_MOST_COROUTINES = 512  # Each may hold a socket, and a process often has only 1,024 files.
_LEAST_BUFFER = 8


class Pipeline:
    """Functions that run concurrently over a stream of items, with bounded queues between them.

    Each method returns a new pipeline, and each `for` or `async for` loop is a fresh run with an
    event loop and threads of its own. They stop when the loop ends, breaks or raises. An exception
    in a stage reaches the loop as itself, after the items before it.

    Args:
        source: An iterable, which is read on a thread, or an async iterable. As in any Python
            loop, an iterator can be run only once.
        ordered: Whether stages keep the input's order. Without it, no item waits for a slower one.
        stall_warning: The seconds after which a call that holds the loop up is logged with its
            stack, or `None` for never.
    """

    def __init__(
        self,
        source: Iterable[Any] | AsyncIterable[Any],
        *,
        ordered: bool = True,
        stall_warning: float | None = 10.0,
    ) -> None:
        if not any(hasattr(source, name) for name in ("__iter__", "__aiter__", "__getitem__")):
            raise TypeError(f"A pipeline needs an iterable source, not {type(source).__name__}.")
        if stall_warning is not None:
            options.positive("stall_warning", stall_warning)
        self._stages: tuple[Stage, ...] = (Source(name="source", items=source, buffer=16),)
        self._ordered = ordered
        self._stall_warning = stall_warning
        self._reset_runs()

    def _reset_runs(self) -> None:
        self._meters = Meters()
        self._schedulers: weakref.WeakSet[Scheduler] = weakref.WeakSet()

    def map(
        self,
        fn: Callable[[Any], Any],
        *,
        concurrency: Concurrency = 1,
        ordered: bool | None = None,
        name: str | None = None,
    ) -> Self:
        """Replace each item by `fn(item)`.

        Args:
            fn: An `async def` runs on the event loop and must not block; anything else runs
                on threads.
            concurrency: The most calls at once. `"auto"` starts at a thread per core, or 32
                coroutines, and takes more or fewer as long as that speeds the pipeline up.
            ordered: Overrides the pipeline's setting for this stage.
            name: The stage's name in `stats()`. The default is the function's.
        """
        shared = self._stage_options(fn, concurrency, ordered, name)
        return self._then(Map(function=fn, **shared))

    def filter(
        self,
        predicate: Callable[[Any], Any],
        *,
        concurrency: Concurrency = 1,
        ordered: bool | None = None,
        name: str | None = None,
    ) -> Self:
        """Keep the items for which `predicate(item)` is true. The options are those of `map`."""
        shared = self._stage_options(predicate, concurrency, ordered, name)
        return self._then(Map(function=keep_if(predicate), **shared))

    def flat_map(
        self,
        fn: Callable[[Any], Any],
        *,
        concurrency: Concurrency = 1,
        ordered: bool | None = None,
        name: str | None = None,
    ) -> Self:
        """Replace each item by the items of `fn(item)`, an iterable or async iterable.

        Generators are read lazily, so they may be long. The options are those of `map`.
        """
        shared = self._stage_options(fn, concurrency, ordered, name)
        return self._then(FlatMap(function=fn, **shared))

    def batch(self, size: int, *, max_wait: float | None = None) -> Self:
        """Gather items into lists of `size`. The last may be shorter.

        With `max_wait`, a list also leaves that many seconds after its first item arrived.
        """
        size = options.integer("size", size)
        max_wait = None if max_wait is None else options.number("max_wait", max_wait)
        return self._then(Batch(name="batch", size=size, max_wait=max_wait, buffer=1))

    def prefetch(self, count: int) -> Self:
        """Keep up to `count` more items ready. Like every queue, it holds fewer past 256 MiB."""
        return self._then(Stage(name="prefetch", buffer=options.integer("count", count) - 1))

    def __iter__(self) -> Generator[Any, None, None]:
        with contextlib.closing(Scheduler()) as scheduler:
            yield from self._start(scheduler)

    async def __aiter__(self) -> AsyncIterator[Any]:
        scheduler = Scheduler()
        run = self._start(scheduler)
        try:
            while (item := await run.get_async()) is not END:
                yield item
        finally:
            run.cancel()
            scheduler.close()

    def stats(self) -> Stats:
        """Return what each stage did in the latest run, which may still be going."""
        return self._meters.snapshot(self._remedy)

    def trace(self, path: str | os.PathLike[str]) -> contextlib.AbstractContextManager[None]:
        """Record each call made inside a `with` block, and save them as a file for Perfetto."""
        return self._meters.tracer.saving(path)

    def close(self) -> None:
        """Stop the runs in progress. Their loops raise `Error` if they ask for more."""
        for scheduler in list(self._schedulers):
            scheduler.close()
        self._meters.stop_all()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def __repr__(self) -> str:
        return f"<Pipeline {' -> '.join(stage.name for stage in self._stages)}>"

    def _start(self, scheduler: Scheduler) -> Run:
        self._meters = Meters(self._meters.tracer)
        self._schedulers.add(scheduler)
        scheduler.use_gpu(current_gpu())
        return Run(self._stages, scheduler, self._meters, self._stall_warning)

    def _remedy(self, name: str) -> str:
        stage = next(stage for stage in self._stages if stage.name == name)
        if isinstance(stage, Source):
            return "The source sets the pace. Move its slow part into a map(), which can run many."
        if stage.tuner:
            return f"{name!r} sets the pace, and is tuned already. Make its function quicker."
        return f'{name!r} sets the pace. Raise its concurrency, or pass concurrency="auto".'

    def _stage_options(
        self,
        function: Callable[[Any], Any],
        concurrency: Concurrency,
        ordered: bool | None,
        name: str | None,
    ) -> dict[str, Any]:
        if not callable(function):
            raise TypeError(f"A stage needs a function, not {function!r}.")
        if is_async(function):
            tuner = Tuner(_FIRST_COROUTINES, most=_MOST_COROUTINES)
        else:
            tuner = Tuner(usable_cores())
        count = options.integer_or_auto("concurrency", concurrency, auto=tuner.concurrency)
        return {
            "name": name or getattr(function, "__name__", type(function).__name__).strip("<>"),
            "concurrency": count,
            "tuner": tuner if concurrency == "auto" else None,
            "buffer": max(count, _LEAST_BUFFER),
            "ordered": self._ordered if ordered is None else ordered,
        }

    def _then(self, stage: Stage) -> Self:
        taken = {earlier.name for earlier in self._stages}
        names = [stage.name, *(f"{stage.name}-{n}" for n in range(2, len(taken) + 2))]
        stage = dataclasses.replace(stage, name=next(name for name in names if name not in taken))
        longer = copy.copy(self)
        longer._stages = (*self._stages, stage)
        longer._reset_runs()
        return longer
