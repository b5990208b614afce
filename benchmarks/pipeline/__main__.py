"""Race mmload's Pipeline, SPDL's and a plain thread pool through two no-op stages."""

import sys
from typing import get_args

from benchmarks import harness
from benchmarks.harness import Contestant, Target
from benchmarks.pipeline.workload import NoOpWorkload, SourceKind

SOURCES = get_args(SourceKind)
SCHEDULERS = (
    ("mmload", "ordered", "Pipeline with two map stages, a fresh run each epoch"),
    ("spdl", "unordered", "two pipe stages in completion order, kept running across epochs"),
    ("executor", "ordered", "ThreadPoolExecutor.map twice, with no bound on its queues"),
)
CONTESTANTS = [
    Contestant(
        name=f"{scheduler}-{source}",
        setup=f"{setup}; from a {source}",
        entry=f"benchmarks.pipeline.contestants.with_{scheduler}:epochs",
        output=output,
        options={"source": source},
        optional=scheduler == "spdl",
    )
    for source in SOURCES
    for scheduler, output, setup in SCHEDULERS
]
TARGETS = [Target(f"mmload-{source}", (f"spdl-{source}",), 5) for source in SOURCES]


def main() -> int:
    """Run the race and return the exit status."""
    parser = harness.argument_parser("pipeline", __doc__)
    parser.add_argument(
        "--items", type=harness.positive, default=5000, help="in an epoch (default: %(default)s)"
    )
    parser.add_argument(
        "--concurrency",
        type=harness.positive,
        default=harness.cores(),
        help="of each stage (default: the number of cores)",
    )
    arguments = harness.parse(parser, items=100)
    workload = NoOpWorkload(samples=arguments.items, concurrency=arguments.concurrency)
    return harness.run(arguments, workload, CONTESTANTS, TARGETS)


if __name__ == "__main__":
    sys.exit(main())
