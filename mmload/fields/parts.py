"""`PartsByRow`: what one field has to load for a batch, and the questions to ask about it."""

import dataclasses
import functools
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from typing import Any

from mmload.fields.selection import Part
from mmload.storage.location import Location, Locations

#: What a field has to load, by row. `None` stands for an optional part that is missing.
PartsByRow = Mapping[int, list[Part] | None]

#: Makes a part of a tuple with all its values. Unlike `Part(...)`, it runs no Python.
new_part: Callable[[tuple[Any, ...]], Part] = functools.partial(tuple.__new__, Part)


@dataclasses.dataclass(slots=True, eq=False)
class FileParts(PartsByRow):
    """The parts of rows that each have one stored file, and differ in nothing else.

    This is the usual case for folders and shards. A `Part` is made only if it is asked for, and the
    functions of this module ask for none.

    Attributes:
        model: A part that every row's part equals, except in its content and URL.
    """

    rows: range
    model: Part
    files: Sequence[Location]

    def __len__(self) -> int:
        return len(self.rows)

    def __iter__(self) -> Iterator[int]:
        return iter(self.rows)

    def __contains__(self, row: object) -> bool:
        return row in self.rows

    def __getitem__(self, row: int) -> list[Part]:
        if row not in self.rows:
            raise KeyError(row)
        return self._parts_at([self.files[row - self.rows.start]])[0]

    def items(self) -> Any:
        return zip(self.rows, self.values(), strict=True)

    def values(self) -> Any:
        return self._parts_at(self.files)

    def _parts_at(self, files: Sequence[Location]) -> list[list[Part]]:
        name, _, extension, json_paths, _, keep_as, limits = self.model
        return [
            [new_part((name, at, extension, json_paths, at.url, keep_as, limits))] for at in files
        ]


def within(parts: PartsByRow, rows: range) -> PartsByRow:
    """Return the parts of some rows of a whole batch."""
    if type(parts) is FileParts:
        return FileParts(rows, parts.model, [*parts.files[rows.start : rows.stop]])
    return {row: parts[row] for row in rows if row in parts} if parts else {}


def without(parts: PartsByRow, rows: Collection[int]) -> PartsByRow:
    """Return the parts of all rows but these."""
    if not rows:
        return parts
    if len(rows) >= len(parts) and {*rows}.issuperset(parts):
        return {}
    return {row: own for row, own in parts.items() if row not in rows}


def locations_in(parts: PartsByRow) -> list[Location]:
    if type(parts) is FileParts:
        return [*parts.files]
    contents = [part.content for own in parts.values() for part in own or ()]
    return [content for content in contents if type(content) is Location]


def has_only_paths(parts: PartsByRow) -> bool:
    """Tell whether all the parts are known, without a look at each, to be files on this machine."""
    files = parts.files if type(parts) is FileParts else None
    return files.are_paths() if type(files) is Locations else not parts


def models_of(parts: PartsByRow, rows: Iterable[int]) -> list[Part]:
    """Return the parts of some rows, or fewer that show all their options and kinds of content."""
    if type(parts) is FileParts:
        return [parts.model]
    return [part for row in rows for part in parts[row] or ()]


def plain_contents(parts: PartsByRow, accepts: Callable[[Part], bool] | None) -> dict[int, Any]:
    """Return the content of each row that has just one part, with no JSON path.

    `accepts` may turn parts down for their options. It is asked once for parts that are alike.
    """
    if type(parts) is FileParts:
        is_wanted = not parts.model.json_paths and (not accepts or accepts(parts.model))
        return dict(zip(parts.rows, parts.files, strict=True)) if is_wanted else {}
    single = {row: own[0] for row, own in parts.items() if own and len(own) == 1}
    return {
        row: part.content
        for row, part in single.items()
        if not part.json_paths and (not accepts or accepts(part))
    }


def only_part(parts: PartsByRow, row: int) -> Part:
    """Return the part of a row that is among the `plain_contents`."""
    own = parts[row]
    assert own
    return own[0]
