"""The `Locator`, which finds the parts that each field is to read, and so makes a job."""

import functools
from collections.abc import Hashable, Sequence

import numpy as np
import numpy.typing as npt

from mmload.batch.job import Column, Job
from mmload.batch.spec import BatchSpec
from mmload.dataset.records import Records
from mmload.dataset.table import FolderLabel, Record, Table
from mmload.errors import SampleError, listed, shown
from mmload.fields.parts import FileParts, PartsByRow, new_part, without
from mmload.fields.reader import placed
from mmload.fields.selection import Choice, Part, Selector
from mmload.order.seeds import Seeds
from mmload.plugin.extensions import extension_of
from mmload.storage.location import Location, Locations, Reads

_NO_PART = [Part("", None)]
_FILE_KINDS = {Location, FolderLabel, bytes}
_MOST_REMEMBERED = 1024


class Locator:
    """Turns records into jobs, a column at a time. Any thread may call it.

    It holds the GIL for every sample, so it takes short cuts. A cell that is its field's value
    already gets no part. Among files, a field's choice follows from their names alone, so it is
    made once for each set of names. If all rows have the same names, their files stay in columns.
    """

    def __init__(self, spec: BatchSpec, table: Table | None = None) -> None:
        """The `table` that the records come from lets an error point to its `metadata.csv`."""
        self._spec = spec
        self._metadata_hint = functools.cache(lambda: metadata_hint(table) if table else "")
        self._takes_windows = any(field._reads is not Reads.WHOLE for field in spec.fields.values())
        self._choices: dict[str, dict[Hashable, tuple[Choice, str | None]]] = {
            name: {} for name in spec.all_fields
        }

    def job(
        self, records: Sequence[Record], seeds: Seeds, valid: npt.NDArray[np.bool_], seed: int = 0
    ) -> Job:
        records = records if isinstance(records, Records) else Records(records)
        errors, files, columns = records.errors, records.files(), {}
        for name, field in self._spec.all_fields.items():
            values = (
                field._known_values(name, records, valid) if name in self._spec.fields else None
            )
            values = values or [None] * len(records)
            rows = [row for row, value in enumerate(values) if value is None and row not in errors]
            parts: PartsByRow
            needs_all = len(rows) == len(records)
            if not (rows and field._selector):
                parts = dict.fromkeys(rows, _NO_PART)
            elif needs_all and (alike := self._alike(name, records, files)):
                parts = alike
            else:
                parts = self._select(name, [*records], rows, errors)
            columns[name] = Column(values, parts)
        if errors:
            columns = {n: Column(c.values, without(c.parts, errors)) for n, c in columns.items()}
        return Job(
            keys=records.keys,
            places=records.places,
            seeds=seeds,
            valid=valid,
            seed=seed,
            columns=columns,
            errors=errors,
            windowed=self._windowed(columns) if self._takes_windows else {},
        )

    def _windowed(self, columns: dict[str, Column]) -> dict[Location, Reads]:
        """Return the files that no field needs whole, and that no decoder would ask for whole."""
        registry, windowed, whole = self._spec.registry, dict[Location, Reads](), set()
        for name, field in self._spec.all_fields.items():
            for part in [part for own in columns[name].parts.values() for part in own or ()]:
                if type(at := part.content) is not Location:
                    continue
                if field._reads is Reads.WHOLE or part.json_paths:
                    whole.add(at)
                elif registry.seeks_in(field._modality or "", extension_of(part.extension.lower())):
                    windowed.setdefault(at, field._reads)  # A follower comes after its video.
                elif (at.stop or 0) - at.start > part.limits.file_size:
                    windowed[at] = field._reads  # So that it is refused before it is fetched.
                else:
                    whole.add(at)
        return {at: reads for at, reads in windowed.items() if at not in whole}

    def _alike(self, name: str, records: Records, files: dict[str, Locations]) -> FileParts | None:
        """Return a field's parts as columns, if the first row's choice of one file suits all."""
        first = self._select(name, [records[0]], [0], {}).get(0) if files else None
        if not first or len(first) > 1 or not (own := files.get((part := first[0]).name)):
            return None
        fits = own.longest_range() <= part.limits.file_size
        return FileParts(range(len(records)), part, own.urls, own) if fits else None

    def _select(
        self, name: str, records: list[Record], rows: list[int], errors: dict[int, SampleError]
    ) -> PartsByRow:
        """Return each row's parts for a field, or add its error to `errors`."""
        registry, choices = self._spec.registry, self._choices[name]
        field = self._spec.all_fields[name]
        selector, is_whole = field._selector, field._reads is Reads.WHOLE
        assert selector
        parts: dict[int, list[Part] | None] = {}
        for row in rows:
            record = records[row]
            cells = record.parts
            kinds = (*cells, *map(type, cells.values())) if type(cells) is dict else None
            try:
                choice, only = choices.get(kinds) or self._choose(name, selector, record, kinds)
                cell = cells[only] if only else None
                access = (type(cell) is Location and cell.access) or record.access
                own = (access or registry).limits
                if type(cell) is Location and (cell.stop or 0) - cell.start <= own.file_size:
                    parts[row] = [new_part((only, cell, only, (), cell.url, None, own))]
                elif type(cell) is bytes and record.holds_files:
                    parts[row] = [new_part((only, cell, only, (), record.place, None, own))]
                else:
                    parts[row] = selector.parts(choice, record, registry.limits, is_whole)
            except SampleError as error:
                errors[row] = placed(error, record.key, name, record.place)
        return parts

    def _choose(
        self, name: str, selector: Selector, record: Record, kinds: tuple[object, ...] | None
    ) -> tuple[Choice, str | None]:
        """Return a field's choice, and the part's name if that is one whole part."""
        try:
            choice = selector.choose(name, record, self._spec.registry)
        except SampleError as error:
            error.args = (f"{error.args[0]}{self._metadata_hint()}",)
            raise
        found = choice, next(iter(choice)) if [*choice.values()] == [()] else None
        if kinds and len(self._choices[name]) < _MOST_REMEMBERED:
            judged = selector.judged(name, record)
            if not judged.has_column and _FILE_KINDS.issuperset(map(type, judged.parts.values())):
                self._choices[name][kinds] = found
        return found


def metadata_hint(table: Table) -> str:
    """Return a sentence that points to the manifests among a table's files, if there are any."""
    if not (files := table.metadata_files()):
        return ""
    others = f" It also has: {listed(files[1:], 2)}." if files[1:] else ""
    return f" The folder has a manifest. For its columns, use Dataset({shown(files[0])!r}).{others}"
