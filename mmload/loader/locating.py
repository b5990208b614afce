"""Takes rows from a pick to the parts that each field is to read."""

from collections.abc import Callable, Hashable

from mmload.dataset.table import FolderLabel, Record
from mmload.errors import SampleError
from mmload.fields.selection import Choice, Part
from mmload.loader import rows
from mmload.loader.recipe import Recipe
from mmload.loader.work import Row
from mmload.order.plan import Pick
from mmload.storage.merging import Location

_NO_PART = [Part("", None)]
_FILE_KINDS = {Location, FolderLabel}
_MOST_REMEMBERED = 1024


class Locator:
    """Runs for every sample and holds the GIL, so it takes two short cuts. Any thread may call.

    A cell that is its field's value already gets no part. And among files, a field's choice follows
    from their names alone, so it is made once for each set of names.
    """

    def __init__(self, recipe: Recipe, record_of: Callable[[int], Record]) -> None:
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
                    kinds = tuple(map(type, cells.values())) if type(cells) is dict else (None,)
                    names = (name, *cells, *kinds) if _FILE_KINDS.issuperset(kinds) else None
                    if (choice := self._choices.get(names)) is None:
                        choice = selector.choose(name, record, recipe.registry)
                        if names and len(self._choices) < _MOST_REMEMBERED:
                            self._choices[names] = choice
                    row.parts[name] = selector.parts(choice, record, recipe.registry.limits)
                else:
                    row.parts[name] = _NO_PART
        except SampleError as error:
            row.parts = {}
            rows.fail(recipe, row, error, name)
        return row
