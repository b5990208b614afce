"""Readers, which load one field for a chunk of a batch's rows."""

import collections
import dataclasses
import functools
import time
from collections.abc import Callable, Iterable
from typing import TYPE_CHECKING, Any

import numpy as np
import numpy.typing as npt

from mmload.errors import SampleError, name_sample, shown
from mmload.fields.context import Context, Decoded, Notes
from mmload.fields.decoders import look_up
from mmload.fields.parts import PartsByRow, locations_in, plain_contents
from mmload.fields.selection import MEDIA, Part
from mmload.fields.spelling import spelling_hint
from mmload.fields.tensors import NDArray
from mmload.order.seeds import Seeds, derive, hash_name
from mmload.pipeline.meters import set_current_keys
from mmload.plugin.registry import Registry
from mmload.storage import urls
from mmload.storage.file import FetchNow, LongFile
from mmload.storage.location import Fetched, Location, Reads
from mmload.storage.storage import Storage

if TYPE_CHECKING:
    from mmload.fields.base import BaseField, Plans


@dataclasses.dataclass(slots=True, kw_only=True)
class Chunk:
    """Some rows of a batch, which one thread loads. Rows keep their numbers in the whole batch.

    Attributes:
        keys, places, seeds, valid: The whole batch's, by row.
        parts: What each field has to load in these rows.
        unread: The local bytes that must be read before the fields can load.
        windowed: The job's files of which only a part is needed.
        reserved: What the chunk has taken of the budget for reading ahead.
        fetched: The bytes that have arrived.
        fetch_now: Fetches more, for the files that are too long to come whole.
        long_files: Those files, by row and extent. A row's fields share them.
        check_open: Raises if the work has been cancelled.
        errors: The rows that have failed.
        kept: What fields have decoded for the memory cache, by `Part.keep_as`.
        waiting: The fields that load together with a later one. Each can load some of the rows.
        loop_seconds: The time spent in Python's loops over single samples.
    """

    rows: range
    keys: list[str]
    places: list[str | None]
    seeds: Seeds
    valid: npt.NDArray[np.bool_]
    parts: dict[str, PartsByRow]
    unread: list[Location]
    windowed: dict[Location, Reads]
    fetched: Fetched
    storage: Storage
    fetch_now: FetchNow
    check_open: Callable[[], None]
    errors: dict[int, SampleError]
    notes: dict[int, Notes] = dataclasses.field(
        default_factory=functools.partial(collections.defaultdict, Notes)
    )
    kept: dict[int, Decoded] = dataclasses.field(default_factory=dict)
    long_files: dict[tuple[int, Location], LongFile] = dataclasses.field(default_factory=dict)
    waiting: dict[str, Callable[..., None]] = dataclasses.field(default_factory=dict)
    reserved: int = 0
    loop_seconds: float = 0.0

    @property
    def size(self) -> int:
        return len(self.rows)

    def for_each(self, rows: Iterable[int], field: str | None, work: Callable[[int], None]) -> None:
        """Call `work` for each of the rows that has not failed. A `SampleError` fails its row."""
        start = time.perf_counter()
        for row in rows:
            if row in self.errors:
                continue
            self.check_open()
            set_current_keys(self.keys[row])
            try:
                work(row)
            except SampleError as error:
                parts = self.parts[field].get(row) if field else None
                url = next((part.url for part in parts or () if part.url), self.places[row])
                self.errors[row] = placed(error, self.keys[row], field, url)
            except Exception as error:
                name_sample(error, self.keys[row], field)
                raise
        self.loop_seconds += time.perf_counter() - start

    def filled(self, row: int, part: Part, reads: Reads) -> Part:
        """Return a part with its bytes in place of their location, or with its `LongFile`."""
        if type(part.content) is not Location:
            return part
        part = filled(part, self.fetched)
        if type(extent := part.content) is not Location:
            return part
        if (file := self.long_files.get((row, extent))) is None:
            file = self.long_files[row, extent] = LongFile(self.storage, extent, self.fetch_now)
        return part._replace(content=file[:] if reads is Reads.WHOLE else file)

    def files(
        self, parts: PartsByRow, accepts: Callable[[Part], bool] | None = None
    ) -> dict[int, Any]:
        """Return the `plain_contents`, with bytes in place of the locations that have been read."""
        contents, fetched = plain_contents(parts, accepts), self.fetched
        if not fetched:
            return contents
        return {
            row: fetched.get(at, at) if type(at) is Location else at for row, at in contents.items()
        }


