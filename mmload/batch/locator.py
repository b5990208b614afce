"""Takes rows from a pick to the parts that each field is to read."""

from collections.abc import Callable, Hashable, Mapping
from typing import Any

from mmload.batch.job import Row
from mmload.batch.spec import BatchSpec
from mmload.dataset.table import FolderLabel, Record
from mmload.errors import SampleError
from mmload.fields.selection import Choice, Part
from mmload.loader import rows
from mmload.order.plan import Pick
from mmload.storage.location import Location

_NO_PART = [Part("", None)]
_FILE_KINDS = {Location, FolderLabel}
_MOST_REMEMBERED = 1024


class Locator:
    """Runs for every sample and holds the GIL, so it takes two short cuts. Any thread may call.

    A cell that is its field's value already gets no part. And among files, a field's choice follows
    from their names alone, so it is made once for each set of names.
    """

    def __init__(self, recipe: BatchSpec, record_of: Callable[[int], Record]) -> None:
        self._recipe = recipe
        self._record_of = record_of
        self._readers = [
            (name, field, field._plain_column(name) if name in recipe.fields else None)
            for name, field in recipe.readers.items()
        ]
        self._choices: dict[Hashable, Choice] = {}

    def row(self, pick: Pick) -> Row:
        recipe, name = self._recipe, None
        row = Row(pick, values=dict.fromkeys(recipe.fields))
        try:
            record = self._record_of(pick.sample)
            row.key, row.place, cells = record.key, record.place, record.parts
            for name, field, column in self._readers:
                if column and (value := field._as_it_is(cells.get(column))) is not None:
                    row.values[name] = value
                elif selector := field._selector:
                    files = _file_names(cells)
                    if (choice := self._choices.get((name, files))) is None:
                        choice = selector.choose(name, record, recipe.registry)
                        if files and len(self._choices) < _MOST_REMEMBERED:
                            self._choices[name, files] = choice
                    row.parts[name] = selector.parts(choice, record, recipe.registry.limits)
                else:
                    row.parts[name] = _NO_PART
        except SampleError as error:
            row.parts = {}
            rows.fail(recipe, row, error, name)
        return row


def _file_names(cells: Mapping[str, Any]) -> Hashable:
    """Return all that a choice among these parts depends on, or `None` if some are not files."""
    if type(cells) is not dict or not _FILE_KINDS.issuperset(kinds := [*map(type, cells.values())]):
        return None
    return *cells, *kinds
