"""Functions that work on many files at once, so that their waits for a network overlap."""

import asyncio
import contextlib
from collections.abc import Awaitable, Callable, Generator, Sequence
from typing import TypeVar

from mmload.pipeline.pipeline import Pipeline
from mmload.plugin.adapter import Entry
from mmload.storage.host import REQUESTS_AT_ONCE
from mmload.storage.storage import Storage

T = TypeVar("T")
U = TypeVar("U")

_THREADS = 16


async def for_each(function: Callable[[T], Awaitable[U]], items: Sequence[T]) -> list[U]:
    """Await a function for each item, many at once, and return the results in order."""
    results: dict[int, U] = {}
    numbered = enumerate(items)

    async def work() -> None:
        for number, item in numbered:
            results[number] = await function(item)

    await asyncio.gather(*(work() for _ in range(min(len(items), REQUESTS_AT_ONCE))))
    return [results[number] for number in range(len(items))]


def map_files(
    storage: Storage, work: Callable[[Entry], T], files: Sequence[Entry]
) -> Generator[T, None, None]:
    """Yield `work(file)` in order. Parsing holds the GIL, so only remote files get threads."""
    if len(files) == 1 or all(storage.is_local(file.url) for file in files):
        yield from map(work, files)
        return
    pipeline = Pipeline(files, stall_warning=None).map(work, concurrency=_THREADS, name="read")
    with contextlib.closing(iter(pipeline)) as results:
        yield from results
