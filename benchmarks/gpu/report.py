"""A finished race, as tables and as data."""

from collections.abc import Iterator
from dataclasses import asdict, dataclass
from typing import Any, NamedTuple

from rich import box
from rich.table import Column, Table

from benchmarks.gpu.lineup import Race
from benchmarks.harness.report import Report
from benchmarks.harness.standings import Standing
from benchmarks.harness.targets import judge

COLUMNS = {
    "samples_per_second": ("samples/s", ",.0f"),
    "cores_busy": ("cores busy", ".1f"),
    "peak_memory_mb": ("PSS MB", ",.0f"),
    "first_batch_ms": ("first batch ms", ",.0f"),
}


class Finding(NamedTuple):
    """How a target came out."""

    contestant: str
    measure: str
    value: float
    target: str
    met: bool


@dataclass(frozen=True, kw_only=True)
class Result(Report):
    """The harness's report, with the busy cores and the children of a steady state."""

    race: Race

    @classmethod
    def of(cls, race: Race, standings: list[Standing]) -> "Result":
        """Judge the standings of those who were asked to run a race."""
        devices = {each["device"] for standing in standings for each in _rounds(standing)}
        return cls(
            workload=race.name.capitalize(),
            machine=", ".join(devices) or "Nobody ran",
            standings=standings,
            verdicts=judge(race.targets, standings),
            race=race,
        )

    @property
    def failed(self) -> bool:
        """Whether a contestant failed, as opposed to being absent or slow."""
        return any(standing.absence and standing.absence.failed for standing in self.standings)

    def as_dict(self) -> dict[str, Any]:
        """Return the same facts, along with each round's measurement."""
        medians = self._figures()
        contestants = {
            standing.contestant.name: {
                "setup": standing.contestant.setup,
                "left_out": standing.absence and asdict(standing.absence),
                "median": medians.get(standing.contestant.name),
                "rounds": _rounds(standing),
            }
            for standing in self.standings
        }
        return {"contestants": contestants, "targets": [f._asdict() for f in self._findings()]}

    def _figures(self) -> dict[str, dict[str, float]]:
        return {
            standing.contestant.name: {metric: standing.median(metric) for metric in COLUMNS}
            for standing in self.standings
            if not standing.absence
        }

    def _findings(self) -> Iterator[Finding]:
        for verdict in self.verdicts:
            target = verdict.target
            unit = COLUMNS[target.metric][0]
            without = "".join(f" (without {name})" for name in verdict.missing_rivals)
            measure = f"{unit} over {verdict.rival}'s{without}"
            goal = f"{'>=' if target.more_is_better else '<'} {target.goal:g}"
            yield Finding(target.subject, measure, verdict.ratio, goal, verdict.met)
        for name, medians in self._figures().items():
            if most := self.race.most_cores.get(name):
                busy = medians["cores_busy"]
                yield Finding(name, "cores busy", busy, f"<= {most:g}", busy <= most)

    def _medians(self) -> Table:
        headings = [heading for heading, _ in COLUMNS.values()]
        headings += [f"of {self.race.yardstick}", "children"]
        numbers = [Column(heading, justify="right") for heading in headings]
        table = Table("contestant", *numbers, box=box.MARKDOWN)
        medians = self._figures()
        yardstick = medians.get(self.race.yardstick, {}).get("samples_per_second")
        for standing in self.standings:
            if own := medians.get(standing.contestant.name):
                table.add_row(
                    standing.contestant.name,
                    *(format(own[metric], form) for metric, (_, form) in COLUMNS.items()),
                    f"{own['samples_per_second'] / yardstick:.0%}" if yardstick else "",
                    _children(standing),
                )
        return table

    def _targets(self) -> Table:
        table = Table("contestant", "measure", "value", "target", "result", box=box.MARKDOWN)
        for name, measure, value, target, met in self._findings():
            table.add_row(name, measure, f"{value:.2f}", target, "met" if met else "MISSED")
        return table


def _rounds(standing: Standing) -> list[dict[str, Any]]:
    return [asdict(measurement) for measurement in standing.rounds]


def _children(standing: Standing) -> str:
    """Count the child processes. If that changed under the clock, the warm-up was too short."""
    counts = sorted({count for each in _rounds(standing) for count in each["children"]})
    return str(counts[0]) if len(counts) == 1 else f"UNSTEADY {counts[0]} to {counts[-1]}"
