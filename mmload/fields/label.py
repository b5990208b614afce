"""The `Label` field."""

import numbers
import re
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np
import torch

from mmload import options
from mmload.dataset.cells import EitherMarkCell
from mmload.dataset.joined import JoinedRecord
from mmload.dataset.records import Records
from mmload.dataset.shard_classes import LABEL_PARTS, ShardRoot
from mmload.dataset.table import FolderLabel, Record, Table
from mmload.errors import SampleError, listed
from mmload.fields.base import BaseField, Transform
from mmload.fields.context import Context
from mmload.fields.reader import Reader
from mmload.fields.selection import Choice, Part, Selector
from mmload.fields.tensors import NDArray, stack
from mmload.fields.text import TextFileReader, read_text
from mmload.plugin.decoder import Decoder
from mmload.plugin.limits import Limits
from mmload.plugin.registry import Registry

_WHOLE_NUMBER = re.compile(r"([+-]?\d{1,18})(\.0*)?")
_FOLDER: Choice = {}  # The choice of no part, but of a shard's class folder.


class Label(BaseField):
    """A field that gives each sample's class number, as `int64 (B,)`.

    The label may come from the sample's class folder, a text file, a cell or a value in JSON.

    Args:
        source: The part or column to read: `"cls"`, alternatives as in `"cls;txt"`, or a path into
            JSON as in `"json:ann.class"`. The default is the part named like the field, or else
            `label` or `cls`, or else the class folder.
        classes: The class names, in the order of their numbers. This is required if the stored
            labels are names, unless they are class folders. Pass the training dataset's `classes`
            when you load a validation dataset, so that both use the same numbers. A dict from names
            to numbers, or from numbers to names, works too. An empty list, which a dataset with no
            class folders has, is the same as `None`.
        encoding: The encoding of label files. The default is UTF-8.
        transform: A function `fn(label)` or `fn(label, rng)`, which gets the class number as an
            `int`.
        optional: Whether a sample may lack the label. A missing label is 0, and
            `batch["<name>_present"]` is false for it.
        many: Whether each sample gives a list of labels, from a list cell or from all the parts
            that match.
    """

    _usual_names = LABEL_PARTS

    def __init__(
        self,
        source: str | None = None,
        *,
        classes: Iterable[str | int] | None = None,
        encoding: str | None = None,
        transform: Transform | None = None,
        optional: bool = False,
        many: bool = False,
    ) -> None:
        super().__init__(source, transform=transform, optional=optional, many=many)
        self._encoding = options.encoding("encoding", encoding)
        names = [] if classes is None else class_names(classes)
        self._classes = _Classes(names) if names else None
        if self._selector and source is None:
            self._selector = _FolderSelector(**vars(self._selector))

    @property
    def _loads_columns(self) -> bool:
        return self._is_plain

    def _reader(self, name: str, registry: Registry) -> Reader:
        is_usual = self._is_plain and self._encoding is None
        return TextFileReader(self, name, registry, self._in_files if is_usual else None)

    def _known_values(self, name: str, records: Records, valid: NDArray) -> Any:
        selector = self._selector
        if (
            self._is_plain
            and isinstance(selector, _FolderSelector)
            and selector.needs_folders(name, records)
        ):
            return self._values_of([*map(selector.folder_of, records)])
        return super()._known_values(name, records, valid)

    def _values_of(self, cells: list[Any]) -> list[int | None]:
        if self._classes:
            labels = self._classes.exact
            return [labels.get(c.name) if type(c) is FolderLabel else None for c in cells]
        return [int(c) if type(c) in (int, FolderLabel) and 0 <= c < 2**32 else None for c in cells]

    def _in_files(self, files: list[bytes], decoder: Decoder) -> list[int | None]:
        """Read the files that hold just digits, as WebDataset's `cls` members do."""
        limit = self._classes.numbers_below if self._classes else 2**32
        texts = map(bytes.strip, files)
        labels = [int(text) if len(text) < 10 and text.isdigit() else limit for text in texts]
        return [label if label < limit else None for label in labels]

    def _load(self, part: Part, context: Context) -> Any:
        content = part.content
        if isinstance(content, FolderLabel):
            return self._classes.named(content.name) if self._classes else int(content)
        if isinstance(content, bytes):
            content = read_text(part, context, self._encoding)
        elif isinstance(content, np.ndarray | np.generic | torch.Tensor) and content.ndim == 0:
            content = content.item()
        if not isinstance(content, str | numbers.Real):
            remedy = " Pass many=True for all its items." if isinstance(content, list) else ""
            raise SampleError(
                f"{part.name!r} holds a {type(content).__name__}, not a label.{remedy}"
            )
        text = str(int(content) if isinstance(content, bool) else content).strip()
        if isinstance(content, EitherMarkCell) and not (self._classes and text in self._classes):
            value = content.number()
            text = str(value) if isinstance(value, float) and value.is_integer() else text
        if self._classes:
            return self._classes.named_or_numbered(text)
        if (number := _whole_number(text)) is None:
            raise SampleError(
                f"the label {text[:80]!r} is not a whole number. For names, pass classes=[...]."
            )
        return number

    def _column(self, values: Sequence[Any]) -> Any:
        if not {int, type(None)}.issuperset(map(type, values)):
            return stack(values)  # A transform has made them something else.
        labels = [value or 0 for value in values] if self._optional else values
        return torch.from_numpy(np.array(labels, np.int64))


