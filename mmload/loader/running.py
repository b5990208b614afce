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
_BATCHES_AHEAD = 2


def on_threads(
    assembly: Assembly,
    steps: Iterable[Step],
    *,
    threads: int,
    scheduler: Scheduler,
    meters: Meters,
    stall_warning: float | None,
) -> Deliveries:
    stages = [
        Source(name="order", items=steps, buffer=1),
        FlatMap(name="locate", function=assembly.locate, buffer=2),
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
        assembly.cancelled.set()


async def _whole_draft(chunk: Chunk) -> object:
    """Pass a draft on with its last chunk. Chunks keep their order, so the others are done."""
    return chunk.draft if chunk.numbers.stop == len(chunk.draft.rows) else NOTHING


def in_the_caller(assembly: Assembly, steps: Iterable[Step]) -> Deliveries:
    for step in steps:
        with one_torch_thread():
            delivery = assembly.make_now(step)
        yield delivery
