"""Runs an assembly's stages over some steps: on threads, or in the caller."""

from collections.abc import Generator, Iterable

from mmload.loader.assembly import Assembly
from mmload.loader.torch_threads import one_torch_thread
from mmload.loader.work import Chunk, Delivery
from mmload.order.plan import Step
from mmload.pipeline.queue import END, NOTHING
from mmload.pipeline.run import Run
from mmload.pipeline.scheduler import Scheduler
from mmload.pipeline.stages import FlatMap, Map, Source
from mmload.pipeline.stats import Meters

Deliveries = Generator[Delivery, None, None]

_READS_AT_ONCE = 4  # Chunks. More than one keeps a cold or networked disk busy.
_SAMPLES_LOCATED = 256  # Remote files are asked for once they are located, which hides latency.
_MOST_CHUNKS_LOCATED = 64
_BATCHES_AHEAD = 2


def on_threads(
    assembly: Assembly,
    windows: Iterable[list[Step]],
    *,
    threads: int,
    batch_size: int,
    has_windows: bool,
    scheduler: Scheduler,
    meters: Meters,
    stall_warning: float | None,
) -> Deliveries:
    """With `has_windows`, the next window is located, and so fetched, while this one is used."""
    located = min(_SAMPLES_LOCATED // assembly.chunk_size(batch_size), _MOST_CHUNKS_LOCATED)
    stages = [
        Source(name="order", items=windows, buffer=0),
        FlatMap(
            name="locate", function=assembly.locate, concurrency=1 + has_windows, buffer=located
        ),
        Map(
            name="read", function=assembly.read, concurrency=max(_READS_AT_ONCE, threads), buffer=0
        ),
        Map(name="decode", function=assembly.decode, concurrency=threads, buffer=threads),
        Map(name="gather", function=_whole_draft, buffer=0),
        Map(name="collate", function=assembly.collate, concurrency=1, buffer=_BATCHES_AHEAD - 1),
    ]
    run = Run(stages, scheduler, meters, stall_warning)
    try:
        while (delivery := run.get()) is not END:
            yield delivery
    finally:
        run.cancel()
        assembly.cancel()


async def _whole_draft(chunk: Chunk) -> object:
    """Pass a draft on with its last chunk. Chunks keep their order, so the others are done."""
    return chunk.draft if chunk.is_last else NOTHING


def in_the_caller(assembly: Assembly, windows: Iterable[list[Step]]) -> Deliveries:
    try:
        for chunk in (chunk for window in windows for chunk in assembly.locate(window)):
            with one_torch_thread():
                assembly.decode(assembly.read_now(chunk))
                delivery = assembly.collate(chunk.draft) if chunk.is_last else None
            if delivery:
                yield delivery
    finally:
        assembly.cancel()