class _FolderSelector(Selector):
    """The selector of a `Label` with no source. It falls back on a shard member's class folder."""

    def needs_folders(self, field: str, records: Records) -> bool:
        """Tell whether these samples start in a shard, and none has a part for the field."""
        if not (records and isinstance(records[0].root, ShardRoot)):
            return False
        parts = {str(part).casefold() for part in records.part_names()}
        is_unnamed = parts.isdisjoint([field.casefold(), *self.usual_names])
        return is_unnamed and {*map(type, records)} == {Record}

    def folder_of(self, record: Record) -> FolderLabel | None:
        return record.root.label_of(record.key) if isinstance(record.root, ShardRoot) else None

    def choose(self, field: str, record: Record, registry: Registry) -> Choice:
        member = isinstance(record, JoinedRecord) and record.split(field)[0]
        is_named = member or record.find(field) or self._unnamed(field, record, registry)
        if not is_named and (self.optional or self._is_in_folder(record)):
            return _FOLDER
        return super().choose(field, record, registry)

    def parts(
        self, chosen: Choice, record: Record, limits: Limits, is_read_whole: bool = True
    ) -> list[Part] | None:
        if chosen is not _FOLDER:
            return super().parts(chosen, record, limits, is_read_whole)
        # A choice is reused for all samples with the same parts, in a class folder or not.
        if (label := self.folder_of(record)) is not None:
            return [Part("label", label)]
        if self.optional:
            return None
        raise SampleError(f"it has no label, and lies in no class folder.{self._hint(record)}")

    def absent_name(self, field: str, table: Table, registry: Registry) -> str | None:
        name = super().absent_name(field, table, registry)
        return None if name and any(map(self._is_in_folder, table.spread())) else name

    def _is_in_folder(self, record: Record) -> bool:
        return self.folder_of(record) is not None

    def _missing(self, field: str, record: Record, registry: Registry) -> str:
        return super()._missing(field, record, registry) + self._hint(record)

    def _hint(self, record: Record) -> str:
        if "/" in record.key and record.holds_files:
            return " A Stream finds no class folders: read the shards with mmload.Dataset."
        return ""


class _Classes:
    """The names in `classes=`. A label matches exactly, in any case, or as a number: `07` is 7."""

    def __init__(self, names: list[str]) -> None:
        self._names = names
        self.exact = {name: label for label, name in enumerate(self._names)}
        if len(self.exact) < len(self._names):
            raise ValueError(f"classes= needs names that all differ, not: {listed(self._names)}.")
        self._loose: dict[str | int, int | None] = {}  # None where two names look alike.
        for label, name in enumerate(self._names):
            self._loose[_loosely(name)] = None if _loosely(name) in self._loose else label
        # A label may also be a number already, unless it could be mistaken for a name.
        has_numeric_names = any(isinstance(name, int) for name in self._loose)
        self.numbers_below = 0 if has_numeric_names else len(names)

    def __contains__(self, name: str) -> bool:
        return name in self.exact

    def named(self, name: str) -> int:
        label = self.exact[name] if name in self.exact else self._loose.get(_loosely(name))
        if label is None:
            raise SampleError(
                f"the label {name[:80]!r} is not in classes= ({listed(self._names)})."
            )
        return label

    def named_or_numbered(self, text: str) -> int:
        number = _whole_number(text)
        return (
            number if number is not None and 0 <= number < self.numbers_below else self.named(text)
        )


def class_names(classes: Iterable[str | int]) -> list[str]:
    """Return what `classes=` names, in the order of the labels."""
    if isinstance(classes, str | set | frozenset):
        raise TypeError("classes= needs a list of names, whose order gives the labels.")
    return list(map(str, _in_order(classes) if isinstance(classes, Mapping) else classes))


def _in_order(classes: Mapping[Any, Any]) -> list[str]:
    """Return the names of a `class_to_idx` or an `id2label`, whose own order means nothing."""
    for names in ({number: name for name, number in classes.items()}, classes):
        if names.keys() == set(range(len(classes))):
            return [names[number] for number in range(len(classes))]
    raise ValueError("classes= needs a list of names, or a dict that numbers them from 0 up.")


def _whole_number(text: str) -> int | None:
    return int(match[1]) if (match := _WHOLE_NUMBER.fullmatch(text)) else None


def _loosely(name: str) -> str | int:
    number = _whole_number(name.strip())
    return name.strip().casefold() if number is None else number
