"""The observations of a race, and the targets that are not ratios of the harness's metrics."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import asdict, dataclass
from statistics import median
from typing import NamedTuple

from rich import box
from rich.console import Console
from rich.table import Column, Table

from benchmarks.harness.report import WIDTH
from benchmarks.remote.lineup import FULL_CACHES, QUARTER_CACHE, REMOTE_SHARDS, UNCACHED
from benchmarks.remote.observing import Observation


class Check(NamedTuple):
    """How a contestant came out against one target."""

    contestant: str
    figure: str
    found: str
    target: str
    met: bool


@dataclass(frozen=True, kw_only=True)
class Findings:
    """Each contestant's observations, by round, and what indexing cost over each scheme."""

    rounds: Mapping[str, Sequence[Observation]]
    scans: Mapping[str, float]
    latency: float

    def show(self) -> None:
        """Print the medians and the targets."""
        headings = ("requests/epoch", "fetched/used", "epoch gap ms", "hits")
        numbers = [Column(text, justify="right") for text in headings]
        medians = Table("contestant", *numbers, box=box.MARKDOWN)
        for name, rounds in self.rounds.items():
            medians.add_row(
                name,
                f"{self._median(name, 'requests'):,.0f}",
                f"{self._median(name, 'fetched'):.3f}",
                f"{self._median(name, 'gap_ms'):.1f}",
                "" if rounds[0].hit_rate is None else f"{self._median(name, 'hit_rate'):.1%}",
            )
        targets = Table("contestant", "in", "found", "target", "result", box=box.MARKDOWN)
        for check in self._checks():
            targets.add_row(*check[:-1], "met" if check.met else "MISSED")
        console = Console(width=WIDTH, markup=False, highlight=False)
        console.print(*(table for table in (medians, targets) if table.row_count))
        for scheme, fetched in self.scans.items():
            console.print(
                f"Not counted: indexing over {scheme}, once, fetched {fetched:.2f}x the data."
            )

    def as_dict(self) -> dict[str, object]:
        """Return the same facts, along with each round's observation."""
        return {
            "rounds": {name: list(map(asdict, rounds)) for name, rounds in self.rounds.items()},
            "index_scans": self.scans,
            "targets": [check._asdict() for check in self._checks()],
        }

    def _checks(self) -> Iterator[Check]:
        for name in self.rounds:
            fetched = self._median(name, "fetched")
            if name in REMOTE_SHARDS:
                yield Check(name, "fetched/used", f"{fetched:.3f}", "<= 1.1", fetched <= 1.1)
            if name in REMOTE_SHARDS and "mmload-local" in self.rounds:
                # A loader that starts an epoch's reads only when asked waits a whole round trip.
                extra = self._median(name, "gap_ms") - self._median("mmload-local", "gap_ms")
                trip = self.latency * 1e3
                yield Check(name, "gap over local, ms", f"{extra:.1f}", f"< {trip:g}", extra < trip)
            if name in FULL_CACHES:
                requests = max(each.requests for each in self.rounds[name])
                yield Check(name, "requests/epoch", f"{requests:g}", "0", not requests)
            if name == QUARTER_CACHE:
                hits = self._median(name, "hit_rate")
                yield Check(name, "hits", f"{hits:.1%}", ">= 20%", hits >= 0.2)
                # Hits count labels too, which are tiny. The server's count cannot be flattered.
                yield Check(name, "fetched/used", f"{fetched:.3f}", "<= 0.8", fetched <= 0.8)
            if (twin := UNCACHED.get(name, "")) in self.rounds:
                same = (
                    len({each.checksum for each in (*self.rounds[name], *self.rounds[twin])}) == 1
                )
                yield Check(name, f"batches, to {twin}", "same" if same else "other", "same", same)

    def _median(self, name: str, figure: str) -> float:
        return median(getattr(each, figure) or 0.0 for each in self.rounds[name])
