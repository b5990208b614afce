"""The standard library, for reference. It is no pipeline: `map` submits all its input at once."""

from collections.abc import Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor

from benchmarks.pipeline.workload import NoOpWorkload, SourceKind, no_op


def epochs(workload: NoOpWorkload, *, source: SourceKind) -> Iterator[Iterable[int]]:
    """Yield epochs from a pool for each stage."""
    with (
        ThreadPoolExecutor(workload.concurrency) as first,
        ThreadPoolExecutor(workload.concurrency) as second,
    ):
        while True:
            yield second.map(no_op, first.map(no_op, workload.source(source)))
