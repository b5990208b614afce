"""The `BatchBuilder`: the only code that makes a batch."""

import itertools
from collections.abc import Mapping, Sequence
from typing import Any

from mmload.batch.collator import Collator
from mmload.batch.job import Job, Kept, Result, StandIns
from mmload.batch.packer import Packer
from mmload.batch.partial_batch import PartialBatch
from mmload.batch.read_budget import ReadBudget
from mmload.batch.spec import BatchSpec
from mmload.device.buffers import Buffers
from mmload.device.nested import map_leaves
from mmload.errors import Error, SampleError, giving_up
from mmload.fields.parts import within, without
from mmload.fields.reader import Chunk, placed
from mmload.fields.tensors import NDArray, as_tensor
from mmload.pipeline import machine
from mmload.storage.file import FetchNow
from mmload.storage.location import Fetched, Location, Reads
from mmload.storage.storage import Storage

# A loop over samples probes a whole chunk before it decodes any of it, which takes memory.
_LARGEST_CHUNK, _LARGEST_NATIVE_CHUNK = 32, 128
_SMALLEST_NATIVE_CHUNK = 4  # The native core decodes that many files at once.
_CHUNK_BYTES = 2**23  # Each chunk costs time with the GIL, so one of small values takes more rows.


class _BoundFields:
    """The fields for one `Job.image_size`, as readers, layouts of stacks and a collator."""

    def __init__(self, spec: BatchSpec, has_stacks: bool) -> None:
        self.collator = Collator(spec)
        self.layouts = spec.layouts() if has_stacks else {}
        self.row_bytes = sum(layout.nbytes for layout in self.layouts.values())
        self.readers = {
            name: field._reader(name, spec.registry) for name, field in spec.all_fields.items()
        }


