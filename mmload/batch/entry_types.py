"""`EntryType`: what a field's values made of its entry in one batch."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import torch

_NUMBERS = frozenset({bool, int, float})


class EntryType(NamedTuple):
    """A tensor's `dtype`, or `None` for a list, and a sample whose value made it that.

    Attributes:
        value: The start of the value's `repr`.
        has_numbers: Whether it is a list although some of its values are numbers.
    """

    dtype: torch.dtype | None
    key: str
    value: str
    has_numbers: bool = False

    def __str__(self) -> str:
        return f"{self.dtype or 'a list'} where sample {self.key!r} has {self.value}"


def entry_type(entry: Any, values: Sequence[Any], keys: Sequence[str]) -> EntryType:
    if isinstance(entry, torch.Tensor):
        kind = float if entry.is_floating_point() else int
        row = next((row for row, value in enumerate(values) if type(value) is kind), 0)
        return EntryType(entry.dtype, keys[row], f"{values[row]!r:.80}")
    row, has_numbers = 0, not _NUMBERS.isdisjoint(map(type, values))
    if has_numbers:
        row = max(range(len(values)), key=lambda row: _oddness(values[row]))
    value = values[row]
    shown = f"{value!r:.80}" if isinstance(value, str | int | None) else f"a {type(value).__name__}"
    return EntryType(None, keys[row], shown, has_numbers)


def _oddness(value: Any) -> tuple[bool, bool, int]:
    """Rank what keeps numbers from stacking: other values, then `None`, then a huge integer."""
    is_other = type(value) not in _NUMBERS
    return is_other and value is not None, is_other, abs(value) if type(value) is int else 0
