"""Calls a batch sampler once for each lap, and checks the batches that it returns."""

import dataclasses
import warnings
from collections.abc import Callable, Iterable, Iterator
from typing import NamedTuple

import numpy as np

from mmload.dataset.digests import digest
from mmload.order.batchers import Numbered, numbered
from mmload.order.permutation import Indices
from mmload.order.seeds import derive, hash_name
from mmload.order.sequence import Mixture, Sequence
from mmload.pipeline.stalls import watching

BatchSampler = Callable[[int, np.random.Generator], Iterable[Iterable[int]]]

#: A lap's samples end to end, and the size of each of its batches.
Sampled = tuple[Indices, list[int]]


class _Lap(NamedTuple):
    """One lap's batches, and the digest by which a state recognises them."""

    batches: Numbered
    digest: str


class SampledLaps:
    """A cache of the latest two laps' batches, so that each lap calls the batch sampler once."""

    def __init__(self, sample: Callable[[int], Sampled], stall_warning: float | None) -> None:
        self._sample = sample
        self._stall_warning = stall_warning
        self._laps: dict[int, _Lap] = {}

    def batches_of(self, lap: int) -> Numbered:
        return self._lap(lap).batches

    def digest_of(self, lap: int) -> str:
        return self._lap(lap).digest

    def _lap(self, lap: int) -> _Lap:
        laps = self._laps  # Replaced and never changed, so that any thread may call.
        if lap not in laps:
            with watching("order", self._stall_warning) as call:  # `len(loader)` gets here too.
                samples, sizes = call(self._sample, lap)
            new = _Lap(numbered(samples, sizes), digest(samples.astype("<i8").tobytes(), sizes))
            laps = self._laps = dict([*laps.items()][-1:]) | {lap: new}
        return laps[lap]


@dataclasses.dataclass(frozen=True)
class CheckedSampler:
    """The user's batch sampler. Its index `i` means `dataset[i]` in every lap, even in a mix."""

    sampler: BatchSampler
    sequence: Sequence
    seed: int

    def __call__(self, lap: int) -> Sampled:
        rng = np.random.default_rng(derive(self.seed, hash_name("batch_sampler"), lap))
        batches = [batch for batch in map(_as_indices, self.sampler(lap, rng)) if batch.size]
        indices, count = np.concatenate([np.empty(0, np.int64), *batches]), self.sequence.count
        if (outside := indices[(indices < 0) | (indices >= count)]).size:
            raise IndexError(f"batch_sampler gave sample {outside[0]}, in a dataset of {count:,}.")
        return self.sequence.at(indices, 0, None)[0], [len(batch) for batch in batches]


def warn_of_unseen_samples(sequence: Sequence, sampler: str, remedy: str) -> None:
    """Warn if a sampler that goes by `dataset[i]` can never reach some samples of a mix."""
    if unseen := [*_unseen(sequence)]:
        seen, size = min(unseen, key=lambda pair: pair[0] / pair[1])
        warnings.warn(
            f"{sampler} goes by dataset[i], which in a mix is always the first epoch. So "
            f"{size - seen:,} of one member's {size:,} samples ({1 - seen / size:.0%}) are never "
            f"seen. {remedy}, and the members go on from epoch to epoch.",
            stacklevel=5,
        )


def _unseen(sequence: Sequence) -> Iterator[tuple[int, int]]:
    """Yield the quota and the size of each member that takes more than one lap."""
    if isinstance(sequence, Mixture):
        for member, quota in zip(sequence.members, sequence.quotas, strict=True):
            yield from [(quota, member.count)] if quota < member.count else _unseen(member)


def _as_indices(batch: Iterable[int]) -> Indices:
    array = np.asarray(list(batch) if isinstance(batch, Iterator) else batch)
    if array.ndim != 1 or (array.size and array.dtype.kind not in "iu"):
        raise TypeError(f"batch_sampler must return lists of indices, not {batch!r:.80}.")
    return array.astype(np.int64)
