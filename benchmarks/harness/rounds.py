"""Alternates the contestants over several rounds."""

import sys
from collections.abc import Callable, Sequence

from benchmarks.harness.contestant import Contestant, Workload
from benchmarks.harness.isolation import run_isolated
from benchmarks.harness.standings import Standing
from benchmarks.harness.trial import Absence, Length, Trial


def race(
    workload: Workload,
    contestants: Sequence[Contestant],
    *,
    rounds: int,
    length: Length,
    trial: Callable[[Contestant, Workload, Length], Trial] = Trial,
) -> list[Standing]:
    """Give each contestant one trial a round, with progress on standard error.

    Every other round runs backwards, so that a machine that drifts faster or slower favours
    neither end of the list. A contestant that is missing, or fails once, is not tried again.
    """
    standings = [Standing(contestant) for contestant in contestants]
    for number in range(1, rounds + 1):
        for standing in standings if number % 2 else reversed(standings):
            if standing.absence:
                continue
            outcome = run_isolated(trial(standing.contestant, workload, length))
            if isinstance(outcome, Absence):
                standing.absence = outcome
                news = outcome.reason.splitlines()[0]
            else:
                standing.rounds.append(outcome)
                news = f"{outcome.samples_per_second:,.0f} a second"
            print(f"round {number}/{rounds}  {standing.contestant.name}: {news}", file=sys.stderr)
    return standings
