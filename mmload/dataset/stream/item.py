"""A sample on its way through a stream."""

from collections.abc import Mapping
from typing import Any, NamedTuple

from mmload.dataset.table import Record


class Item(NamedTuple):
    """A record that holds its parts.

    Attributes:
        number: Its place in its shard or live feed.
        size: The bytes that it holds, which buffers are bounded by.
    """

    record: Record
    number: int
    size: int


def size_of(value: Any, depth: int = 3) -> int:
    """Estimate the bytes in a value. The order of a shuffle depends on it, so it never varies."""
    if isinstance(value, bytes | bytearray | str):
        return len(value)
    if isinstance(value, Mapping | list | tuple) and depth:
        inner = value.values() if isinstance(value, Mapping) else value
        return sum(size_of(each, depth - 1) for each in inner)
    if hasattr(value, "getbands"):  # A PIL image.
        return int(value.width * value.height * len(value.getbands()))
    try:
        return int(getattr(value, "nbytes", 8))
    except Exception:  # Sparse tensors have the attribute, and refuse to answer.
        return 8
