"""Makes batches out of steps, in four stages: locate, read, decode, collate."""

import itertools
import threading

from mmload.dataset.table import Table
from mmload.device.buffers import Buffers
from mmload.errors import Error, giving_up
from mmload.loader import collating, rows
from mmload.loader.recipe import Recipe
from mmload.loader.work import Chunk, Delivery, Draft, Row
from mmload.order.plan import Step, stand_ins
from mmload.storage.storage import Storage

_LARGEST_CHUNK = 32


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
        self._layouts = recipe.layouts()

    def locate(self, step: Step) -> list[Chunk]:
        """Look up each sample's parts, and share the batch out among the threads."""
        located = [rows.locate(self._recipe, pick, self._table.record) for pick in step.picks]
        draft = Draft(located, step.seed, self._layouts, self._buffers)
        size = min(-(-len(located) // self._threads), _LARGEST_CHUNK)
        numbers = range(len(located))
        return [Chunk(draft, numbers[start : start + size]) for start in numbers[::size]]

    async def read(self, chunk: Chunk) -> Chunk:
        return chunk.holding(await self._storage.fetch(chunk.locations()))

    def read_now(self, chunk: Chunk) -> Chunk:
        return chunk.holding(self._storage.fetch_now(chunk.locations()))

    def decode(self, chunk: Chunk) -> Chunk:
        def turn_to(row: Row) -> None:
            self._stop_if_cancelled()
            chunk.key = row.key

        draft = chunk.draft
        own = {number: draft.rows[number] for number in chunk.numbers}
        rows.decode(self._recipe, own, chunk.fetched, draft.stacks(), turn_to)
        for number, row in own.items():
            if row.error:
                if self._recipe.on_error == "raise":
                    raise row.error
                if row.pick.valid:
                    draft.failures[number] = row.error
                if self._recipe.keeps_rows:
                    self._stand_in(draft, number)
        return chunk.holding({})

    def collate(self, draft: Draft) -> Delivery:
        failures = [error for _, error in sorted(draft.failures.items())]
        good = sum(row.pick.valid and not row.error for row in draft.rows)
        if all(row.error for row in draft.rows):  # The step is taken all the same.
            self._stand_in(draft, 0)
        kept = [number for number, row in enumerate(draft.rows) if not row.error]
        batch = collating.collate(self._recipe, draft, kept)
        return Delivery(batch, good + len(failures), failures, has_stand_ins=len(kept) > good)

    def make_now(self, step: Step) -> Delivery:
        """Take a step through all the stages, on the calling thread."""
        chunks = [self.decode(self.read_now(chunk)) for chunk in self.locate(step)]
        return self.collate(chunks[0].draft)

    def _stand_in(self, draft: Draft, number: int) -> None:
        """Fill a failed row with another sample. Those that fail here count in their own rows."""
        failed = draft.rows[number]
        candidates = stand_ins(failed.pick, len(self._table))
        for pick in itertools.islice(candidates, self._recipe.stand_in_attempts):
            self._stop_if_cancelled()
            row = rows.locate(self._recipe, pick, self._table.record)
            fetched = self._storage.fetch_now(row.locations())
            rows.decode(self._recipe, {number: row}, fetched, draft.stacks(), lambda row: None)
            if not row.error:
                draft.rows[number] = row
                return
        assert failed.error
        raise giving_up(failed.error, "No good sample was found to take its place.")

    def _stop_if_cancelled(self) -> None:
        if self.cancelled.is_set() or self._storage.scheduler.closed:
            raise Error("The loader is closed.")
