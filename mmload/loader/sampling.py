"""Calls the user's batch sampler."""

from collections.abc import Callable, Iterable, Iterator

import numpy as np

from mmload.order.permutation import Indices
from mmload.order.seeds import derive, number_of

BatchSampler = Callable[[int, np.random.Generator], Iterable[Iterable[int]]]


class SampledBatches:
    """The checked batches of each lap. The latest two are kept, so that a lap takes one call."""

    def __init__(self, sampler: BatchSampler, count: int, seed: int) -> None:
        self._sampler = sampler
        self._count = count
        self._seed = derive(seed, number_of("batch_sampler"))
        self._laps: dict[int, list[Indices]] = {}

    def __call__(self, lap: int) -> list[Indices]:
        laps = self._laps  # Replaced and never changed, so that any thread may call.
        if lap not in laps:
            batches = self._sampler(lap, np.random.default_rng(derive(self._seed, lap)))
            laps = self._laps = dict([*laps.items()][-1:]) | {lap: self._checked(batches)}
        return laps[lap]

    def _checked(self, batches: Iterable[Iterable[int]]) -> list[Indices]:
        arrays = []
        for batch in batches:
            array = np.asarray(list(batch) if isinstance(batch, Iterator) else batch)
            if array.ndim != 1 or (array.size and array.dtype.kind not in "iu"):
                raise TypeError(f"batch_sampler must return lists of indices, not {batch!r:.80}.")
            if array.size:
                arrays.append(array.astype(np.int64))
        if arrays:
            indices = np.concatenate(arrays)
            if (outside := indices[(indices < 0) | (indices >= self._count)]).size:
                raise IndexError(
                    f"batch_sampler gave sample {outside[0]}, in a data set of {self._count:,}."
                )
        return arrays
