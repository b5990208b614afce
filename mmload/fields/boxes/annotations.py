"""Finds the boxes or labels of a sample, in a cell, a file or a path into JSON."""

import dataclasses
from collections.abc import Mapping
from typing import Any

import torch

from mmload.dataset.table import Record
from mmload.errors import SampleError, listed
from mmload.fields import decoders
from mmload.fields.base import BaseField, Plans
from mmload.fields.context import Context
from mmload.fields.json_paths import ABSENT, value_at
from mmload.fields.parts import PartsByRow, only_part
from mmload.fields.reader import Chunk, Reader
from mmload.fields.selection import Part, Selector
from mmload.fields.spelling import is_missing
from mmload.fields.tensors import NDArray
from mmload.plugin.registry import Registry

_ARRAY_FILES = (".npy", ".npz", ".npy.gz")
_FILES = (".txt", ".json", ".gz", *_ARRAY_FILES)
_ARRAY_MAGIC = (b"\x93NUMPY", b"PK\3\4")


class AnnotationField(BaseField):
    """A field that reads a list with an entry for each object in an image.

    `_load` is called even if an optional part is missing. The part's content is then `None`.
    """

    _reads_paths = True
    _selector: Selector

    def _select_annotations(self, **options: Any) -> None:
        self._selector = _AnnotationSelector(**vars(self._selector) | options)

    def _plans(self, parts: list[Part] | None, context: Context) -> Plans:
        for part in parts or ():
            if not part.json_paths:
                return [(part, context)]
            if (value := _at_path(part, context.registry)) is not None:
                name = f"{part.name}:{part.json_paths[0]}"
                return [(part._replace(name=name, content=value), context)]
        if parts and not self._optional:
            raise decoders.no_such_path(parts[0], context.registry)
        return [(Part("", None), context)]


@dataclasses.dataclass(frozen=True, kw_only=True)
class _AnnotationSelector(Selector):
    """A selector that takes a cell's text as annotations, unless it ends in a file extension."""

    def _part(self, name: str, cell: Any, json_paths: tuple[str, ...], record: Record) -> Part:
        if isinstance(cell, str) and not cell.rstrip().partition("?")[0].lower().endswith(_FILES):
            return Part(name, cell, "json", json_paths)
        return super()._part(name, cell, json_paths, record)


class OptionalFileReader(Reader):
    """A reader that treats a row's file as a missing part if the file does not exist."""

    def load(
        self, chunk: Chunk, parts: PartsByRow, values: list[Any], stack: NDArray | None
    ) -> None:
        absent = [
            row
            for row, file in chunk.files(parts).items()
            if isinstance(file, SampleError)
            and only_part(parts, row).content.from_row
            and is_missing(file)
        ]
        super().load(chunk, dict(parts.items()) | dict.fromkeys(absent), values, stack)


def decoded(part: Part, registry: Registry) -> Any:
    """Return the list or array in a part. Blank text and a missing part are an empty list."""
    content = part.content
    if isinstance(content, torch.Tensor):
        return content.tolist()
    if not isinstance(content, str | bytes):
        return [] if content is None else content
    if not content.strip():
        return []
    name = part.extension.lower()
    if isinstance(content, bytes) and (
        content.startswith(_ARRAY_MAGIC) or name.endswith(_ARRAY_FILES)
    ):
        return decoders.DecoderChain(part, "array", registry).result()
    try:
        return _document(part, registry)
    except SampleError as error:
        hint = ' For YOLO\'s files, pass format="yolo".' if name.endswith("txt") else ""
        raise SampleError(f"{error.args[0]} It begins {content[:40]!r}.{hint}") from error


def _document(part: Part, registry: Registry) -> Any:
    return decoders.look_up(part._replace(json_paths=("",)), registry)


def _at_path(part: Part, registry: Registry) -> Any:
    """Return what lies at a part's first JSON path that leads anywhere, or `None`."""
    is_blank = isinstance(part.content, str) and not part.content.strip()
    document = [] if is_blank else _document(part, registry)
    found = (_gathered(document, path) for path in part.json_paths)
    return next((value for value in found if value is not None), None)


def _gathered(document: Any, path: str) -> Any:
    """Follow a path. If it meets a list of objects, follow the rest of it in each of them."""
    if (value := value_at(document, [path])) is not ABSENT:
        return value
    steps = path.split(".")
    for depth in range(len(steps)):
        objects, rest = value_at(document, [".".join(steps[:depth])]), ".".join(steps[depth:])
        if isinstance(objects, list) and all(isinstance(each, Mapping) for each in objects):
            values = [value_at(each, [rest]) for each in objects]
            if missing := [at for at, value in enumerate(values) if value is ABSENT]:
                raise SampleError(
                    f"entry {missing[0]} has nothing at {rest!r} (it has: "
                    f"{listed(objects[missing[0]])}). Correct the path, or the entry."
                )
            return values
    return None
