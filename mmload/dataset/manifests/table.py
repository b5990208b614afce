"""The table of a dataset of manifests, and the opening of those manifests."""

import bisect
import collections
import functools
import itertools
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from mmload.dataset.digests import digest
from mmload.dataset.manifests.base import Rows
from mmload.dataset.manifests.delimited import DelimitedRows
from mmload.dataset.manifests.formats import format_of
from mmload.dataset.manifests.header import find_header, given_header
from mmload.dataset.manifests.headerless import REMEDY, checked_columns
from mmload.dataset.manifests.json_rows import JsonRows, read_json
from mmload.dataset.manifests.partitions import partitions_of
from mmload.dataset.manifests.text import read_text
from mmload.dataset.rows import key_of
from mmload.dataset.table import FolderLabel, Record, Table, joint_classes, new_record, split_up
from mmload.errors import DatasetError, listed, shown
from mmload.order.permutation import Indices
from mmload.plugin.adapter import Entry
from mmload.storage import urls
from mmload.storage.concurrently import map_files
from mmload.storage.storage import Storage


class ManifestTable(Table):
    """A table of the rows of one or more manifests, numbered consecutively."""

    def __init__(
        self, manifests: Sequence[tuple[Entry, Rows]], root: str | None, key: str | None
    ) -> None:
        """Without a `root`, each manifest's paths are relative to its own folder."""
        self._manifests = [
            (rows, entry.url, root or urls.parent(entry.url)) for entry, rows in manifests
        ]
        self._partitions = partitions_of([entry.url for entry, _ in manifests])
        self._key = key
        self.is_slow_to_look_up = any(format_of(each.url) == "Parquet" for each, _ in manifests)
        self.classes = joint_classes([each.name for each in rows.labels] for _, rows in manifests)
        labels = {name: FolderLabel(number, name) for number, name in enumerate(self.classes)}
        for _, rows in manifests:  # Files may number one class differently.
            if [each.name for each in rows.labels] != [*self.classes]:  # COCO may repeat a name.
                rows.labels = [labels[each.name] for each in rows.labels]
        counts = (len(rows) for _, rows in manifests)
        self._first_rows = list(itertools.accumulate(counts, initial=0))
        if not len(self):
            rows = manifests[0][1]
            hint = f" {REMEDY}" if isinstance(rows, DelimitedRows) and rows.has_header else ""
            raise DatasetError(
                f"There are no rows in: {listed(e.url for e, _ in manifests)}.{hint}"
            )
        for first in self._first_rows:  # Report a missing key column at once.
            if key is not None and first < len(self):
                self.record(first)

    def __len__(self) -> int:
        return self._first_rows[-1]

    def record(self, number: int) -> Record:
        position = bisect.bisect_right(self._first_rows, number) - 1
        rows, url, root = self._manifests[position]
        (row,) = self._completed(position, [rows[number - self._first_rows[position]]])
        return Record(key_of(row, number, self._key, url), row, url, root, has_column=self.has_part)

    def take(self, numbers: Indices) -> Sequence[Record]:
        if self._key is not None:
            return super().take(numbers)
        records: list[Any] = [None] * len(numbers)
        has_part = self.has_part
        for position, places, own in split_up(numbers, self._first_rows):
            rows, url, root = self._manifests[position]
            keys = map(str, numbers[places].tolist())
            taken = self._completed(position, rows.take(own))
            for place, key, row in zip(places.tolist(), keys, taken, strict=True):
                records[place] = new_record((key, row, url, root, None, False, None, has_part))
        return records

    def keys(self, numbers: Indices) -> list[str]:
        if self._key is None:
            return super().keys(numbers)
        keys = [""] * len(numbers)
        for position, places, own in split_up(numbers, self._first_rows):
            rows = self._manifests[position][0]
            texts = rows.texts(self._key, own) or super().keys(numbers[places])
            for place, text in zip(places.tolist(), texts, strict=True):
                keys[place] = text
        return keys

    def by_file(self, numbers: Indices) -> Iterator[tuple[Rows, str, Indices, Indices]]:
        """Group samples by manifest.

        Yield each manifest's rows and URL, the positions of its samples in `numbers`, and their row
        numbers in that manifest.
        """
        for position, places, own in split_up(numbers, self._first_rows):
            rows, url, _ = self._manifests[position]
            yield rows, url, places, own

    def _completed(self, position: int, rows: Sequence[Any]) -> Sequence[Mapping[str, Any]]:
        """Add the cells from a manifest's partition folders. A row's own cells take precedence."""
        cells = self._partitions[position]
        return [collections.ChainMap(row, cells) for row in rows] if cells else rows

    def fingerprint(self) -> str:
        contents = (rows.fingerprint() for rows, _, _ in self._manifests)
        return digest("manifests", self._first_rows, *contents)

    def _find_part_names(self) -> set[str]:
        return {name for rows, _, _ in self._manifests for name in rows.columns}.union(
            *self._partitions
        )


def read_all(
    storage: Storage,
    entries: Sequence[Entry],
    encoding: str | None,
    columns: Sequence[str] | None = None,
    *,
    may_be_samples: bool = False,
    has_root: bool = False,
) -> list[Rows]:
    """Open manifests. `columns` is `Dataset`'s argument, which is checked here.

    A JSON file with one object may be a line of JSON Lines or a sample's part. It is a row if it is
    alone and `may_be_samples` is false, or if the largest file beside it is JSON Lines. COCO
    files that may be samples are manifests only if `Dataset` got a `root=` for their images.
    """
    names = None if columns is None else checked_columns(columns)
    read = functools.partial(_read, storage, encoding, names, has_root or not may_be_samples)
    largest = max(entries, key=lambda entry: entry.size or 0)
    known = read(largest, may_be_one_row=len(entries) == 1 and not may_be_samples)
    read = functools.partial(read, may_be_one_row=isinstance(known, JsonRows) and known.is_lines)
    return list(
        map_files(storage, lambda entry: known if entry is largest else read(entry), entries)
    )


def _read(
    storage: Storage,
    encoding: str | None,
    names: list[str] | None,
    may_be_coco: bool,
    entry: Entry,
    may_be_one_row: bool,
) -> Rows:
    """Open a manifest whose size is known."""
    url, format = entry.url, format_of(entry.url)
    if names and format not in ("CSV", "TSV", None):
        raise DatasetError(
            f"{shown(url)} is {format}, which names its columns. Leave out columns=."
        )
    if format == "Parquet":
        from mmload.dataset.manifests.parquet import ParquetRows

        return ParquetRows(storage, entry)
    text = read_text(storage, entry, encoding)
    if names:
        return DelimitedRows(text, url, given_header(text, url, format, names, storage.registry))
    if format in ("CSV", "TSV"):
        return DelimitedRows(text, url, find_header(text, url, format == "TSV", storage.registry))
    is_lines = format == "JSON Lines"
    return read_json(text, url, storage.access.limits, is_lines, may_be_one_row, may_be_coco)
