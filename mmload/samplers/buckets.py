"""`Buckets`, the batch sampler that puts samples of similar length together."""

import dataclasses
import math
from collections.abc import Callable, Sequence

import numpy as np

from mmload import options
from mmload.dataset.sample import Sample
from mmload.dataset.table import Table
from mmload.order import sequence as order
from mmload.order.bucketing import Bucketing
from mmload.order.layout import Numbers
from mmload.order.seeds import derive, hash_name
from mmload.samplers.batch_samplers import Sampled
from mmload.samplers.sample_lengths import SampleLengths, checked_length, is_list


class Buckets:
    """A batch sampler that puts samples of similar length together, to reduce padding.

    Pass it as a loader's `batch_sampler`. Batches vary in size: a batch holds many short samples or
    a few long ones. With the loader's `shuffle=True`, each epoch has different batches in a random
    order. Without it, the batches go from the shortest samples to the longest.

    A length that is not a number from 0 up raises `DatasetError`. So does a missing or unreadable
    length, unless the loader's `on_error` is `"skip"` or `"replace"`. The sample then counts as the
    longest.

    With `on_error="replace"`, a stand-in is no longer than the longest sample in its batch, so the
    batch stays within `max_total`. A longer stand-in is used only if all shorter samples fail.

    Args:
        length: Where to find each sample's length, in any unit. Pass a column's name, a path into
            JSON such as `"json:duration"`, a function `fn(sample)`, or a list with the length of
            each `dataset[i]`. The lengths are read once, at first use.
        max_total: The limit on a batch's size times its longest length. A sample that is longer
            than this gets a batch of its own.
        max_size: The most samples in a batch. By default, only `max_total` limits the size.
        match_ranks: Whether all ranks get similar lengths in each step, so that no rank waits for
            another's longer batch. Each optimiser step then sees a narrower range of lengths.
    """

    def __init__(
        self,
        length: str | Callable[[Sample], float] | Sequence[float],
        *,
        max_total: float,
        max_size: int | None = None,
        match_ranks: bool = False,
    ) -> None:
        self._length = checked_length(length)
        self._rule = Bucketing(
            options.positive("max_total", max_total),
            math.inf if max_size is None else options.integer("max_size", max_size),
            bool(match_ranks),
        )

    def __call__(self, epoch: int, rng: np.random.Generator) -> list[list[int]]:
        """Return shuffled batches of indices, for use outside a loader.

        This works only if `length` is a list. `rng` decides the batches, and `epoch` is not used.
        """
        if not is_list(self._length):
            raise TypeError("These buckets need a dataset: pass them as a loader's batch_sampler.")
        lengths = np.asarray(self._length, np.float64)
        samples, sizes = self._rule.batches(lengths, int(rng.integers(2**63)))
        return [batch.tolist() for batch in np.split(samples, sizes.cumsum())[:-1]]

    def _options(self) -> list[object]:
        """Return the options that decide the order."""
        return ["Buckets", *dataclasses.astuple(self._rule)]

    def _checked(self, lengths: Numbers, table: Table) -> Numbers:
        return lengths.astype(np.float64, copy=False)


@dataclasses.dataclass(frozen=True)
class WholeLapBuckets:
    """`Buckets` that sort a whole lap at once. `BySampler` then gives the batches to the ranks.

    The order comes from `seed` alone, because NumPy's random streams may change between versions.
    """

    buckets: Buckets
    lengths: SampleLengths
    sequence: order.Sequence
    seed: int | None

    def __call__(self, lap: int) -> Sampled:
        which = (0, None) if is_list(self.buckets._length) else (lap, self.seed)
        samples, _ = self.sequence.at(np.arange(self.sequence.count), *which)
        places, sizes = self.buckets._rule.batches(self.lengths()[samples], seed_of(lap, self.seed))
        return samples[places], sizes.tolist()


def seed_of(lap: int, seed: int | None) -> int | None:
    """Return the seed of a lap's buckets, or `None` if the loader does not shuffle."""
    return None if seed is None else derive(seed, lap, hash_name("buckets"))
