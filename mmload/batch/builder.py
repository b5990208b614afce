"""The stages that make a batch of a draft: read, decode and collate. They may run in a helper."""

import itertools
from collections.abc import Iterable, Iterator
from typing import Protocol

from mmload.batch.job import Chunk, Delivery, Draft, PartialBatch, Row
from mmload.batch.spec import BatchSpec
from mmload.device.buffers import Buffers
from mmload.errors import Error, giving_up
from mmload.executors.counts import Threads
from mmload.loader import collating, rows
from mmload.order.plan import Pick
from mmload.pipeline.meters import set_current_keys
from mmload.pipeline.queue import NOTHING
from mmload.pipeline.stages import FlatMap, Map, Stage
from mmload.storage.location import Location
from mmload.storage.storage import Fetched, Storage

_LARGEST_CHUNK = 32


class Supplier(Protocol):
    """What an assembly needs of the run's `Supply`."""

    @property
    def is_cancelled(self) -> bool: ...

    def stand_ins(self, pick: Pick) -> Iterator[tuple[Row, Fetched]]: ...

    def offer(self, decoded: Iterable[Row], fetched: Fetched) -> None: ...


class Assembly:
    """The work of one run. Any thread may call a stage, each with its own chunk or batch."""

    def __init__(
        self, recipe: BatchSpec, supplier: Supplier, storage: Storage, buffers: Buffers
    ) -> None:
        self._recipe = recipe
        self._supplier = supplier
        self._storage = storage
        self._buffers = buffers
        self._layouts = recipe.layouts()
        self._jpeg_chunks = recipe.jpeg_chunks()

    def stages(self, threads: Threads, *, ahead: int) -> list[Stage]:
        """Return the stages from drafts to deliveries, `ahead` of which may be kept ready."""

        async def share(draft: Draft) -> list[Chunk]:
            return self._chunks(draft, threads.decoding_now)

        return [
            FlatMap(name="share", function=share, buffer=0, is_measured=False),
            Map(
                name="read",
                function=self._read,
                concurrency=threads.reading,
                tuner=threads.read_tuner,
                buffer=threads.reading,
            ),
            Map(
                name="decode",
                function=self._decode,
                concurrency=threads.decoding,
                tuner=threads.decode_tuner,
                buffer=threads.decoding,
            ),
            Map(name="gather", function=_with_last_chunk, buffer=0, is_measured=False),
            Map(name="collate", function=self._collate, buffer=ahead - 1),
        ]

    def make_each(self, drafts: Iterable[Draft]) -> Iterator[Delivery]:
        """Do what the stages do, on the calling thread."""
        for draft in drafts:
            yield self._make(draft)

    def _make(self, draft: Draft) -> Delivery:
        chunks = [self._decode(self._read(chunk)) for chunk in self._chunks(draft, 1)]
        return self._collate(chunks[0].partial)

    def _chunks(self, draft: Draft, threads: int) -> list[Chunk]:
        draft = draft.taken()
        partial = PartialBatch(draft, self._layouts, self._buffers)
        numbers = range(len(partial.rows))
        # No batch follows an epoch's last to keep the threads busy, so they share it more finely.
        shares = threads * (4 if draft.step.after.step == 0 else 1)
        size = min(-(-len(numbers) // shares), _LARGEST_CHUNK)
        chunks = []
        for start in numbers[::size]:
            wanted = self._for_python(partial.rows[start : start + size])
            fetched = {each: draft.fetched[each] for each in wanted if each in draft.fetched}
            unread = [each for each in wanted if each not in fetched] if fetched else wanted
            chunks.append(Chunk(partial, numbers[start : start + size], fetched, unread))
        return chunks

    def _for_python(self, some: list[Row]) -> list[Location]:
        """Return the rows' locations, but for those that the native core reads itself."""
        return [
            part.content
            for row in some
            for name, parts in row.parts.items()
            for part in parts or ()
            if isinstance(part.content, Location)
            and not (name in self._jpeg_chunks and self._jpeg_chunks[name].reads(part))
        ]

    def _read(self, chunk: Chunk) -> Chunk:
        chunk.fetched |= self._storage.fetch_local(chunk.unread)
        return chunk

    def _decode(self, chunk: Chunk) -> Chunk:
        partial = chunk.partial
        own = {number: partial.rows[number] for number in chunk.numbers}
        rows.decode(
            self._recipe, own, chunk.fetched, partial.stacks(), self._storage, self._turn_to
        )
        self._supplier.offer(own.values(), chunk.fetched)
        for number, row in own.items():
            if row.error:
                if self._recipe.on_error == "raise":
                    raise rows.first_error(own.values())
                if row.pick.valid:
                    partial.failures[number] = row.error
                if self._recipe.keeps_rows:
                    self._stand_in(partial, number)
        chunk.fetched = {}
        return chunk

    def _collate(self, partial: PartialBatch) -> Delivery:
        failures = [error for _, error in sorted(partial.failures.items())]
        good = sum(row.pick.valid and not row.error for row in partial.rows)
        if all(row.error for row in partial.rows):  # The step is taken all the same.
            self._stand_in(partial, 0)
        kept = [number for number, row in enumerate(partial.rows) if not row.error]
        set_current_keys(*(partial.rows[number].key for number in kept))
        batch = collating.collate(self._recipe, partial, kept)
        return Delivery(batch, partial.step, good + len(failures), failures, len(kept) > good)

    def _stand_in(self, partial: PartialBatch, number: int) -> None:
        """Fill a failed row with another sample. Those that fail here count in their own rows."""
        failed = partial.rows[number]
        candidates = self._supplier.stand_ins(failed.pick)
        for row, fetched in itertools.islice(candidates, self._recipe.stand_in_attempts):
            self._turn_to(row)
            rows.decode(
                self._recipe, {number: row}, fetched, partial.stacks(), self._storage, self._turn_to
            )
            self._supplier.offer([row], fetched)
            if not row.error:
                partial.rows[number] = row
                return
        assert failed.error
        raise giving_up(failed.error, "No good sample was found to take its place.")

    def _turn_to(self, row: Row) -> None:
        if self._supplier.is_cancelled or self._storage.scheduler.closed:
            raise Error("The loader is closed.")
        set_current_keys(row.key)


async def _with_last_chunk(chunk: Chunk) -> object:
    """Pass a batch on with its last chunk. Chunks keep their order, so the others are done."""
    return chunk.partial if chunk.is_last else NOTHING
