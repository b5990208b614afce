"""Samples that are rows of a sequence."""

import threading
from collections.abc import Mapping, Sequence
from typing import Any

from mmload.dataset.table import Record, Table, find_part
from mmload.errors import DatasetError, listed


class RowTable(Table):
    """Any sequence of mappings. It is asked for a row when that is needed, one thread at a time."""

    def __init__(
        self, rows: Sequence[Any], root: str, key: str | None, place: str | None = None
    ) -> None:
        """`key` is the column that holds the keys. Without it, a row's key is its number."""
        self._arguments = rows, root, key, place
        self._count = len(rows)
        self._lock = threading.Lock()

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), self._arguments

    def __len__(self) -> int:
        return self._count

    def record(self, number: int) -> Record:
        rows, root, key, place = self._arguments
        with self._lock:
            row = rows[number]
        if not isinstance(row, Mapping):
            raise DatasetError(
                f"Row {number} is a {type(row).__name__}. Rows must be mappings, such as dicts."
            )
        if key is None:
            return Record(str(number), row, place, root)
        if (column := find_part(row, key)) is None:
            raise DatasetError(f"Row {number} has no column key={key!r} (it has: {listed(row)}).")
        return Record(str(row[column]), row, place, root)
