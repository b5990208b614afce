"""Makes batches out of steps: locate, read, decode, collate."""

import dataclasses
import itertools
import threading
from typing import Any, Literal

import torch

from mmload.dataset.table import Table
from mmload.device.buffers import Buffers
from mmload.errors import Error, SampleError, giving_up, listed, name_sample, shown
from mmload.fields.base import BaseField, Context
from mmload.fields.selection import Part
from mmload.fields.stacking import NDArray, as_tensor, map_leaves, stack
from mmload.fields.user_code import UserFunction
from mmload.loader.work import Chunk, Delivery, Draft, Row
from mmload.order.plan import Pick, Step, stand_ins
from mmload.order.seeds import derive, number_of
from mmload.storage.merging import Location
from mmload.storage.storage import Fetched, Storage

OnError = Literal["raise", "skip", "replace"]
Output = Literal["torch", "numpy"]

_LARGEST_CHUNK = 32
_NO_PART = [Part("", None)]


@dataclasses.dataclass(kw_only=True)
class Recipe:
    """What the user wants each batch to be."""

    fields: dict[str, BaseField]
    transform: UserFunction | None
    collate: UserFunction | None
    batch_transform: UserFunction | None
    output: Output
    on_error: OnError
    keeps_rows: bool  # Whether a row that fails must be filled by a stand-in.
    stand_in_attempts: int


