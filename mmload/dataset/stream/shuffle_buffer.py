"""The shuffle buffer, which mixes a stream by drawing at random from the samples it holds."""

from collections.abc import Iterable, Iterator
from typing import NamedTuple, TypeVar

from mmload.dataset.stream.item import Item
from mmload.order.seeds import SplitMix

T = TypeVar("T", Item, Item | None)


class ShuffleBuffer(NamedTuple):
    """The size of a shuffle buffer: the most samples, and bytes, that wait to be drawn."""

    samples: int
    size: int


def shuffled(items: Iterable[T], buffer: ShuffleBuffer, seed: int) -> Iterator[T]:
    """Yield each item once, drawn at random from those that wait. A `None` passes straight on."""
    rng, size = SplitMix(seed), 0
    waiting: list[Item] = []

    def draw() -> Item:
        chosen = rng.up_to(len(waiting) - 1)
        waiting[chosen], waiting[-1] = waiting[-1], waiting[chosen]
        return waiting.pop()

    for item in items:
        if item is None:
            yield item
            continue
        waiting.append(item)
        size += item.size
        while waiting and (len(waiting) >= buffer.samples or size > buffer.size):
            size -= (drawn := draw()).size
            yield drawn
    while waiting:
        yield draw()
