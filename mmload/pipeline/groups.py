"""Groups small items, so that they pass between threads many at a time."""

import contextlib
from collections.abc import Generator, Iterable, Iterator
from typing import TypeVar

T = TypeVar("T")

_LARGEST_GROUP = 64


def in_groups(items: Iterable[T], largest: int) -> Iterator[list[T]]:
    """Yield lists that double in length, so that the first items are not held back.

    An exception comes after all the items before it.
    """
    group: list[T] = []
    size = 1
    try:
        for item in items:
            group.append(item)
            if len(group) >= size:
                yield group
                group, size = [], min(2 * size, largest, _LARGEST_GROUP)
    except Exception:
        if group:
            yield group
        raise
    if group:
        yield group


def ungrouped(groups: Generator[list[T], None, None]) -> Generator[T, None, None]:
    """Yield each group's items, keeping none. Closing this closes `groups`."""
    with contextlib.closing(groups):
        for group in groups:
            while group:
                yield group.pop(0)
