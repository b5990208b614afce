"""Chooses which of a sample's parts a field reads. This happens before any part is fetched."""

import contextlib
import dataclasses
import itertools
import json
from typing import Any, NamedTuple

from mmload.dataset.cells import Cell, check_not_base64
from mmload.dataset.joined import JoinedRecord
from mmload.dataset.modalities import first_choices, is_media_cell, modalities_of, path_in
from mmload.dataset.table import FolderLabel, Record, Table, find_part
from mmload.errors import DatasetError, SampleError
from mmload.fields.json_paths import value_at
from mmload.fields.selection_errors import no_part, several_parts
from mmload.plugin.extensions import extension_of
from mmload.plugin.limits import DEFAULT_LIMITS, Limits
from mmload.plugin.registry import Registry
from mmload.storage import urls
from mmload.storage.location import Location

Choice = dict[str, tuple[str, ...]]  # The names of parts, each with the JSON paths to try in it.

MEDIA = ("image", "audio", "video")  # To their fields, text inside JSON is the path of a file.


class Part(NamedTuple):
    """A part, or one item of a list cell, that a field is to load.

    Attributes:
        content: A cell's value, bytes, or the `Location` of bytes that are not fetched yet.
        json_paths: If the value lies inside JSON, the paths to try.
        url: The file that the part comes from, for messages.
        keep_as: The part's number in the job, if the memory cache wants the decoded part.
        limits: The limits of the part's own dataset. They may differ within a mix. Whoever makes a
            part for a decoder must pass them, as `Selector.parts` does.
    """

    name: str
    content: Any
    extension: str = ""
    json_paths: tuple[str, ...] = ()
    url: str | None = None
    keep_as: int | None = None
    limits: Limits = DEFAULT_LIMITS


