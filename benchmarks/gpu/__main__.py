"""Race mmload and its peers at keeping a GPU fed, on JPEGs made from a folder of photos.

loading    batches are dropped as they reach the GPU
training   they train ResNet-50, beside the same steps with no loading
drop-in    a chain of torchvision's v2 transforms, in torch's DataLoader and in mmload

The dataset is built in a temporary folder, and removed afterwards.
"""

import json
import sys
from argparse import ArgumentParser, ArgumentTypeError, Namespace, RawDescriptionHelpFormatter
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from benchmarks.gpu import lineup
from benchmarks.gpu.build import build
from benchmarks.gpu.report import Result
from benchmarks.gpu.trial import SteadyTrial
from benchmarks.gpu.workload import GpuWorkload
from benchmarks.harness import positive, rounds
from benchmarks.harness.command import select
from benchmarks.harness.machine import describe_machine
from benchmarks.harness.trial import Length

DEFAULTS = {
    "cuda": {"batch_size": 256, "batches": 320, "warm_up": 7.0, "seconds": 4.0},
    "cpu": {"batch_size": 8, "batches": 16, "warm_up": 0.2, "seconds": 0.5},
}


def parse_arguments() -> Namespace:
    """Read the command line. Sizes and times that are left out depend on the device."""
    parser = ArgumentParser(
        prog="python -m benchmarks.gpu",
        description=__doc__,
        formatter_class=RawDescriptionHelpFormatter,
    )
    add = parser.add_argument
    add("photos", type=Path, help="any folder of photos")
    add("--race", type=race_names, default=lineup.RACES, help="such as 'loading,drop-in'")
    add("--only", default="*", metavar="NAMES", help="contestants, such as 'mmload*,stock'")
    add("--loader", type=keywords, default={}, help="Loader options, as in processes=3,threads=15")
    add("--json", type=Path, metavar="FILE", help="also write the results here, after each race")
    add("--rounds", type=positive, default=1, help="trials per contestant (default: 1)")
    add("--device", choices=DEFAULTS, default="cuda", help="cpu tries it all out, at tiny sizes")
    for name, kind, meaning in (
        ("warm_up", float, "untimed seconds after the first batch"),
        ("seconds", float, "time whole laps for at least this long"),
        ("batches", positive, "the length of an epoch; a short one slows DataLoader down"),
        ("batch_size", positive, "samples in a batch"),
    ):
        default = DEFAULTS["cuda"][name]
        add(f"--{name.replace('_', '-')}", type=kind, help=f"{meaning} (default: {default:g})")
    parser.set_defaults(**DEFAULTS[parser.parse_args().device])
    return parser.parse_args()


def race_names(text: str) -> list[str]:
    """Parse `--race`."""
    names = text.split(",")
    if not set(names) <= set(lineup.RACES):
        raise ArgumentTypeError(f"choose among {', '.join(lineup.RACES)}, not {text!r}")
    return names


def keywords(text: str) -> dict[str, Any]:
    """Parse `name=value,...`. A value is JSON if it can be, and otherwise text."""
    options = {}
    for pair in text.split(","):
        name, _, value = pair.partition("=")
        if not (name and value):
            raise ArgumentTypeError(f"expected name=value, not {pair!r}")
        try:
            options[name] = json.loads(value)
        except ValueError:
            options[name] = value
    return options


def run(arguments: Namespace, workload: GpuWorkload) -> int:
    """Run and report each race in turn. Return 1 if a contestant failed, and otherwise 0."""
    every_race = lineup.races(arguments.loader, on_gpu=workload.on_gpu)
    races = [race for race in every_race if race.name in arguments.race]
    chosen = select([c for race in races for c in race.contestants], arguments.only.split(","))

    build(workload, arguments.photos)
    about = {"workload": workload.describe(), "machine": describe_machine()}
    print(*about.values(), sep="\n", flush=True)

    results = []
    for race in races:
        if not (contestants := [each for each in race.contestants if each in chosen]):
            continue
        standings = rounds.race(
            workload,
            contestants,
            rounds=arguments.rounds,
            length=Length(seconds=arguments.seconds),
            trial=partial(SteadyTrial, consumer=race.consumer, warm_up=arguments.warm_up),
        )
        results.append(Result.of(race, standings))
        results[-1].show()
        if arguments.json:
            document = {**about, "races": {each.race.name: each.as_dict() for each in results}}
            arguments.json.write_text(json.dumps(document, indent=2) + "\n")
    return int(any(result.failed for result in results))


def main() -> int:
    """Run the races in a temporary folder, and return the exit status."""
    arguments = parse_arguments()
    with TemporaryDirectory(prefix="mmload-gpu-") as root:
        workload = GpuWorkload(
            root=Path(root),
            samples=arguments.batches * arguments.batch_size,
            batch_size=arguments.batch_size,
            device=arguments.device,
        )
        return run(arguments, workload)


if __name__ == "__main__":
    sys.exit(main())
