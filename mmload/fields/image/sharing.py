"""Lets the `Image` fields that read one part share one read and one decode."""

import collections
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

from mmload.fields.base import BaseField, in_loading_order
from mmload.fields.context import Decoded, picture_key
from mmload.fields.image.decoding import Picture
from mmload.fields.image.reader import WHOLE_AT_ONCE
from mmload.fields.parts import PartsByRow, only_part
from mmload.fields.reader import Chunk, Reader
from mmload.fields.tensors import NDArray
from mmload.storage.location import Location

if TYPE_CHECKING:
    from mmload.fields.image.field import Image


def peers_of(name: str, alike: list[str], fields: Mapping[str, BaseField]) -> tuple[str, ...]:
    """Return the names of the fields that load together with the field `name`, in loading order.

    They are taken from `alike`, the fields that decode in the same way. The list ends at the first
    other follower, since that follower needs its leader to have been loaded.
    """
    peers = []
    for other, field in in_loading_order(fields).items():
        if other in alike:
            peers.append(other)
        elif field._follows:
            break
    return tuple(peers) if name in peers else ()


class SharingReader(Reader):
    """A reader that loads a field together with its peers, the fields that decode in the same way.

    Each peer's loading is put off until the last peer is reached. The peers then take turns on a
    few rows at a time, so that only a few whole images are in memory. The first peer to decode a
    part leaves the image in `Notes.pictures`.
    """

    _field: "Image"

    def __init__(self, reader: Reader) -> None:
        super().__init__(reader._field, reader._name, reader._registry)
        self._reader = reader

    def locations(self, parts: PartsByRow) -> list[Location]:
        return self._reader.locations(parts)

    def load(
        self, chunk: Chunk, parts: PartsByRow, values: list[Any], stack: NDArray | None
    ) -> None:
        def load_rows(rows: range, is_last: bool) -> None:
            own = {row: parts[row] for row in rows if row in parts and row not in chunk.errors}
            for row, content in chunk.files(own).items():
                part = only_part(own, row)
                pictures = chunk.notes[row].pictures.get(picture_key(part), [])
                if type(content) is not Decoded and (picture := self._suitable(pictures)):
                    own[row] = [part._replace(content=picture)]
            for row in rows if is_last else ():  # It need decode no more than it shows.
                chunk.notes[row].pictures.clear()
            self._reader.load(chunk, own, values, stack)

        chunk.waiting[self._name] = load_rows
        peers = [name for name in self._field._peers if name in chunk.parts]
        if self._name != peers[-1]:
            return
        turns = [chunk.waiting.pop(name) for name in peers]
        step = WHOLE_AT_ONCE if _mark_shared_parts(chunk, peers) else chunk.size
        for start in range(0, chunk.size, step):
            for turn in turns:
                turn(chunk.rows[start : start + step], turn is load_rows)

    def _suitable(self, pictures: list[Picture]) -> Picture | None:
        """Return the image that this field would have decoded itself, if there is one."""
        reduction = self._field._reduction
        return next((each for each in pictures if each.reduction == reduction(*each.source)), None)


def _mark_shared_parts(chunk: Chunk, peers: list[str]) -> bool:
    """Mark the parts that several fields must decode. Return whether there are any."""
    readers = collections.Counter(
        (row, picture_key(only_part(chunk.parts[name], row)))
        for name in peers
        for row, content in chunk.files(chunk.parts[name]).items()
        if type(content) is not Decoded
    )
    shared = [place for place, count in readers.items() if count > 1]
    for row, key in shared:
        chunk.notes[row].pictures[key] = []
    return bool(shared)