@dataclasses.dataclass(frozen=True, kw_only=True)
class Selector:
    """The rules by which one field chooses its parts.

    Attributes:
        kind: The name of the field's class, for messages.
        modality: What to look for when neither `source` nor the field's name decides. `None`
            accepts any file.
        usual_names: Part names to look for instead of a modality.
        reads_paths: Whether text in a cell names a file, as opposed to being the value.
        takes_empty_cells: Whether an empty CSV or TSV cell is a value, as opposed to missing.
    """

    kind: str
    source: str | None
    modality: str | None
    usual_names: tuple[str, ...]
    reads_paths: bool
    many: bool
    optional: bool
    takes_empty_cells: bool = False

    def select(self, field: str, record: Record, registry: Registry) -> list[Part] | None:
        """Return the parts for a field, or `None` if it is optional and the sample has none."""
        return self.parts(self.choose(field, record, registry), record, registry.limits)

    def choose(self, field: str, record: Record, registry: Registry) -> Choice:
        chosen: Choice
        if self.source is None:
            chosen = dict.fromkeys(self._unnamed(field, record, registry), ())
        else:
            chosen = self._named(self.source, field, record, registry)
        if not (chosen or self.optional):
            raise SampleError(self._missing(field, record, registry))
        return chosen

    def judged(self, field: str, record: Record) -> Record:
        """Return the record that decides the choice: the whole sample, or one member of a join."""
        name = (self.source or field).partition(":")[0]
        if not isinstance(record, JoinedRecord) or ";" in (self.source or ""):
            return record
        member, rest = record.split(name)
        return record.of(member) if member and (rest or _member(name, record)) else record

    def absent_name(self, field: str, table: Table, registry: Registry) -> str | None:
        """Return the name that a field looks for, if a table is known to have nothing for it."""
        if self.source is None:
            names = [field, *self.usual_names]
        else:
            names = [each.partition(":")[0].strip() for each in self.source.split(";")]
            names += [self.source, *(name.removeprefix(".") for name in names)]
        if table.part_names is None or any(map(table.has_part, names)):
            return None
        if self.source is None:
            files = Record("", dict.fromkeys(table.part_names, b""))  # Judged by name alone.
            for record in itertools.chain([files], table.spread()):
                with contextlib.suppress(SampleError):  # From a cell that is read on demand.
                    if self._candidates(record, registry):
                        return None
        is_member = any(_member(name, record) for record in table.spread() for name in names)
        return None if is_member else names[0]

    def parts(
        self, chosen: Choice, record: Record, limits: Limits, is_read_whole: bool = True
    ) -> list[Part] | None:
        if not chosen:
            return None
        parts = []
        for name, json_paths in chosen.items():
            cell, origin = record.parts[name], record.origin(name)
            if json_paths and (paths := self.paths_in(self._linked(cell, json_paths))):
                own = [self._part(name, path, (), origin) for path in paths]
            else:
                cells = cell if self.many and not json_paths and _is_list_cell(cell) else (cell,)
                own = [self._part(name, each, json_paths, origin) for each in cells]
            own_limits = origin.access.limits if origin.access else limits
            parts += [p if p.limits is own_limits else p._replace(limits=own_limits) for p in own]
        for part in parts:  # A member's size is known, so it is refused before it is fetched.
            if is_read_whole and isinstance(at := part.content, Location) and at.stop:
                part.limits.check("file_size", at.stop - at.start, "the member")
        return parts

    def paths_in(self, value: Any) -> list[str]:
        """Return the files that a value inside JSON names. Only `many` takes a list of them."""
        items = value if self.many and isinstance(value, list) else [value]
        return items if all(isinstance(item, str) and item for item in items) else []

    def named_with(self, extension: str, record: Record) -> list[str]:
        """Return the parts that have an extension, or whose cells name a file with it."""
        return [
            name
            for name, cell in record.parts.items()
            if extension_of(urls.file_name(path_in(cell) or str(name))) == extension
        ]

    def suitable(self, record: Record, registry: Registry, *, in_json: bool) -> list[str]:
        """Return the parts that the field could read, or that a JSON path could lead into."""
        return (_IN_JSON if in_json else self)._candidates(record, registry)

    def _linked(self, cell: Any, json_paths: tuple[str, ...]) -> Any:
        """Return what a row's cell has at a JSON path, for a field to which that may be a file."""
        if self.modality not in MEDIA or isinstance(cell, Location):
            return None
        with contextlib.suppress(ValueError, RecursionError):  # Loading the part will report it.
            return value_at(json.loads(cell) if isinstance(cell, str) else cell, json_paths)

    def _named(self, source: str, field: str, record: Record, registry: Registry) -> Choice:
        """Return the first alternative that is present, or all with `many`, and their JSON paths.

        Whether a JSON path exists shows only after fetching. So the alternatives that come after a
        JSON path are kept too.
        """
        if name := self._present(record, source):
            return {name: ()}
        chosen: Choice = {}
        for alternative in source.split(";"):
            wanted, _, path = map(str.strip, alternative.partition(":"))
            if not (self.many or all(chosen.values())):
                break
            name = self._present(record, wanted) or self._present(record, wanted.removeprefix("."))
            within = _IN_JSON if path else self
            for each in (
                [name] if name else within._in_member(wanted, field, record, registry) or ()
            ):
                chosen[each] = chosen.get(each, ()) + ((path,) if path else ())
        return chosen

    def _unnamed(self, field: str, record: Record, registry: Registry) -> list[str]:
        if (names := self._in_member(field, field, record, registry)) is not None:
            return names
        return self._only(self._fitting(field, record, registry), field, record)

    def _fitting(self, field: str, record: Record, registry: Registry) -> list[str]:
        """Return the part that is named like the field, or else all that suit the field."""
        if (own := record.find(field)) is not None:
            return [] if self._is_missing(record.parts[own]) else [own]
        if record.has_column and record.has_column(field):
            return []
        names = self._candidates(record, registry)
        if len(names) > 1 and self.modality:
            return first_choices(names, self.modality, record, registry)
        return names

    def _in_member(
        self, name: str, field: str, record: Record, registry: Registry
    ) -> list[str] | None:
        """Return what the field reads in a member of a join, or `None` if `name` is no member's."""
        if (member := _member(name, record)) is None:
            return None
        prefix, own = member
        names = self._fitting(field, _without_class_folder(own), registry)
        if len(names) > 1:  # The column of keys is not what the member was joined for.
            names = [each for each in names if not _is_key(each, own)] or names
        elif not (names or (own.has_column and own.has_column(field))):
            names = self._lone_part(own, registry)
        return self._only([prefix + each for each in names], field, record)

    def _lone_part(self, member: Record, registry: Registry) -> list[str]:
        """Return a member's only part, even of an unknown modality, or else its class folder."""
        parts = _without_class_folder(member).parts
        names = [name for name in parts if not _is_key(name, member)]
        if len(names) == 1 and not self._is_missing(cell := parts[names[0]]):
            modalities = {self.modality, *modalities_of(names[0], cell, registry)}
            if not isinstance(cell, Location) or modalities.isdisjoint(MEDIA):
                return names
        return self._candidates(member, registry)

    def _only(self, names: list[str], field: str, record: Record) -> list[str]:
        """Return the names, unless there are several and the field takes one part."""
        if len(names) < 2 or self.many:
            return names
        raise DatasetError(several_parts(self, names, field, record))

    def _missing(self, field: str, record: Record, registry: Registry) -> str:
        return no_part(self, field, record, registry)

    def _candidates(self, record: Record, registry: Registry) -> list[str]:
        if self.usual_names:
            return [n for usual in self.usual_names if (n := self._present(record, usual))]
        return [
            name
            for name, cell in record.parts.items()
            if not isinstance(cell, FolderLabel)
            and not self._is_missing(cell)
            and (self.modality is None or self.modality in modalities_of(name, cell, registry))
        ]

    def _part(self, name: str, cell: Any, json_paths: tuple[str, ...], record: Record) -> Part:
        if isinstance(cell, Location):
            return Part(name, cell, name, json_paths, cell.url)
        if record.holds_files:
            return Part(name, cell, name, json_paths, record.place)
        path = path_in(cell)
        extension = urls.file_name(path) if path else str(name)
        if is_media_cell(cell) and cell.get("bytes") is not None:
            cell = cell["bytes"]
        elif path and (
            not isinstance(cell, str)
            or (path.endswith((".json", ".npz")) if json_paths else self.reads_paths)
        ):
            check_not_base64(name, path)
            is_local = path.startswith("/") and not record.has_column  # As `map` returned it.
            url = urls.resolve("/" if is_local else record.root, path, record.place)
            return Part(
                name, Location(url, from_row=True, access=record.access), extension, json_paths, url
            )
        if isinstance(cell, bytearray | memoryview):
            cell = bytes(cell)
        return Part(name, cell, extension, json_paths)

    def _present(self, record: Record, wanted: str) -> str | None:
        name = record.find(wanted)
        return None if name is None or self._is_missing(record.parts[name]) else name

    def _is_missing(self, cell: Any) -> bool:
        if isinstance(cell, Location):
            return False
        if isinstance(cell, Cell):
            return not (self.takes_empty_cells or cell.strip())
        if isinstance(cell, str):  # Where the format has a null, "" is text, but no path or label.
            return not cell and (self.reads_paths or bool(self.usual_names))
        if isinstance(cell, dict) and self.reads_paths and is_media_cell(cell):
            return cell.get("bytes") is None and not cell.get("path")
        return cell is None


#: Finds the part of a member that a JSON path leads into.
_IN_JSON = Selector(
    kind="Value",
    source=None,
    modality="json",
    usual_names=(),
    reads_paths=False,
    many=False,
    optional=True,
)


def _member(name: str, record: Record) -> tuple[str, Record] | None:
    """Return the member of a join that a name stands for, and the prefix of its parts' names."""
    if not isinstance(record, JoinedRecord) or find_part(record.parts, name) is not None:
        return None
    member, rest = record.split(name)
    if member is None:
        return None
    own = record.of(member)
    inner = _member(rest, own) if rest else ("", own)  # The member may be a join itself.
    return inner and (f"{member}.{inner[0]}", inner[1])


def _without_class_folder(record: Record) -> Record:
    if record.has_column:
        return record
    parts = {name: part for name, part in record.parts.items() if type(part) is not FolderLabel}
    return record._replace(parts=parts)


def _is_key(name: str, record: Record) -> bool:
    return isinstance(cell := record.parts[name], str | int) and str(cell).strip() == record.key


def _is_list_cell(cell: Any) -> bool:
    return isinstance(cell, list | tuple) and not isinstance(cell, Location)
