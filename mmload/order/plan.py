"""One rank's steps, from any place to the end of its epoch.

A lap is one pass through the data. It is also an epoch, unless `steps_per_epoch` is set.
"""

import dataclasses
import itertools
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from mmload.order.batchers import Batcher, Batches
from mmload.order.partition import Phase
from mmload.order.permutation import permute
from mmload.order.seeds import derive, hash_name, scramble

_SAMPLE, _BATCH = map(hash_name, ("sample", "batch"))


class Place(NamedTuple):
    """A point between two steps. It is the same on every rank.

    Attributes:
        step: The steps taken in this epoch.
        legs: The steps taken in this lap, with each world size and batch size in turn.
    """

    epoch: int
    step: int
    lap: int
    phases: tuple[Phase, ...]


class Pick(NamedTuple):
    """One row of a batch: which sample, the seed of its augmentation, and whether it counts."""

    sample: int
    seed: int
    valid: bool = True


class Step(NamedTuple):
    """All that is needed to make one batch. It does not depend on the steps before it.

    Attributes:
        after: The place once this batch is handed over.
        dropped: The samples that `drop_last` cuts next to it.
    """

    picks: list[Pick]
    seed: int
    after: Place
    dropped: int = 0


@dataclasses.dataclass(frozen=True, kw_only=True)
class Plan:
    """Strings laps into epochs.

    Attributes:
        samples: How many different samples there are, to take stand-ins from.
        leg: This run's world size and batch size, with no steps.
    """

    batcher: Batcher
    samples: int
    seed: int
    rank: int
    phase: Phase
    pad_last: bool
    steps_per_epoch: int | None

    def steps_in(self, epoch: int) -> int:
        """Return the steps of a whole epoch."""
        return self.steps_per_epoch or self.batcher.share(epoch, (self.phase,), self.rank).steps

    def dropped_at(self, place: Place) -> int:
        return self.batcher.share(place.lap, self._phases_from(place), self.rank).dropped

    def start_of(self, epoch: int) -> Place:
        if self.steps_per_epoch is None:
            return Place(epoch, 0, epoch, ())
        lap, steps = self.batcher.find(epoch * self.steps_per_epoch, self.phase)
        return Place(epoch, 0, lap, (self.phase._replace(steps=steps),) if steps else ())

    def windows(self, place: Place) -> Iterator[list[Step]]:
        """Yield the rest of the epoch's steps. Those in one list are best read together."""
        epoch, dropped = place.epoch, 0
        while place.epoch == epoch:
            start = place
            for window in self._lap(place):
                if dropped:
                    window[0], dropped = window[0]._replace(dropped=window[0].dropped + dropped), 0
                place = window[-1].after
                yield window
            if place == start:  # `drop_last` left this lap no step.
                if not (self.steps_per_epoch and place.phases):
                    return
                dropped, place = (
                    self.dropped_at(place),
                    place._replace(lap=place.lap + 1, phases=()),
                )

    def _phases_from(self, place: Place) -> tuple[Phase, ...]:
        """Return the lap's legs, the last being the one that this run goes on with."""
        goes_on = place.phases and place.phases[-1]._replace(steps=0) == self.phase
        return place.phases if goes_on else (*place.phases, self.phase)

    def _lap(self, place: Place) -> Iterator[list[Step]]:
        """Yield windows up to the end of the lap or of the epoch, whichever comes first."""
        *earlier, phase = phases = self._phases_from(place)
        share, has_windows = (
            self.batcher.share(place.lap, phases, self.rank),
            self.batcher.has_windows,
        )
        epoch, step, lap, _ = place
        for batches in share.batches:
            window = []
            picks = self._picks(batches, lap)
            for size in batches.sizes:
                seed = derive(self.seed, lap, _BATCH, self.rank, len(phases), phase.steps)
                step, phase = step + 1, Phase(*phase[:3], phase.steps + 1)
                after = Place(epoch, step, lap, (*earlier, phase))
                if ends_lap := phase.steps == share.steps:
                    after = Place(epoch, step, lap + 1, ())
                if step >= self.steps_per_epoch if self.steps_per_epoch else ends_lap:
                    after = after._replace(epoch=epoch + 1, step=0)
                rows = self._filled(list(itertools.islice(picks, size)), seed)
                window.append(Step(rows, seed, after, share.dropped if ends_lap else 0))
                if after.epoch != epoch:
                    yield window
                    return
                if not has_windows:
                    yield [window.pop()]
            if window:
                yield window

    def _picks(self, batches: Batches, lap: int) -> Iterator[Pick]:
        samples, repeats = batches.samples.astype(np.uint64), batches.repeats.astype(np.uint64)
        seeds = scramble(scramble(samples ^ derive(self.seed, lap, _SAMPLE)) ^ repeats)
        return map(Pick, samples.tolist(), seeds.tolist())

    def _filled(self, picks: list[Pick], seed: int) -> list[Pick]:
        picks = picks or [Pick(seed % self.samples, derive(seed), valid=False)]
        return padded(picks, self.phase.batch_size) if self.pad_last else picks


def padded(picks: list[Pick], size: int) -> list[Pick]:
    """Fill a batch up with stand-ins. They repeat its own samples, and so cost no more reads."""
    twins = zip(range(len(picks), size), itertools.cycle(picks))
    return picks + [Pick(twin.sample, derive(twin.seed, row), valid=False) for row, twin in twins]


def stand_ins(pick: Pick, count: int) -> Iterator[Pick]:
    """Yield every sample once, in an order of its own, as a candidate to take a pick's row."""
    for start in range(0, count, 8):
        for sample in permute(np.arange(start, min(start + 8, count)), count, pick.seed).tolist():
            yield Pick(sample, derive(pick.seed, sample), valid=False)