class Reader:
    """The loader of one field, sample by sample. It is made once for a loop, and is thread-safe.

    A field that can load a whole chunk at once has a subclass. The subclass loads the rows that it
    can, and leaves the others to this class. So this class is the only place that raises errors.
    """

    def __init__(self, field: "BaseField", name: str, registry: Registry) -> None:
        self._field = field
        self._name = name
        self._registry = registry
        self._salt = np.uint64(hash_name(name))

    def locations(self, parts: PartsByRow) -> list[Location]:
        """Return the bytes that must be in `Chunk.fetched` before these parts are loaded."""
        return locations_in(parts)

    def load(
        self, chunk: Chunk, parts: PartsByRow, values: list[Any], stack: NDArray | None
    ) -> None:
        """Set each row's entry in `values`, or record the row's error in the chunk.

        If there is a `stack`, each value is written into its row of the stack. The entry in
        `values` then only shows, by not being `None`, that the sample has a value.
        """
        if not parts:
            return
        field, name, seeds = self._field, self._name, self._seeds(chunk, parts)
        plans: dict[int, Plans] = {}
        parts = dict(parts.items())
        reads = field._reads

        def plan(row: int) -> None:
            key, is_valid, notes = chunk.keys[row], bool(chunk.valid[row]), chunk.notes[row]
            context = Context(name, key, is_valid, seeds[row], self._registry, notes, chunk.kept)
            own = parts[row]
            if own and field._modality in MEDIA and [part for part in own if part.json_paths]:
                own = [linked for part in own for linked in self._linked(chunk, part)]
            plans[row] = field._plans(own and [chunk.filled(row, p, reads) for p in own], context)

        def load(row: int) -> None:
            values[row] = field._value(plans.pop(row), None if stack is None else stack[row])

        chunk.for_each(parts, name, plan)
        chunk.for_each(parts, name, load)

    def _linked(self, chunk: Chunk, part: Part) -> list[Part]:
        """Fetch the media that a JSON file names, relative to its own folder or its shard's."""
        selector, at = self._field._selector, part.content
        if not (selector and part.json_paths and part.url):
            return [part]
        access, folder = at.access if type(at) is Location else None, urls.parent(part.url)
        paths = selector.paths_in(look_up(filled(part, chunk.fetched), self._registry))
        linked = []
        for url in [urls.resolve(folder, path, part.url) for path in paths]:
            file = Location(url, from_row=True, access=access)
            windowed = {} if self._field._reads is Reads.WHOLE else {file: self._field._reads}
            chunk.fetched |= chunk.fetch_now([file], windowed)
            linked.append(Part(part.name, file, urls.file_name(url), (), url, None, part.limits))
        return linked or [part]

    def _seeds(self, chunk: Chunk, rows: Iterable[int]) -> dict[int, int]:
        """Return the field's own seed for each row."""
        rows = list(rows)
        return dict(zip(rows, derive(chunk.seeds[rows] ^ self._salt).tolist(), strict=True))


def filled(part: Part, fetched: Fetched) -> Part:
    """Return a part with its bytes in place of their location."""
    if not isinstance(part.content, Location):
        return part
    if isinstance(data := fetched[part.content], SampleError):
        reason = data.args[0] + spelling_hint(part.name, part.content, data)
        raise SampleError(reason, url=data.url) from data.__cause__  # Rows may share a file.
    return Part(part.name, data, *part[2:])


def placed(error: SampleError, key: str, field: str | None, url: str | None) -> SampleError:
    """Add the key, field and URL to an error, wherever the error does not have them yet."""
    name_sample(error, key, field)
    error.url = error.url or (url and shown(url))
    return error
