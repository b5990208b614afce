"""Makes batches out of steps, in four stages: locate, read, decode, collate."""

import itertools
import os
import threading

from mmload.device.buffers import Buffers
from mmload.errors import Error, giving_up
from mmload.loader import collating, rows
from mmload.loader.caching import Caching
from mmload.loader.feed import Feed
from mmload.loader.recipe import Recipe
from mmload.loader.work import Chunk, Delivery, Draft, Row
from mmload.order.plan import Step
from mmload.storage.merging import Location
from mmload.storage.read_ahead import ReadAhead
from mmload.storage.storage import Storage

_LARGEST_CHUNK = 32


class Assembly:
    """The work of one loop. Any thread may call a stage, each with its own chunk or draft."""

    def __init__(
        self,
        recipe: Recipe,
        feed: Feed,
        storage: Storage,
        buffers: Buffers,
        caching: Caching,
        *,
        threads: int,
        window_size: int,
    ) -> None:
        self._recipe = recipe
        self._feed = feed
        self._storage = storage
        self._buffers = buffers
        self._threads = max(1, threads)
        self._layouts = recipe.layouts()
        self._caching = caching
        self._rows_located = 0
        fetch = caching.disk.fetch if caching.disk else None
        self._read_ahead = ReadAhead(storage, window_size, fetch)
        self._located_early: list[tuple[int, list[Step], list[Chunk]]] = []
        self._cancelled = threading.Event()

    def cancel(self) -> None:
        self._cancelled.set()
        self._read_ahead.cancel()

    def chunk_size(self, batch_size: int) -> int:
        """Return the rows in one thread's share of a batch."""
        return min(-(-batch_size // self._threads), _LARGEST_CHUNK)

    def locate_early(self, window: list[Step]) -> None:
        """Start on the reads of the window that this loop is expected to begin with."""
        if not self._caching.is_on:  # This epoch's last reads may yet bring a cache those bytes.
            self._located_early.append((os.getpid(), window, self.locate(window)))

    def locate(self, window: list[Step]) -> list[Chunk]:
        """Look up each sample's parts, cut the steps into chunks, and ask for the remote bytes."""
        if self._located_early and self._located_early[0][:2] == (os.getpid(), window):
            return self._located_early.pop()[2]
        chunks = [chunk for step in window for chunk in self._chunks(step)]
        if self._caching.is_on:
            located = [chunk.draft.rows[number] for chunk in chunks for number in chunk.numbers]
            self._rows_located += len(located)
            self._caching.look_up(located, self._rows_located)
        remote = [self._sort_contents(chunk) for chunk in chunks]
        if any(remote):
            for chunk, claim in zip(chunks, self._read_ahead.expect(remote), strict=True):
                chunk.claim = claim
        return chunks

    async def read(self, chunk: Chunk) -> Chunk:
        remote = await self._read_ahead.take(chunk.claim) if chunk.claim else {}
        return chunk.holding(remote | await self._storage.fetch(chunk.local))

    def read_now(self, chunk: Chunk) -> Chunk:
        if chunk.claim:
            return self._storage.scheduler.wait_for(self.read(chunk))
        return chunk.holding(self._storage.fetch_now(chunk.local))

    def decode(self, chunk: Chunk) -> Chunk:
        def turn_to(row: Row) -> None:
            self._stop_if_cancelled()
            chunk.key = row.key

        draft = chunk.draft
        own = {number: draft.rows[number] for number in chunk.numbers}
        rows.decode(self._recipe, own, chunk.fetched, draft.stacks(), turn_to)
        if memory := self._caching.memory:
            memory.offer(own.values(), chunk.fetched)
        for number, row in own.items():
            if row.error:
                if self._recipe.on_error == "raise":
                    raise row.error
                if row.pick.valid:
                    draft.failures[number] = row.error
                if self._recipe.keeps_rows:
                    self._stand_in(draft, number)
        chunk.fetched = {}
        return chunk

    def collate(self, draft: Draft) -> Delivery:
        failures = [error for _, error in sorted(draft.failures.items())]
        good = sum(row.pick.valid and not row.error for row in draft.rows)
        if all(row.error for row in draft.rows):  # The step is taken all the same.
            self._stand_in(draft, 0)
        kept = [number for number, row in enumerate(draft.rows) if not row.error]
        batch = collating.collate(self._recipe, draft, kept)
        draft.release()
        return Delivery(batch, draft.step, good + len(failures), failures, len(kept) > good)

    def _chunks(self, step: Step) -> list[Chunk]:
        self._stop_if_cancelled()
        located = [rows.locate(self._recipe, pick, self._feed.record) for pick in step.picks]
        draft = Draft(step, located, self._layouts, self._buffers)
        numbers, size = range(len(located)), self.chunk_size(len(located))
        return [Chunk(draft, numbers[start : start + size]) for start in numbers[::size]]

    def _sort_contents(self, chunk: Chunk) -> list[Location]:
        """Note a chunk's local reads and the bytes that it holds, and return its remote reads."""
        remote: list[Location] = []
        for number in chunk.numbers:
            for content in chunk.draft.rows[number].contents():
                if isinstance(content, Location):
                    (chunk.local if self._storage.is_local(content.url) else remote).append(content)
                elif isinstance(content, bytes):
                    chunk.nbytes += len(content)
        return remote

    def _stand_in(self, draft: Draft, number: int) -> None:
        """Fill a failed row with another sample. Those that fail here count in their own rows."""
        failed = draft.rows[number]
        candidates = self._feed.stand_ins(failed.pick)
        for pick in itertools.islice(candidates, self._recipe.stand_in_attempts):
            self._stop_if_cancelled()
            row = rows.locate(self._recipe, pick, self._feed.record)
            fetched = self._caching.fetch_now(row)
            rows.decode(self._recipe, {number: row}, fetched, draft.stacks(), lambda row: None)
            if memory := self._caching.memory:
                memory.offer([row], fetched)
            if not row.error:
                draft.rows[number] = row
                return
        assert failed.error
        raise giving_up(failed.error, "No good sample was found to take its place.")

    def _stop_if_cancelled(self) -> None:
        if self._cancelled.is_set() or self._storage.scheduler.closed:
            raise Error("The loader is closed.")
