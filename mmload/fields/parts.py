"""`PartsByRow`: what one field has to load for a batch, and the questions to ask about it."""

import dataclasses
import functools
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from typing import Any, TypeVar

from mmload.fields.selection import Part
from mmload.storage.location import Location

_T = TypeVar("_T")

#: What a field has to load, by row. `None` stands for an optional part that is missing.
PartsByRow = Mapping[int, list[Part] | None]

#: Makes a part of a tuple with all its values. Unlike `Part(...)`, it runs no Python.
new_part: Callable[[tuple[Any, ...]], Part] = functools.partial(tuple.__new__, Part)


@dataclasses.dataclass(slots=True, eq=False)
class FileParts(PartsByRow):
    """The parts of rows that each have one stored file, and differ in nothing else.

    This is the usual case for folders and shards. A `Part` is made only if it is asked for. Use the
    functions of this module, which mostly need none, instead of a loop over the rows.

    Attributes:
        model: The first row's part. The other rows differ only in their URL and their content.
            All contents have the same type.
        contents: Each row's `Location`, or else what the memory cache holds for it.
    """

    rows: range
    model: Part
    urls: list[str]
    contents: Sequence[Any]

    def __len__(self) -> int:
        return len(self.rows)

    def __iter__(self) -> Iterator[int]:
        return iter(self.rows)

    def __contains__(self, row: object) -> bool:
        return row in self.rows

    def __getitem__(self, row: int) -> list[Part]:
        if row not in self.rows:
            raise KeyError(row)
        number = row - self.rows.start
        return self._parts_of([self.urls[number]], [self.contents[number]])[0]

    def items(self) -> Any:
        return zip(self.rows, self.values(), strict=True)

    def values(self) -> Any:
        return self._parts_of(self.urls, self.contents)

    def _parts_of(self, urls: list[str], contents: Sequence[Any]) -> list[list[Part]]:
        name, _, extension, json_paths, _, keep_as, limits = self.model
        return [
            [new_part((name, content, extension, json_paths, url, keep_as, limits))]
            for url, content in zip(urls, contents, strict=True)
        ]


def within(parts: PartsByRow, rows: range) -> PartsByRow:
    """Return the parts of some rows of a whole batch."""
    if type(parts) is FileParts:
        span = slice(rows.start, rows.stop)
        return FileParts(rows, parts.model, parts.urls[span], [*parts.contents[span]])
    return {row: parts[row] for row in rows if row in parts} if parts else {}


def without(parts: PartsByRow, rows: Collection[int]) -> PartsByRow:
    """Return the parts of all rows but these."""
    if not rows:
        return parts
    if len(rows) >= len(parts) and {*rows}.issuperset(parts):
        return {}
    return {row: own for row, own in parts.items() if row not in rows}


def contents_in(parts: PartsByRow, kind: type[_T]) -> list[_T]:
    """Return the parts' contents that are of one kind, such as `Location`."""
    if type(parts) is FileParts:
        return [*parts.contents] if type(parts.model.content) is kind else []
    contents = [part.content for own in parts.values() for part in own or ()]
    return [content for content in contents if type(content) is kind]


def locations_in(parts: PartsByRow) -> list[Location]:
    return contents_in(parts, Location)


def has_only_paths(parts: PartsByRow) -> bool:
    """Tell whether all the parts are known, without a look at each, to be files on this machine."""
    if type(parts) is FileParts:
        # If the lowest and the highest URL start with a slash, all do.
        return min(parts.urls)[0] == max(parts.urls)[0] == "/"
    return not parts


def models_of(parts: PartsByRow, rows: Iterable[int]) -> list[Part]:
    """Return the parts of some rows, or fewer that show all their options."""
    if type(parts) is FileParts:
        return [parts.model]
    return [part for row in rows for part in parts[row] or ()]


def plain_contents(parts: PartsByRow, accepts: Callable[[Part], bool] | None) -> dict[int, Any]:
    """Return the content of each row that has just one part, with no JSON path.

    `accepts` may turn parts down for their options. It is asked once for parts that are alike.
    """
    if type(parts) is FileParts:
        is_wanted = not parts.model.json_paths and (not accepts or accepts(parts.model))
        return dict(zip(parts.rows, parts.contents, strict=True)) if is_wanted else {}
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
