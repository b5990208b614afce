"""mmload's `Pipeline`, in input order."""

from collections.abc import Iterable, Iterator
from itertools import repeat

import mmload
from benchmarks.pipeline.workload import NoOpWorkload, SourceKind, no_op


def epochs(workload: NoOpWorkload, *, source: SourceKind) -> Iterator[Iterable[int]]:
    """Yield epochs. Each is a fresh run, so starting and stopping are timed too."""
    pipeline = (
        mmload.Pipeline(workload.source(source))
        .map(no_op, concurrency=workload.concurrency, name="first")
        .map(no_op, concurrency=workload.concurrency, name="second")
    )
    yield from repeat(pipeline)
