"""The first two stages, locate and fetch. They stay in the loader's own process."""

import os
import threading
from collections.abc import Iterable, Iterator

from mmload.errors import Error
from mmload.loader import rows
from mmload.loader.caching import Caching
from mmload.loader.feed import Feed
from mmload.loader.recipe import Recipe
from mmload.loader.work import Draft, Row
from mmload.order.plan import Pick, Step
from mmload.storage.merging import Location
from mmload.storage.read_ahead import ReadAhead
from mmload.storage.storage import Fetched, Storage


class Supply:
    """Finds the rows and the remote bytes of one loop. Any thread may call it."""

    def __init__(
        self, recipe: Recipe, feed: Feed, storage: Storage, caching: Caching, window_size: int
    ) -> None:
        self.keeps_decoded = caching.memory is not None
        self._recipe = recipe
        self._feed = feed
        self._storage = storage
        self._caching = caching
        self._rows_located = 0
        fetch = caching.disk.fetch if caching.disk else None
        self._read_ahead = ReadAhead(storage, window_size, fetch)
        self._located_early: list[tuple[int, list[Step], list[Draft]]] = []
        self._cancelled = threading.Event()

    def cancel(self) -> None:
        self._cancelled.set()
        self._read_ahead.cancel()

    def locate_early(self, window: list[Step]) -> None:
        """Start on the reads of the window that this loop is expected to begin with."""
        if not self._caching.is_on:  # This epoch's last reads may yet bring a cache those bytes.
            self._located_early.append((os.getpid(), window, self.locate(window)))

    def locate(self, window: list[Step]) -> list[Draft]:
        """Look up each sample's parts, and ask for the remote bytes."""
        if self._located_early and self._located_early[0][:2] == (os.getpid(), window):
            return self._located_early.pop()[2]
        self._feed.prepare(window, self._storage)
        drafts = [self._draft(step) for step in window]
        if self._caching.is_on:
            located = [row for draft in drafts for row in draft.rows]
            self._rows_located += len(located)
            self._caching.look_up(located, self._rows_located)
        remote = [self._remote_contents(draft) for draft in drafts]
        if any(remote):
            for draft, claim in zip(drafts, self._read_ahead.expect(remote), strict=True):
                draft.claim = claim
        return drafts

    async def fetch(self, draft: Draft) -> Draft:
        """Wait for a draft's remote bytes."""
        if draft.claim:
            draft.hold(await self._read_ahead.take(draft.claim))
        return draft

    def fetch_now(self, draft: Draft) -> Draft:
        return self._storage.scheduler.wait_for(self.fetch(draft)) if draft.claim else draft

    def stand_ins(self, pick: Pick) -> Iterator[tuple[Row, Fetched]]:
        """Yield candidates, with their bytes, for the row of a pick that failed."""
        for candidate in self._feed.stand_ins(pick):
            row = rows.locate(self._recipe, candidate, self._feed.record)
            yield row, self._caching.fetch_now(row)

    def offer(self, decoded: Iterable[Row], fetched: Fetched) -> None:
        if memory := self._caching.memory:
            memory.offer(decoded, fetched)

    def _draft(self, step: Step) -> Draft:
        if self._cancelled.is_set() or self._storage.scheduler.closed:
            raise Error("The loader is closed.")
        return Draft(
            step, [rows.locate(self._recipe, pick, self._feed.record) for pick in step.picks]
        )

    def _remote_contents(self, draft: Draft) -> list[Location]:
        """Note the bytes that a draft holds already, and return what it needs from afar."""
        remote: list[Location] = []
        for row in draft.rows:
            for content in row.contents():
                if isinstance(content, bytes):
                    draft.nbytes += len(content)
                elif isinstance(content, Location) and not self._storage.is_local(content.url):
                    remote.append(content)
        return remote
