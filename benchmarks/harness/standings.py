"""A contestant's results over all rounds."""

from dataclasses import dataclass, field
from statistics import median
from typing import Literal

from benchmarks.harness.contestant import Contestant
from benchmarks.harness.trial import Absence, Measurement

Metric = Literal["samples_per_second", "cpu_us_per_sample", "peak_memory_mb", "first_batch_ms"]


@dataclass
class Standing:
    """One measurement per round. With an `absence`, the contestant is out and none counts."""

    contestant: Contestant
    rounds: list[Measurement] = field(default_factory=list)
    absence: Absence | None = None

    def values(self, metric: Metric) -> list[float]:
        """Return a metric's value in each round."""
        return [getattr(measurement, metric) for measurement in self.rounds]

    def median(self, metric: Metric) -> float:
        """Return a metric's median over the rounds."""
        return median(self.values(metric))
