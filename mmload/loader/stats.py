"""Counts what was handed over and what was not, and decides when errors are too many."""

import dataclasses
import logging

from mmload.batch.job import Delivery
from mmload.errors import giving_up
from mmload.pipeline.stats import Stats

_log = logging.getLogger("mmload")

_JUDGED_FROM = 100


@dataclasses.dataclass(frozen=True)
class LoaderStats(Stats):
    """A loader's work over all its loops. The stages count samples.

    Attributes:
        samples: Handed over, not counting stand-ins.
        skipped: Skipped or replaced under `on_error`.
        dropped: Cut by `drop_last`.
        skipped_shards: Left out under `on_bad_shard`.
        memory_hits, memory_misses, disk_hits, disk_misses: Parts, counted when they are looked up.
            The disk is asked only for remote parts that memory lacks.
        cache_hits: The hits of both.
    """

    batches: int
    samples: int
    skipped: int
    dropped: int
    skipped_shards: int
    memory_hits: int
    memory_misses: int
    disk_hits: int
    disk_misses: int
    cache_hits: int

    def _counts(self) -> list[str]:
        lines = [
            f"{self.samples:,} samples in {self.batches:,} batches, "
            f"{self.skipped:,} skipped, {self.dropped:,} dropped"
        ]
        if self.skipped_shards:
            lines.append(f"bad shards left out: {self.skipped_shards:,}")
        if self.cache_hits or self.memory_misses or self.disk_misses:
            lines.append(
                f"{self.cache_hits:,} cache hits, counted in parts: "
                f"memory {self.memory_hits:,} hits and {self.memory_misses:,} misses, "
                f"disk {self.disk_hits:,} hits and {self.disk_misses:,} misses"
            )
        return lines


@dataclasses.dataclass
class Tally:
    """Only the consumer's thread updates it."""

    batches: int = 0
    samples: int = 0
    skipped: int = 0
    dropped: int = 0

    def add(self, delivery: Delivery) -> None:
        self.batches += 1
        self.samples += delivery.samples - len(delivery.failures)
        self.skipped += len(delivery.failures)
        self.dropped += delivery.step.dropped


class ErrorBudget:
    """Logs the failures of one loop, and raises once they are past the rate allowed."""

    def __init__(self, max_error_rate: float) -> None:
        self._rate = max_error_rate
        self._samples = 0
        self._failures = 0

    def spend(self, delivery: Delivery) -> None:
        self._samples += delivery.samples
        self._failures += len(delivery.failures)
        for error in delivery.failures:
            _log.warning("Left out: %s", error)
            self._last = error
        if self._samples >= _JUDGED_FROM and self._failures / self._samples > self._rate:
            raise giving_up(
                self._last,
                f"With it, {self._failures:,} of {self._samples:,} samples have failed, which is "
                f"past max_error_rate={self._rate}. Mend the data, or raise that option.",
            )
