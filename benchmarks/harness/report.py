"""A finished race, as tables and as JSON."""

import json
from collections.abc import Sequence
from dataclasses import asdict, dataclass

from rich import box
from rich.console import Console
from rich.table import Column, Table

from benchmarks.harness.standings import Metric, Standing
from benchmarks.harness.targets import Verdict

HEADINGS: dict[Metric, str] = {
    "samples_per_second": "samples/s",
    "cpu_us_per_sample": "CPU µs/sample",
    "peak_memory_mb": "peak PSS MB",
    "first_batch_ms": "first batch ms",
}
WIDTH = 120


@dataclass(frozen=True, kw_only=True)
class Report:
    """Everything that a reader needs to weigh a run."""

    workload: str
    machine: str
    standings: Sequence[Standing]
    verdicts: Sequence[Verdict]

    def show(self) -> None:
        """Print the medians, the targets, and each contestant's set-up or why it is left out."""
        console = Console(width=WIDTH, markup=False, highlight=False)
        rounds = max(len(standing.rounds) for standing in self.standings)
        console.print(f"\n{self.workload}\n{self.machine}. Medians; rounds: {rounds}.")
        for table in (self._medians(), self._targets()):
            if table.row_count:
                console.print(table)
        for standing in self.standings:
            contestant, absence = standing.contestant, standing.absence
            note = f"LEFT OUT, {absence.reason}" if absence else contestant.setup
            console.print(f"{contestant.name}: {note}", soft_wrap=True)

    def as_json(self) -> str:
        """Return the same facts, along with each round's measurement."""
        document = {
            "workload": self.workload,
            "machine": self.machine,
            "contestants": {s.contestant.name: _as_dict(s) for s in self.standings},
            "targets": [asdict(verdict) for verdict in self.verdicts],
        }
        return json.dumps(document, indent=2) + "\n"

    def _medians(self) -> Table:
        numbers = [Column(text, justify="right") for text in (*HEADINGS.values(), "rate's range")]
        table = Table("contestant", "output", *numbers, box=box.MARKDOWN)
        for standing in self.standings:
            if standing.absence:
                continue
            rates = standing.values("samples_per_second")
            table.add_row(
                standing.contestant.name,
                standing.contestant.output,
                *(_number(standing.median(metric)) for metric in HEADINGS),
                f"{_number(min(rates))} to {_number(max(rates))}",
            )
        return table

    def _targets(self) -> Table:
        table = Table("contestant", "against", "in", "ratio", "target", "result", box=box.MARKDOWN)
        for verdict in self.verdicts:
            target = verdict.target
            ran = len(target.rivals) - len(verdict.missing_rivals)
            among = f" (best; {ran} of {len(target.rivals)} ran)" if len(target.rivals) > 1 else ""
            table.add_row(
                target.subject,
                verdict.rival + among,
                HEADINGS[target.metric],
                f"{verdict.ratio:.2f}",
                f"{'>=' if target.more_is_better else '<'} {target.goal:g}",
                "met" if verdict.met else "MISSED",
            )
        return table


def _as_dict(standing: Standing) -> dict[str, object]:
    about = {"setup": standing.contestant.setup, "output": standing.contestant.output}
    if standing.absence:
        return {**about, "left_out": asdict(standing.absence)}
    return {
        **about,
        "median": {metric: standing.median(metric) for metric in HEADINGS},
        "rounds": [asdict(measurement) for measurement in standing.rounds],
    }


def _number(value: float) -> str:
    return f"{value:,.0f}" if value >= 10 else f"{value:.1f}"
