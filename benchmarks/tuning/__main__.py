"""Race threads="auto" and concurrency="auto" against hand-set values, on three kinds of work.

The waits are sleeps in the user's function, which is how a slow disk or a request looks from
outside. The tuner has the warm-up epoch to settle in, and goes on with its trials under the clock.
"""

import sys
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import NamedTuple

from benchmarks import harness
from benchmarks.harness import Contestant, Target, cores
from benchmarks.images.build import build
from benchmarks.images.workload import ImageWorkload


class Job(NamedTuple):
    decodes: bool
    wait: float
    by_hand: tuple[int, ...]


JOBS = {
    "decode": Job(decodes=True, wait=0, by_hand=(cores(), cores() + 1, 2 * cores())),
    "latency": Job(decodes=False, wait=0.05, by_hand=(64, 128, 256)),
    "mixed": Job(decodes=True, wait=0.01, by_hand=(8 * cores(), 16 * cores(), 32 * cores())),
}
TOOLS = ("loader", "pipeline")


def contestant(tool: str, name: str, setting: int | str) -> Contestant:
    job = JOBS[name]
    return Contestant(
        name=f"{tool}-{name}-{setting}",
        setup=("a JPEG" if job.decodes else "no decoding") + f" and {job.wait * 1e3:g} ms a sample",
        entry=f"benchmarks.tuning.contestants:{tool}",
        output="uint8" if tool == "loader" and job.decodes else "none",
        options={"decodes": job.decodes, "wait": job.wait, "setting": setting},
    )


def main() -> int:
    """Build the workload, run the race and return the exit status."""
    parser = harness.argument_parser("tuning", __doc__)
    parser.add_argument("photos", type=Path, help="any folder of photos")
    arguments = harness.parse(parser)
    contestants, targets = [], []
    for tool in TOOLS:
        for name, job in JOBS.items():
            auto, *by_hand = (contestant(tool, name, each) for each in ("auto", *job.by_hand))
            contestants += [auto, *by_hand]
            targets.append(Target(auto.name, tuple(each.name for each in by_hand), 0.9))

    samples = 32 if arguments.tiny else 1024
    with TemporaryDirectory(prefix="mmload-tuning-") as root:
        workload = ImageWorkload(root=Path(root), samples=samples, batch_size=32)
        build(workload, arguments.photos)
        return harness.run(arguments, workload, contestants, targets)


if __name__ == "__main__":
    sys.exit(main())
