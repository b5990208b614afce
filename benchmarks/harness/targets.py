"""The ratios that mmload should reach, judged on medians from a single run."""

from collections.abc import Sequence
from dataclasses import dataclass

from benchmarks.harness.standings import Metric, Standing


@dataclass(frozen=True)
class Target:
    """A bound on `subject`'s metric divided by that of the best of `rivals`.

    For a rate the ratio should be at least `goal`. Every other metric is a cost, and its ratio
    should be below `goal`.
    """

    subject: str
    rivals: tuple[str, ...]
    goal: float
    metric: Metric = "samples_per_second"

    @property
    def more_is_better(self) -> bool:
        """Whether the metric is a rate, as opposed to a cost."""
        return self.metric == "samples_per_second"


@dataclass(frozen=True)
class Verdict:
    """How a target came out against `rival`, the best of its rivals that ran."""

    target: Target
    rival: str
    ratio: float
    met: bool
    missing_rivals: tuple[str, ...]


def judge(targets: Sequence[Target], standings: Sequence[Standing]) -> list[Verdict]:
    """Return a verdict on each target whose subject ran, along with at least one of its rivals."""
    ran = {standing.contestant.name: standing for standing in standings if not standing.absence}
    verdicts = []
    for target in targets:
        rivals = {name: ran[name].median(target.metric) for name in target.rivals if name in ran}
        if target.subject not in ran or not rivals:
            continue
        best = max if target.more_is_better else min
        rival = best(rivals, key=rivals.__getitem__)
        ratio = ran[target.subject].median(target.metric) / rivals[rival]
        met = ratio >= target.goal if target.more_is_better else ratio < target.goal
        missing = tuple(name for name in target.rivals if name not in ran)
        verdicts.append(Verdict(target, rival, ratio, met, missing))
    return verdicts
