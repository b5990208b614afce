"""SPDL's pipeline with its optional costs off: completion order, and no statistics."""

from collections.abc import Iterable, Iterator
from itertools import repeat

from spdl.pipeline import AsyncQueue, PipelineBuilder

from benchmarks.pipeline.workload import NoOpWorkload, SourceKind, no_op

SINK_ITEMS = 64


def epochs(workload: NoOpWorkload, *, source: SourceKind) -> Iterator[Iterable[int]]:
    """Yield epochs from one pipeline that keeps running."""
    pipeline = (
        PipelineBuilder()
        .add_source(workload.source(source), continuous=True)
        .pipe(no_op, concurrency=workload.concurrency)
        .pipe(no_op, concurrency=workload.concurrency)
        .add_sink(SINK_ITEMS)
        .build(
            num_threads=2 * workload.concurrency,
            queue_class=AsyncQueue,
            task_hook_factory=lambda stage: [],
        )
    )
    with pipeline.auto_stop():
        yield from repeat(pipeline)
