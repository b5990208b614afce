"""The tables that `select`, `filter`, `split` and `map` make from another table."""

import functools
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any

import numpy as np

from mmload.dataset.arrays import Integers
from mmload.dataset.digests import digest
from mmload.dataset.sample import Sample
from mmload.dataset.table import Record, Table, find_part
from mmload.errors import naming_sample
from mmload.order.permutation import Indices
from mmload.pipeline.meters import set_current_keys
from mmload.storage.location import Location
from mmload.storage.storage import Storage


class _View(Table):
    """The base class of tables that wrap another table."""

    def __init__(self, table: Table) -> None:
        self._table, self.remote_sample_size = table, table.remote_sample_size
        self.skipped_shards, self.has_remote_files = table.skipped_shards, table.has_remote_files

    @property
    def classes(self) -> Sequence[str]:  # type: ignore[override]
        return self._table.classes

    def metadata_files(self) -> list[str]:
        return self._table.metadata_files()


class Selection(_View):
    """Some samples of a table, in any order."""

    def __init__(self, table: Table, numbers: Integers) -> None:
        super().__init__(table)
        self.is_slow_to_look_up = table.is_slow_to_look_up
        self._numbers = numbers
        self.zip_positions = None if table.zip_positions is None else table.zip_positions[numbers]

    def __len__(self) -> int:
        return len(self._numbers)

    def record(self, number: int) -> Record:
        return self._table.record(self._numbers.item(number))

    def take(self, numbers: Indices) -> Sequence[Record]:
        return self._table.take(self._samples(numbers))

    def keys(self, numbers: Indices) -> list[str]:
        return self._table.keys(self._samples(numbers))

    def has_part(self, name: str) -> bool:
        return self._table.has_part(name)

    def prepare(self, numbers: Indices, storage: Storage) -> None:
        self._table.prepare(self._samples(numbers), storage)

    def _find_part_names(self) -> Iterable[str] | None:
        names = self._table.part_names
        return None if names is None else names.values()

    def _samples(self, numbers: Indices) -> Indices:
        """Return the numbers that the other table's `sample` has for these."""
        positions = self._numbers[numbers].astype(np.int64)
        return self._table.sequence(lambda size: 1).at(positions, 0, None)[0]

    def fingerprint(self) -> str:
        return digest("selection", self._table.fingerprint(), self._numbers.astype("<u8").tobytes())


class Mapped(_View):
    """A table whose rows go through the user's function whenever they are asked for."""

    is_slow_to_look_up = True

    def __init__(
        self, table: Table, function: Callable[[Any], Mapping[str, Any]], storage: Storage
    ) -> None:
        super().__init__(table)
        self._function = function
        self._storage = storage
        self.zip_positions = table.zip_positions

    def __len__(self) -> int:
        return len(self._table)

    def record(self, number: int) -> Record:
        record = self._table.record(number)
        in_storage = _has_files(record)
        set_current_keys(record.key)
        with naming_sample(record.key):
            row = self._function(Sample(record, self._storage) if in_storage else _RowCopy(record))
            if not isinstance(row, Mapping):
                raise TypeError(f"Dataset.map needs a mapping back, not {type(row).__name__}.")
        return record._replace(
            parts=row._parts if isinstance(row, Sample) else row,
            has_column=record.has_column and functools.partial(self._keeps, record.has_column),
        )

    def keys(self, numbers: Indices) -> list[str]:
        return self._table.keys(numbers)

    def prepare(self, numbers: Indices, storage: Storage) -> None:
        self._table.prepare(numbers, storage)

    def fingerprint(self) -> str:
        return self._table.fingerprint()  # A function changes no sample's key or place.

    def _keeps(self, source_has: Callable[[str], bool], column: str) -> bool:
        return source_has(column) and self.has_part(column)

    def _find_part_names(self) -> set[object] | None:
        """Guess the columns from a few rows. A column stays unless it is seen to be dropped."""
        if (names := self._table.part_names) is None:
            return None
        before = list(self._table.spread())
        if not all(record.has_column for record in before) or any(map(_has_files, before)):
            return None  # The function may read their files.
        given = {str(name).casefold() for record in before for name in record.parts}
        made = {name for record in self.spread() for name in record.parts}
        return {*made, *(name for folded, name in names.items() if folded not in given)}


def _has_files(record: Record) -> bool:
    return any(isinstance(part, Location) for part in record.parts.values())


class _RowCopy(dict[str, Any]):
    """A copy of a row, free to change. Like a `Sample`, it has a key and ignores case."""

    def __init__(self, record: Record) -> None:
        super().__init__(record.parts)
        self.key = record.key

    def __missing__(self, name: str) -> Any:
        if (column := find_part(self, name)) is None:
            raise KeyError(name)
        return self[column]
