"""The steps of each epoch."""

import dataclasses
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from mmload.order.permutation import permute
from mmload.order.seeds import derive, number_of

_BLOCK = 4096  # Positions shuffled in one go, which spreads NumPy's cost per call over many steps.
_SHUFFLE, _SAMPLE, _BATCH = map(number_of, ("shuffle", "sample", "batch"))


class Pick(NamedTuple):
    """One row of a batch: which sample, the seed of its augmentation, and whether it counts."""

    sample: int
    seed: int
    valid: bool = True


class Step(NamedTuple):
    """All that is needed to make one batch. It does not depend on the steps before it."""

    picks: list[Pick]
    seed: int


@dataclasses.dataclass(frozen=True, kw_only=True)
class Plan:
    """Deals `count` samples into batches."""

    count: int
    batch_size: int
    shuffle: bool
    seed: int
    drop_last: bool
    pad_last: bool

    @property
    def dropped(self) -> int:
        """The samples that `drop_last` cuts from each epoch."""
        return self.count % self.batch_size if self.drop_last else 0

    def __len__(self) -> int:
        return -(-(self.count - self.dropped) // self.batch_size)

    def steps(self, epoch: int) -> Iterator[Step]:
        sample_seed = derive(self.seed, epoch, _SAMPLE)
        for number, samples in enumerate(self._batches(epoch)):
            picks = [Pick(sample, derive(sample_seed ^ sample)) for sample in samples]
            for row in range(len(picks), self.batch_size if self.pad_last else 0):
                twin = picks[row % len(samples)]
                picks.append(Pick(twin.sample, derive(twin.seed, row), valid=False))
            yield Step(picks, derive(self.seed, epoch, _BATCH, number))

    def _batches(self, epoch: int) -> Iterator[list[int]]:
        end = self.count - self.dropped
        block = self.batch_size * max(1, _BLOCK // self.batch_size)
        for start in range(0, end, block):
            samples = np.arange(start, min(start + block, end))
            if self.shuffle:
                samples = permute(samples, self.count, derive(self.seed, epoch, _SHUFFLE))
            for first in range(0, len(samples), self.batch_size):
                yield samples[first : first + self.batch_size].tolist()


def stand_ins(pick: Pick, count: int) -> Iterator[Pick]:
    """Yield every sample once, in an order of its own, as a candidate to take a pick's row."""
    for start in range(0, count, 8):
        for sample in permute(np.arange(start, min(start + 8, count)), count, pick.seed).tolist():
            yield Pick(sample, derive(pick.seed, sample), valid=False)