class Assembly:
    """The work of one loop. Any thread may call a stage, each with its own chunk or draft."""

    def __init__(
        self, recipe: Recipe, table: Table, storage: Storage, buffers: Buffers, threads: int
    ) -> None:
        self.cancelled = threading.Event()
        self._recipe = recipe
        self._table = table
        self._storage = storage
        self._buffers = buffers
        self._threads = max(1, threads)
        self._field_seeds = {name: number_of(name) for name in recipe.fields}
        # Where the user's code gets whole samples, they cannot be written straight into the batch.
        direct = {} if recipe.transform or recipe.collate else recipe.fields
        self._layouts = {name: lay for name, field in direct.items() if (lay := field._layout())}

    def locate(self, step: Step) -> list[Chunk]:
        """Look up each sample's parts, and share the batch out among the threads."""
        rows = [self._locate_row(pick) for pick in step.picks]
        draft = Draft(rows, step.seed, self._layouts, self._buffers)
        size = min(-(-len(rows) // self._threads), _LARGEST_CHUNK)
        numbers = range(len(rows))
        return [Chunk(draft, numbers[start : start + size]) for start in numbers[::size]]

    async def read(self, chunk: Chunk) -> Chunk:
        return _with_bytes(chunk, await self._storage.fetch(chunk.locations()))

    def read_now(self, chunk: Chunk) -> Chunk:
        return _with_bytes(chunk, self._storage.fetch_now(chunk.locations()))

    def decode(self, chunk: Chunk) -> Chunk:
        draft, stacks = chunk.draft, chunk.draft.stacks()
        for number in chunk.numbers:
            self._stop_if_cancelled()
            row = draft.rows[number]
            chunk.key = row.key
            self._decode_row(row, chunk.fetched, stacks, number)
            if row.error:
                if self._recipe.on_error == "raise":
                    raise row.error
                if row.pick.valid:
                    draft.failures[number] = row.error
                if self._recipe.keeps_rows:
                    self._stand_in(draft, number)
        chunk.fetched, chunk.nbytes = {}, 0
        return chunk

    def collate(self, draft: Draft) -> Delivery:
        samples = len(draft.failures) + sum(row.pick.valid and not row.error for row in draft.rows)
        if all(row.error for row in draft.rows):  # The step is taken all the same.
            self._stand_in(draft, 0)
        kept = [number for number, row in enumerate(draft.rows) if not row.error]
        try:
            batch = self._batch(draft, kept)
        except Exception as error:
            error.add_note(f"While batching samples {listed(draft.rows[n].key for n in kept)}.")
            raise
        failures = [error for _, error in sorted(draft.failures.items())]
        return Delivery(batch, samples, failures, len(kept) > samples - len(failures))

    def make_now(self, step: Step) -> Delivery:
        """Take a step through all the stages, on the calling thread."""
        chunks = [self.decode(self.read_now(chunk)) for chunk in self.locate(step)]
        return self.collate(chunks[0].draft)

    def _batch(self, draft: Draft, kept: list[int]) -> Any:
        recipe = self._recipe
        values = [draft.rows[number].values for number in kept]
        if recipe.collate:
            batch = recipe.collate(values, derive(draft.seed, 0))
        else:
            stacks = draft.stacks()
            if len(kept) < len(draft.rows):
                stacks = {name: rows[kept] for name, rows in stacks.items()}
            batch = self._columns(values, stacks)
        if recipe.batch_transform:
            batch = recipe.batch_transform(batch, draft.seed)
        return map_leaves(_as_array, batch) if recipe.output == "numpy" else batch

    def _stop_if_cancelled(self) -> None:
        if self.cancelled.is_set() or self._storage.scheduler.closed:
            raise Error("The loader is closed.")

    def _locate_row(self, pick: Pick) -> Row:
        row, name = Row(pick), None
        try:
            record = self._table.record(pick.sample)
            row.key, row.place = record.key, record.place
            for name, field in self._recipe.fields.items():
                selector = field._selector
                row.parts[name] = (
                    selector.select(name, record, self._storage.registry) if selector else _NO_PART
                )
        except SampleError as error:
            row.parts = {}
            self._fail(row, error, name)
        return row

    def _decode_row(
        self, row: Row, fetched: Fetched, stacks: dict[str, NDArray], number: int
    ) -> None:
        if row.error:
            return
        recipe, pick, registry = self._recipe, row.pick, self._storage.registry
        values: Any = {}
        name = None
        try:
            for name, field in recipe.fields.items():
                seed = derive(pick.seed ^ self._field_seeds[name])
                parts = row.parts[name]
                values[name] = field._value(
                    parts and [_fetched_part(part, fetched) for part in parts],
                    Context(row.key, pick.valid, seed, registry),
                    stacks[name][number] if name in stacks else None,
                )
            name = None
            if recipe.transform or recipe.collate:
                values = map_leaves(as_tensor, values)
            if recipe.transform:
                values = recipe.transform(values, pick.seed)
                if not (recipe.collate or isinstance(values, dict)):
                    raise TypeError(
                        f"transform= must return the sample as a dict, not {type(values).__name__}."
                    )
            row.values = values
        except SampleError as error:
            self._fail(row, error, name)
        except Exception as error:
            name_sample(error, row.key, name)
            raise

    def _fail(self, row: Row, error: SampleError, field: str | None) -> None:
        name_sample(error, row.key, field)
        parts = row.parts.get(field or "") or ()
        url = next((part.url for part in parts if part.url), row.place)
        error.url = error.url or (url and shown(url))
        if self._recipe.on_error != "raise":
            _drop_tracebacks(error)
        row.error = error

    def _stand_in(self, draft: Draft, number: int) -> None:
        """Fill a failed row with another sample. Those that fail here count in their own rows."""
        failed = draft.rows[number]
        candidates = stand_ins(failed.pick, len(self._table))
        for pick in itertools.islice(candidates, self._recipe.stand_in_attempts):
            self._stop_if_cancelled()
            row = self._locate_row(pick)
            self._decode_row(row, self._storage.fetch_now(row.locations()), draft.stacks(), number)
            if not row.error:
                draft.rows[number] = row
                return
        assert failed.error
        raise giving_up(failed.error, "No good sample was found to take its place.")

    def _columns(self, samples: list[dict[str, Any]], stacks: dict[str, NDArray]) -> dict[str, Any]:
        batch: dict[str, Any] = {}
        for name in dict.fromkeys(name for sample in samples for name in sample):
            values = [sample.get(name) for sample in samples]
            if field := self._recipe.fields.get(name):
                batch |= field._columns(name, values, stacks.get(name))
            else:
                batch[name] = stack(values)
        return batch


def _with_bytes(chunk: Chunk, fetched: Fetched) -> Chunk:
    chunk.fetched = fetched
    chunk.nbytes = sum(len(data) for data in fetched.values() if isinstance(data, bytes))
    return chunk


def _fetched_part(part: Part, fetched: Fetched) -> Part:
    if not isinstance(part.content, Location):
        return part
    if isinstance(data := fetched[part.content], SampleError):
        raise SampleError(data.args[0], url=data.url) from data.__cause__  # Rows may share a file.
    return Part(part.name, data, *part[2:])


def _drop_tracebacks(error: BaseException | None) -> None:
    """Their frames refer back to the draft, so its memory would wait for a full collection."""
    if error is not None and error.__traceback__:
        error.__traceback__ = None
        _drop_tracebacks(error.__cause__)
        _drop_tracebacks(error.__context__)


def _as_array(value: Any) -> Any:
    return value.numpy(force=True) if isinstance(value, torch.Tensor) else value
