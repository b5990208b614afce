"""What measuring costs. It is far below the noise between trials, so short epochs take turns."""

import contextlib
import statistics
import time
from collections.abc import Iterator
from unittest import mock

from benchmarks.harness import cores
from benchmarks.images.workload import ImageWorkload
from benchmarks.tuning import contestants
from mmload.pipeline.meters import Meter, Meters

PAIRS = 60


def report(workload: ImageWorkload) -> int:
    """Print the time of an epoch with stats over that of one without, and its standard error."""
    for tool in (contestants.loader, contestants.pipeline):
        epochs = tool(workload, decodes=True, wait=0, setting=cores())
        ratios = []
        for pair in range(PAIRS):
            seconds = {}
            for is_measured in (True, False) if pair % 2 else (False, True):
                with contextlib.nullcontext() if is_measured else _without_stats():
                    start = time.perf_counter()
                    sum(map(workload.count, next(epochs)))
                    seconds[is_measured] = time.perf_counter() - start
            ratios.append(seconds[True] / seconds[False])
        epochs.close()
        ratios = ratios[1:]  # The first pair warms up.
        error = statistics.stdev(ratios) / len(ratios) ** 0.5
        print(f"{tool.__name__}: stats cost {statistics.median(ratios) - 1:+.1%} ± {error:.1%}")
    return 0


@contextlib.contextmanager
def _without_stats() -> Iterator[None]:
    """Stats have no switch, so take their work out."""

    def nothing(*_: object, **__: object) -> None: ...

    timing = {"_start": nothing, "_finish": lambda self, runner, result: result}
    with (
        mock.patch.multiple(Meter, count=nothing, **timing),
        mock.patch.object(Meters, "waited_since", nothing),
    ):
        yield
