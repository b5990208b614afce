"""Hugging Face datasets, as rows whose media is left for mmload to decode."""

import functools
from collections.abc import Collection, Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from mmload.dataset.arrow_lists import Vector, is_list_of_numbers, vector_in
from mmload.dataset.rows import RowTable
from mmload.dataset.table import FolderLabel, Record
from mmload.errors import DatasetError, listed
from mmload.order.permutation import Indices

_MODULES = ("datasets.arrow_dataset", "datasets.dataset_dict", "datasets.iterable_dataset")
_MEDIA = ("Image", "Audio", "Video", "Pdf", "Nifti")
_ROWS_AT_ONCE = 2**16


def is_hugging_face(source: object) -> bool:
    """Tell whether this is one of the library's datasets, without importing the library."""
    return any(base.__module__ in _MODULES for base in type(source).__mro__)


def table_of(source: Any, root: str, key: str | None) -> RowTable:
    """Return the rows of a dataset, which is left as it is."""
    source = undecoded(source)
    if not hasattr(source, "__len__"):
        raise DatasetError(
            "A streaming Hugging Face dataset cannot be read in any order. "
            "Load it without streaming=True, or pass it to mmload.Stream."
        )
    if not len(source):
        raise DatasetError("The Hugging Face dataset is empty: it has no rows.")
    classes = getattr(source.features.get("label"), "names", ())
    if source.format["type"] == "custom":  # A `with_transform` may change cells and labels.
        table = RowTable(source, root, key)
    else:
        table = _ArrowTable(_NamedLabels(source, classes) if classes else source, root, key)
    table.classes = classes
    return table


def undecoded(source: Any) -> Any:
    """Return a copy of a split, streaming or not, that gives media as `{bytes, path}` cells."""
    if isinstance(source, Mapping):
        raise DatasetError(
            f"This {type(source).__name__} has the splits: {listed(source)}. "
            f"Pass one of them, as in splits[{str(next(iter(source), 'train'))!r}]."
        )
    if hasattr(source, "__len__") and source.format["type"] == "custom":
        return source  # The user's `with_transform` expects decoded media.
    source = source.with_format(None)  # A deep copy, but for the Arrow data.
    _stop_decoding(source.info.features)
    return source


class _ArrowTable(RowTable):
    """A table over a Hugging Face dataset's Arrow data, which can read one column at a time."""

    def take(self, numbers: Indices) -> Sequence[Record]:
        _, root, key, place = self._arguments
        if key is not None or not self.vectors:
            return super().take(numbers)
        return [
            Record(str(n), _ArrowRow(self, n, stored), place, root, has_column=self.has_part)
            for n, stored in zip(numbers.tolist(), self._stored(numbers).tolist(), strict=True)
        ]

    @functools.cached_property
    def vectors(self) -> dict[str, Any]:
        """The columns whose cells are lists of numbers, such as token ids."""
        data = self._source.data
        return {f.name: data.column(f.name) for f in data.schema if is_list_of_numbers(f.type)}

    @property
    def _source(self) -> Any:
        rows = self._arguments[0]
        return rows._rows if isinstance(rows, _NamedLabels) else rows

    @functools.cached_property
    def _order(self) -> Indices | None:
        """Each row's position in the Arrow data, after `shuffle` or `select`.

        The library's own lookup takes seconds.
        """
        indices = self._source._indices
        return None if indices is None else np.asarray(indices.column(0))

    def _stored(self, numbers: Indices) -> Indices:
        return numbers if self._order is None else self._order[numbers]

    def cells(self, column: str, numbers: Indices) -> Iterator[Collection[Any]]:
        if column not in self._source.column_names:
            yield from super().cells(column, numbers)
            return
        cells, numbers = self._source.data.column(column), self._stored(numbers)
        for start in range(0, len(numbers), _ROWS_AT_ONCE):
            yield np.asarray(cells.take(numbers[start : start + _ROWS_AT_ONCE]))


class _ArrowRow(Mapping[str, Any]):
    """A row that is built only when a cell is needed, since lists of numbers are slow to build."""

    def __init__(self, table: _ArrowTable, number: int, stored: int) -> None:
        self._table = table
        self._number = number
        self._stored = stored
        self._made: Mapping[str, Any] = {}

    def vector(self, column: str) -> Vector | None:
        """Return a cell's numbers, if that is quicker than taking the cell."""
        cells = self._table.vectors.get(column)
        return None if cells is None else vector_in(cells[self._stored])

    @property
    def _cells(self) -> Mapping[str, Any]:
        self._made = self._made or self._table.record(self._number).parts
        return self._made

    def __getitem__(self, column: str) -> Any:
        return self._cells[column]

    def __iter__(self) -> Iterator[str]:
        return iter(self._cells)

    def __len__(self) -> int:
        return len(self._cells)


class _NamedLabels(Sequence[Any]):
    """Rows whose `label` carries its class's name, so that a mix or `classes=` can renumber it."""

    def __init__(self, rows: Any, classes: Sequence[str]) -> None:
        self._rows = rows
        self._labels = [FolderLabel(number, name) for number, name in enumerate(classes)]

    def __len__(self) -> int:
        return len(self._rows)

    def __getitem__(self, number: Any) -> Any:
        row = self._rows[number]
        if isinstance(label := row.get("label"), int) and 0 <= label < len(self._labels):
            row["label"] = self._labels[label]
        return row


def _stop_decoding(feature: Any) -> None:
    """Change features in place, since `cast` would rewrite the data of nested ones."""
    if isinstance(feature, Mapping | list):
        for inner in feature.values() if isinstance(feature, Mapping) else feature:
            _stop_decoding(inner)
    elif hasattr(feature, "feature"):
        _stop_decoding(feature.feature)
    elif type(feature).__name__ in _MEDIA:
        feature.decode = False
