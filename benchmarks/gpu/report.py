"""A finished race, as tables and as data."""

from collections.abc import Iterator, Sequence
from dataclasses import asdict, dataclass
from statistics import median
from typing import Any, NamedTuple

from rich import box
from rich.console import Console
from rich.table import Column, Table

from benchmarks.gpu.lineup import Race
from benchmarks.harness.report import WIDTH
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


@dataclass(frozen=True)
class Result:
    """A race and the standings of those who were asked to run it."""

    race: Race
    standings: Sequence[Standing]

    @property
    def failed(self) -> bool:
        """Whether a contestant failed, as opposed to being absent or slow."""
        return any(standing.absence and standing.absence.failed for standing in self.standings)

    def show(self) -> None:
        """Print the medians, the targets, and each contestant's set-up or why it is left out."""
        console = Console(width=WIDTH, markup=False, highlight=False)
        devices = {each["device"] for standing in self.standings for each in _rounds(standing)}
        console.print(f"\n{self.race.name.capitalize()}: {', '.join(devices) or 'nobody ran'}")
        for table in (self._medians_table(), self._targets_table()):
            if table.row_count:
                console.print(table)
        for standing in self.standings:
            contestant, absence = standing.contestant, standing.absence
            note = f"LEFT OUT, {absence.reason}" if absence else contestant.setup
            console.print(f"{contestant.name}: {note}", soft_wrap=True)

    def as_dict(self) -> dict[str, Any]:
        """Return the same facts, along with each round's measurement."""
        medians = self._medians()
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

    def _medians(self) -> dict[str, dict[str, float]]:
        return {
            standing.contestant.name: {
                metric: median(each[metric] for each in _rounds(standing)) for metric in COLUMNS
            }
            for standing in self.standings
            if not standing.absence
        }

    def _findings(self) -> Iterator[Finding]:
        for verdict in judge(self.race.targets, self.standings):
            target = verdict.target
            unit = COLUMNS[target.metric][0]
            without = "".join(f" (without {name})" for name in verdict.missing_rivals)
            measure = f"{unit} over {verdict.rival}'s{without}"
            goal = f"{'>=' if target.more_is_better else '<'} {target.goal:g}"
            yield Finding(target.subject, measure, verdict.ratio, goal, verdict.met)
        for name, medians in self._medians().items():
            if most := self.race.most_cores.get(name):
                busy = medians["cores_busy"]
                yield Finding(name, "cores busy", busy, f"<= {most:g}", busy <= most)

    def _medians_table(self) -> Table:
        headings = [heading for heading, _ in COLUMNS.values()]
        headings += [f"of {self.race.yardstick}", "children"]
        numbers = [Column(heading, justify="right") for heading in headings]
        table = Table("contestant", *numbers, box=box.MARKDOWN)
        medians = self._medians()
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

    def _targets_table(self) -> Table:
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
