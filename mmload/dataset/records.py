"""`Records`: the samples of one batch before any read, to be asked for a column at a time."""

import itertools
from collections.abc import Iterator, Sequence
from typing import Any

from mmload.dataset.table import FolderLabel, Record, new_record
from mmload.errors import SampleError
from mmload.storage.location import Locations


class Records(Sequence[Record]):
    """A sequence of records that also gives their columns.

    Attributes:
        keys, places: Each record's.
        errors: The errors of the samples that could not be looked up, by row.
    """

    def __init__(self, records: Sequence[Record]) -> None:
        self._records = records
        self.keys = [record.key for record in records]
        self.places = [record.place for record in records]
        self.errors = {row: record.error for row, record in enumerate(records) if record.error}

    def __len__(self) -> int:
        return len(self.keys)

    def __getitem__(self, row: Any) -> Any:
        return self._records[row]

    def __iter__(self) -> Iterator[Record]:
        return iter(self._records)

    def part_names(self) -> set[str]:
        """Return the name of each part that any of the samples has."""
        return {name for record in self for name in record.parts}

    def cells(self, name: str) -> list[Any]:
        """Return each sample's value for a part. A file or a missing part may give `None`."""
        return [record.parts.get(name) for record in self]

    def files(self) -> dict[str, Locations]:
        """Return the samples' files by part, if all samples are known to have the same parts."""
        return {}


class FileRecords(Records):
    """The records of samples that consist of files, loose or in shards.

    They are stored as columns, and a `Record` is made only if it is asked for.
    """

    def __init__(
        self,
        keys: list[str],
        places: list[str | None],
        roots: list[str],
        labels: list[FolderLabel | None],
        counts: list[int],
        names: list[str],
        files: Locations,
    ) -> None:
        """`counts` holds each sample's number of files. `names` holds each file's part."""
        self.keys, self.places, self.errors = keys, places, dict[int, SampleError]()
        self._roots, self._labels = roots, labels
        self._counts, self._names, self._files = counts, names, files
        self._records: list[Record] = []  # Those of the first rows, as far as they are made.

    def __getitem__(self, row: Any) -> Any:
        # The first row stands for all that are alike, so it is often the only one asked for.
        return self._first(1 if row == 0 else len(self))[row]

    def __iter__(self) -> Iterator[Record]:
        return iter(self._first(len(self)))

    def part_names(self) -> set[str]:
        return {*self._names, *(["label"] if {*self._labels} - {None} else [])}

    def cells(self, name: str) -> list[Any]:
        is_folder = name == "label" and name not in self._names
        return self._labels if is_folder else [None] * len(self)

    def files(self) -> dict[str, Locations]:
        count, rows = max(self._counts, default=0), len(self)
        names = self._names[:count]
        # No sample has more than `count` files, so this also shows that each has exactly as many.
        if self._names != names * rows or len({*map(type, self._labels)}) > 1:
            return {}
        return {name: self._files[n::count] for n, name in enumerate(names)}

    def _first(self, count: int) -> list[Record]:
        """Return a list that starts with the records of the first `count` rows."""
        if len(self._records) < count:
            files, records = zip(self._names, self._files, strict=True), []
            columns = self.keys[:count], self.places, self._roots, self._labels, self._counts
            for key, place, root, label, own in zip(*columns, strict=False):
                parts: dict[str, Any] = dict(itertools.islice(files, own))
                if label is not None:
                    parts.setdefault("label", label)
                records.append(new_record((key, parts, place, root, None, False, None, None)))
            self._records = records
        return self._records
