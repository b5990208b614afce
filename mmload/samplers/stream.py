"""What the feeds of all streams share: their steps carry the samples themselves."""

import functools
import itertools
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Self

import numpy as np

from mmload.dataset.stream.item import Item
from mmload.dataset.stream.shuffle_buffer import ShuffleBuffer
from mmload.dataset.stream.stream import Stream
from mmload.dataset.table import Record
from mmload.order.permutation import permute
from mmload.order.plan import Pick, padded
from mmload.order.seeds import derive, hash_name
from mmload.pipeline.meters import set_current_keys
from mmload.samplers.base import Sampler, SamplerOptions
from mmload.storage.storage import Storage

Spares = Callable[[int], Iterable[Item]]  # From a seed to samples that could stand in.

_SAMPLE = hash_name("sample")
_NEIGHBOURS_TRIED = 32  # A whole batch may be bad, and must leave attempts for other samples.


class _Held(int):
    """A pick's sample. It carries its record, which so lives just as long as its step does.

    The number itself identifies nothing outside its batch.
    """

    item: Item
    spares: Spares

    def __new__(cls, item: Item, spares: Spares) -> Self:
        held = super().__new__(cls, item.number)
        held.item, held.spares = item, spares
        return held

    def __reduce__(self) -> tuple[type[int], tuple[int]]:
        """A helper gets the row's parts, so the number will do for it."""
        return int, (int(self),)


class StreamSampler(Sampler):
    """A feed that learns what samples there are only by reading them.

    While it has no step to give, it yields empty windows. Each frees the thread that all of a
    loader's loops share, which an abandoned one would otherwise keep.
    """

    def __init__(self, stream: Stream, options: SamplerOptions, storage: Storage) -> None:
        if options.batch_sampler is not None:
            raise ValueError(
                "A batch_sampler asks for samples by number, and a Stream has no numbers. Use "
                "batch_size, or an mmload.Dataset."
            )
        self._stream = stream
        self._options = options
        self._storage = storage
        self._keeps = functools.partial(_passes_filters, stream)
        self._buffer = ShuffleBuffer(stream._shuffle_buffer, options.window_size)

    def steps_in(self, epoch: int) -> int:
        if self._options.steps_per_epoch is None:
            raise TypeError(
                "A loader of a Stream has no length, since only reading can tell it. Pass "
                "steps_per_epoch= to give it one."
            )
        return self._options.steps_per_epoch

    def record(self, sample: int) -> Record:
        assert isinstance(sample, _Held)
        return sample.item.record

    def stand_ins(self, pick: Pick) -> Iterator[Pick]:
        held = pick.sample
        assert isinstance(held, _Held)
        for attempt, item in enumerate(held.spares(pick.seed)):
            if item is not held.item:
                yield Pick(_Held(item, held.spares), derive(pick.seed, attempt), valid=False)

    def _picks(
        self, items: list[Item], seed: int, position: int, recent: Iterable[Item], others: Spares
    ) -> list[Pick]:
        """Return the rows of a batch that begins at a position.

        Stand-ins come from the batch itself, then from the `recent` samples, then from `others`.
        """
        before = [*recent][::-1]

        def spares(seed: int) -> Iterable[Item]:
            return itertools.chain(_some_of(items, seed), before, others(seed))

        seed = derive(seed, _SAMPLE)
        picks = [
            Pick(_Held(item, spares), derive(seed, n)) for n, item in enumerate(items, position)
        ]
        return padded(picks, self._options.batch_size) if self._options.pad_last else picks


def _passes_filters(stream: Stream, item: Item) -> bool:
    set_current_keys(item.record.key)
    passes = stream._keeps(item)
    set_current_keys()  # The next wait is for the source, and no fault of this sample.
    return passes


def _some_of(items: Sequence[Item], seed: int) -> list[Item]:
    rows = permute(np.arange(min(len(items), _NEIGHBOURS_TRIED)), len(items), seed)
    return [items[row] for row in rows.tolist()]
