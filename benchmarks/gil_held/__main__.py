"""Measure how long mmload holds the GIL for each sample of the image race.

The figure is the CPU time of all the process's threads outside the native core.
"""

import json
import sys
from argparse import Namespace
from dataclasses import asdict, replace
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory

from benchmarks import harness
from benchmarks.gil_held.trial import HeldTrial
from benchmarks.harness import Contestant, rounds
from benchmarks.harness.command import length_of, select
from benchmarks.harness.machine import describe_machine
from benchmarks.harness.standings import Standing
from benchmarks.harness.trial import Length
from benchmarks.images.build import build
from benchmarks.images.lineup import SOURCES
from benchmarks.images.workload import ImageWorkload

MOST_US = 15
BATCH_SIZES = {f"mmload-{source}-{size}": size for source in SOURCES for size in (256, 32)}
CONTESTANTS = [
    Contestant(
        name=name,
        setup="default threads, and no helper processes, whose GILs would not be seen",
        entry="benchmarks.images.contestants.with_mmload:epochs",
        output="uint8",
        options={
            "source": name.split("-")[1],
            "normalize": False,
            "cache_dir": None,
            "processes": 0,
        },
    )
    for name in BATCH_SIZES
]


def trial(contestant: Contestant, workload: ImageWorkload, length: Length) -> HeldTrial:
    size = BATCH_SIZES[contestant.name]
    return HeldTrial(contestant, replace(workload, batch_size=size), length)


def row(standing: Standing) -> str:
    name = standing.contestant.name
    if standing.absence:
        return f"{name}: LEFT OUT, {standing.absence.reason}"
    times = [each.us_per_sample for each in standing.rounds]
    held, rate = median(times), standing.median("samples_per_second")
    verdict = f"<= {MOST_US} {'met' if held <= MOST_US else 'MISSED'}"
    return f"{name:20}{rate:10,.0f}{held:15.1f}{min(times):8.1f}{max(times):8.1f}  {verdict}"


def race(arguments: Namespace, workload: ImageWorkload) -> int:
    """Run and report the trials. Return 1 if one failed. A missed target is only reported."""
    chosen = select(CONTESTANTS, arguments.only.split(","))
    length = length_of(arguments)
    standings = rounds.race(workload, chosen, rounds=arguments.rounds, length=length, trial=trial)
    print(f"\n{workload.samples:,} JPEGs, as in the image race. Names end in the batch size.")
    print(f"{describe_machine()}. Medians; rounds: {arguments.rounds}.")
    print(f"{'':20}{'samples/s':>10}{'GIL µs/sample':>15}{'least':>8}{'most':>8}")
    print(*map(row, standings), sep="\n")
    if arguments.json:
        document = {each.contestant.name: [*map(asdict, each.rounds)] for each in standings}
        arguments.json.write_text(json.dumps(document, indent=2) + "\n")
    return int(any(each.absence for each in standings))


def main() -> int:
    """Build the workload, run the trials and return the exit status."""
    parser = harness.argument_parser("gil_held", __doc__)
    parser.add_argument("photos", type=Path, help="any folder of photos")
    parser.set_defaults(seconds=10.0)  # Long enough to show full garbage collections that recur.
    arguments = harness.parse(parser)
    samples = 256 if arguments.tiny else 4096
    with TemporaryDirectory(prefix="mmload-gil-held-") as root:
        workload = ImageWorkload(root=Path(root), samples=samples, batch_size=32)
        build(workload, arguments.photos)
        return race(arguments, workload)


if __name__ == "__main__":
    sys.exit(main())
