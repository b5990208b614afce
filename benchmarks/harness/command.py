"""The command line that all benchmarks share."""

from argparse import ArgumentParser, ArgumentTypeError, Namespace, RawDescriptionHelpFormatter
from collections.abc import Sequence
from fnmatch import fnmatchcase
from pathlib import Path

from benchmarks.harness.contestant import Contestant, Workload
from benchmarks.harness.machine import describe_machine
from benchmarks.harness.report import Report
from benchmarks.harness.rounds import race
from benchmarks.harness.targets import Target, judge
from benchmarks.harness.trial import Length


def argument_parser(name: str, description: str | None) -> ArgumentParser:
    """Return a parser with the options that `run` reads; a benchmark adds its own."""
    parser = ArgumentParser(
        prog=f"python -m benchmarks.{name}",
        description=description,
        formatter_class=RawDescriptionHelpFormatter,
    )
    parser.add_argument(
        "--only", default="*", metavar="NAMES", help="contestants, such as 'mmload-*,stock'"
    )
    parser.add_argument(
        "--rounds", type=positive, default=3, help="trials per contestant (default: %(default)s)"
    )
    length = parser.add_mutually_exclusive_group()
    length.add_argument(
        "--seconds",
        type=float,
        default=1.0,
        help="time whole epochs for at least this long in each trial (default: %(default)s)",
    )
    length.add_argument("--epochs", type=positive, help="time this many epochs in each trial")
    parser.add_argument("--json", type=Path, metavar="FILE", help="also write the results here")
    return parser


def parse(parser: ArgumentParser, **tiny: object) -> Namespace:
    """Add `--tiny`, and read the command line. `tiny` has the defaults that the option changes."""
    parser.add_argument(
        "--tiny", action="store_true", help="only check that it runs; the figures mean nothing"
    )
    if parser.parse_args().tiny:
        parser.set_defaults(rounds=1, seconds=0.0, **tiny)
    return parser.parse_args()


def positive(text: str) -> int:
    """Parse an option that counts something."""
    if (number := int(text)) < 1:
        raise ArgumentTypeError(f"must be 1 or more, not {number}")
    return number


def run(
    arguments: Namespace,
    workload: Workload,
    contestants: Sequence[Contestant],
    targets: Sequence[Target],
) -> int:
    """Race, report, and return the exit status.

    The status is 1 if a contestant failed. A missing peer or a missed target is only reported.
    """
    chosen = select(contestants, arguments.only.split(","))
    standings = race(workload, chosen, rounds=arguments.rounds, length=length_of(arguments))
    report = Report(
        workload=workload.describe(),
        machine=describe_machine(),
        standings=standings,
        verdicts=judge(targets, standings),
    )
    report.show()
    if arguments.json:
        arguments.json.write_text(report.as_json())
    return int(any(standing.absence and standing.absence.failed for standing in standings))


def length_of(arguments: Namespace) -> Length:
    """Return how long `--epochs` or `--seconds` asks each trial to be timed."""
    return Length(arguments.epochs) if arguments.epochs else Length(seconds=arguments.seconds)


def select(contestants: Sequence[Contestant], patterns: Sequence[str]) -> list[Contestant]:
    """Return the contestants that `--only` names. A pattern that matches none is a mistake."""
    names = [contestant.name for contestant in contestants]
    for pattern in patterns:
        if not any(fnmatchcase(name, pattern) for name in names):
            raise SystemExit(f"--only: nothing matches {pattern!r} among {', '.join(names)}")
    return [c for c in contestants if any(fnmatchcase(c.name, pattern) for pattern in patterns)]