class BatchBuilder:
    """Makes a `Result` of a `Job`, in three steps: read, decode and collate.

    `build` takes them all on the calling thread. An executor may instead read and decode a job's
    chunks on many threads. The result is the same however the job is cut, and wherever it runs.

    Attributes:
        collates_quickly: Whether collating is little work, and runs none of the user's code.
    """

    def __init__(
        self,
        spec: BatchSpec,
        storage: Storage,
        buffers: Buffers | None,
        fetch_remote: FetchNow,
        read_ahead: int = 0,
    ) -> None:
        """Without `buffers`, each value stays on its own until it is collated.

        `fetch_remote` gets the ranges that decoders ask of long remote files. `read_ahead` is the
        most bytes that `read` leaves waiting for `decode`.
        """
        machine.reuse_freed_memory()
        self._fetch_remote = fetch_remote
        self._budget = ReadBudget(read_ahead)
        self._spec = spec
        self._storage = storage
        self._buffers = buffers
        self._bound = {
            size: _BoundFields(own, bool(buffers)) for size, own in spec.by_image_size().items()
        }
        self._is_cancelled = False
        self.collates_quickly = spec.loads_columns and not spec.batch_transform

    def build(self, job: Job, stand_ins: StandIns) -> Result:
        batch = PartialBatch(job, stand_ins)
        has_parts = any(column.parts for column in job.columns.values())
        if has_parts or job.errors or not self._spec.loads_columns:  # Else the cells were enough.
            for chunk in self.chunks(batch, threads=1):
                self.decode(batch, chunk)
        return self.collate(batch)

    def cancel(self) -> None:
        """Make every thread raise at its next sample."""
        self._is_cancelled = True

    def chunks(self, batch: PartialBatch, threads: int, is_first: bool = False) -> list[Chunk]:
        """Cut a batch up for so many threads. In mid-epoch, they have other batches to share."""
        count = batch.job.size
        size = -(-count // threads)
        if batch.job.is_last and threads > 1:  # Small chunks let the threads end together.
            size = -(-size // (2 if self._spec.loads_columns else 4))
        if batch.job.has_long_files:
            size = 1  # Each long remote file makes its thread wait, and holds what it has fetched.
        elif self._spec.loads_columns:
            row_bytes = self._bound[batch.job.image_size].row_bytes
            if row_bytes and not (is_first or batch.job.is_last):
                size = max(size, _CHUNK_BYTES // row_bytes)
            size = min(max(size, _SMALLEST_NATIVE_CHUNK), _LARGEST_NATIVE_CHUNK)
        else:
            size = min(size, _LARGEST_CHUNK)
        return [
            self._chunk(batch.job, range(count)[at : at + size]) for at in range(0, count, size)
        ]

    def read(self, chunk: Chunk) -> Chunk:
        """Read a chunk's local bytes ahead, if `read_ahead` has room. Otherwise loading does it."""
        if chunk.unread and self._budget.reserve(chunk):
            self._read(chunk)
            self._budget.settle(chunk)
        return chunk

    def decode(self, batch: PartialBatch, chunk: Chunk) -> Chunk:
        """Load a chunk's rows, and deal with those that fail as `on_error` says."""
        self.load(batch, chunk)
        if batch.kept:
            self._keep(batch, batch.kept, chunk)
        for row in sorted(chunk.errors) if batch.job.may_be_stale else ():
            if (again := batch.stand_ins(row)) and self._load_into(batch, row, again):
                del chunk.errors[row]
        if chunk.errors and self._spec.on_error == "raise":
            raise _take_first(chunk.errors, batch.job.errors)
        for row, error in sorted(chunk.errors.items()):
            batch.errors[row] = error
            if batch.job.valid[row]:
                batch.failures[row] = error
            if self._spec.keeps_rows and not batch.job.packing:  # There it becomes padding.
                self._replace(batch, row)
        self._budget.release(chunk)
        chunk.fetched, chunk.kept, chunk.long_files = {}, {}, {}
        return chunk

    def load(self, batch: PartialBatch, chunk: Chunk) -> None:
        """Give each of a chunk's rows its values or its error.

        The work goes field by field, so that the same code runs many times in a row.
        """
        self._check_open()
        self._read(chunk)
        spec, stacks = self._spec, self._stacks(batch)
        for name, reader in self._bound[batch.job.image_size].readers.items():
            parts, values = without(chunk.parts[name], chunk.errors), batch.values[name]
            reader.load(chunk, parts, values, stacks.get(name))
            if name not in spec.fields:
                for row in chunk.rows:
                    chunk.notes[row].inputs[name] = values[row]
        if spec.transform or spec.collate:
            chunk.for_each(chunk.rows, None, lambda row: self._transform(batch, row))
        if spec.on_error != "raise":
            for error in chunk.errors.values():
                _drop_tracebacks(error)
        with batch.lock:
            batch.loop_seconds += chunk.loop_seconds

    def collate(self, batch: PartialBatch) -> Result:
        """Make the batch, once every chunk is decoded."""
        job, spec = batch.job, self._spec
        packer = Packer(spec, job.packing) if job.packing else None
        if packer:
            self._take_tokens(batch, packer)
        if len(batch.errors) == job.size:  # The step is taken all the same.
            self._replace(batch, 0, packer)
        self._stacks(batch)  # No chunk has allocated them, if the cells were enough.
        return self._bound[job.image_size].collator.collate(batch, packer)

    def _read(self, chunk: Chunk) -> None:
        if unread := chunk.unread:
            self._check_open()
            if windowed := chunk.windowed:
                own = {at: windowed[at] for at in unread if at in windowed}
                chunk.fetched |= self._storage.long_among(own)
                unread = [at for at in unread if at not in chunk.fetched]
            chunk.fetched |= self._storage.fetch_local(unread)
            chunk.unread = []

    def _fetch_now(
        self, locations: Sequence[Location], windowed: Mapping[Location, Reads] | None = None
    ) -> Fetched:
        self._check_open()
        if self._storage.is_local(locations[0].url):
            return self._storage.long_among(windowed or {}) or self._storage.fetch_local(locations)
        return self._fetch_remote(locations, windowed)

    def _chunk(self, job: Job, rows: range) -> Chunk:
        parts = {name: within(column.parts, rows) for name, column in job.columns.items()}
        readers = self._bound[job.image_size].readers
        wanted = [at for name, own in parts.items() for at in readers[name].locations(own)]
        fetched = {at: job.fetched[at] for at in wanted if at in job.fetched} if job.fetched else {}
        return Chunk(
            rows=rows,
            keys=job.keys,
            places=job.places,
            seeds=job.seeds,
            valid=job.valid,
            parts=parts,
            unread=[
                *dict.fromkeys([at for at in wanted if at not in fetched] if fetched else wanted)
            ],
            windowed=job.windowed,
            fetched=fetched,
            storage=self._storage,
            fetch_now=self._fetch_now,
            check_open=self._check_open,
            errors={row: error for row, error in job.errors.copy().items() if row in rows},
        )

    def _stacks(self, batch: PartialBatch) -> dict[str, NDArray]:
        """Return a batch's stacks. The first thread that asks allocates them."""
        with batch.lock:
            if batch.stacks is None:
                batch.stacks = {
                    name: layout.view(
                        self._buffers.empty((batch.job.size, *layout.shape), layout.dtype)
                    )
                    for name, layout in self._bound[batch.job.image_size].layouts.items()
                    if self._buffers
                }
            return batch.stacks

    def _transform(self, batch: PartialBatch, row: int) -> None:
        spec = self._spec
        sample: Any = map_leaves(as_tensor, {name: batch.values[name][row] for name in spec.fields})
        for name in spec.fields:  # The transform may make them much smaller.
            batch.values[name][row] = None
        if spec.transform:
            sample = spec.transform(sample, batch.job.seeds.item(row))
            if not (spec.collate or isinstance(sample, Mapping)):
                raise TypeError(
                    f"transform= must return the sample as a dict, not {type(sample).__name__}."
                )
        batch.samples[row] = sample

    def _keep(self, batch: PartialBatch, kept: Kept, chunk: Chunk) -> None:
        """Keep good rows' parts for the memory cache: decoded if there is room, or as files."""
        good = [row for row in chunk.rows if row not in chunk.errors]
        parts = [
            p for by_row in chunk.parts.values() for row in good for p in by_row.get(row) or ()
        ]
        with batch.lock:
            for part in parts:
                slot, at = part.keep_as, part.content
                decoded = None if slot is None else chunk.kept.get(slot)
                if slot is not None and decoded and decoded.nbytes <= batch.cache_room:
                    kept.decoded[slot] = decoded
                    batch.cache_room -= decoded.nbytes
                elif type(at) is Location and type(data := chunk.fetched.get(at)) is bytes:
                    kept.files[at] = data

    def _replace(self, batch: PartialBatch, row: int, packer: Packer | None = None) -> None:
        """Fill a failed row with another sample. Those that fail here count in their own rows."""
        candidates = iter(lambda: batch.stand_ins(row), None)
        for job in itertools.islice(candidates, self._spec.stand_in_attempts):
            if self._load_into(batch, row, job) and (
                not packer or packer.take_stand_in(self._to_pack(batch, packer, [row]))
            ):
                del batch.errors[row]
                return
        raise giving_up(batch.errors[row], "No good sample was found to take its place.")

    def _load_into(self, batch: PartialBatch, row: int, job: Job) -> bool:
        """Load a job of one row into a row of the batch, and return whether that worked."""
        single, chunk = PartialBatch(job, batch.stand_ins), self._chunk(job, range(1))
        single.stacks = {name: rows[row : row + 1] for name, rows in self._stacks(batch).items()}
        self.load(single, chunk)
        if not chunk.errors:
            batch.keys[row], batch.samples[row] = job.keys[0], single.samples[0]
            for name, values in batch.values.items():
                values[row] = single.values[name][0]
        return not chunk.errors

    def _take_tokens(self, batch: PartialBatch, packer: Packer) -> None:
        """Give the packer the samples' tokens, and fail the samples whose tokens do not fit."""
        job, rows = batch.job, batch.good_rows
        errors = packer.take(self._to_pack(batch, packer, rows), rows)
        for row in errors:
            placed(errors[row], job.keys[row], None, job.places[row])
        if errors and self._spec.on_error == "raise":
            raise _take_first(errors, {})
        batch.errors |= errors
        batch.failures |= {row: error for row, error in errors.items() if job.valid[row]}

    def _to_pack(self, batch: PartialBatch, packer: Packer, rows: list[int]) -> Mapping[str, Any]:
        if self._spec.transform or self._spec.collate:
            return packer.columns_of({row: batch.samples[row] for row in rows})
        return batch.values

    def _check_open(self) -> None:
        if self._is_cancelled or self._storage.scheduler.closed:
            raise Error("The loader is closed.")


def _take_first(errors: dict[int, SampleError], of_job: dict[int, SampleError]) -> SampleError:
    """Take a chunk's errors away from it and from its job, and return the first, to be raised.

    Its traceback holds both, and then the loader, which a cycle would keep from closing.
    """
    first = errors[min(errors)]
    for row in errors:
        of_job.pop(row, None)
    errors.clear()
    return first


def _drop_tracebacks(error: BaseException | None) -> None:
    """Their frames refer back to the job, so its memory would wait for a full collection."""
    if error is not None and error.__traceback__:
        error.__traceback__ = None
        _drop_tracebacks(error.__cause__)
        _drop_tracebacks(error.__context__)
