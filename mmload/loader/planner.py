"""The first two stages, locate and fetch. They stay in the loader's own process."""

import os
from collections.abc import Iterable, Iterator

from mmload.batch.job import Draft, Row, contents_of
from mmload.batch.locator import Locator
from mmload.batch.spec import BatchSpec
from mmload.errors import Error
from mmload.loader.cache import LoaderCache
from mmload.order.plan import Pick, Step
from mmload.pipeline.stages import FlatMap, Map, Source, Stage
from mmload.samplers.base import Sampler, SamplerOptions
from mmload.storage.location import Location
from mmload.storage.read_ahead import ReadAhead
from mmload.storage.storage import Fetched, Storage

_SAMPLES_LOCATED = 256  # Remote files are asked for once they are located, which hides latency.
_MOST_BATCHES_LOCATED = 64


class Supply:
    """Finds the rows and the remote bytes of one run. Any thread may call it."""

    def __init__(
        self,
        recipe: BatchSpec,
        feed: Sampler,
        storage: Storage,
        caching: LoaderCache,
        batching: SamplerOptions,
    ) -> None:
        self._locator = Locator(recipe, feed.record)
        self.has_gone_remote = False
        self._feed = feed
        self._options = batching
        self._storage = storage
        self._caching = caching
        self._rows_located = 0
        fetch = caching.disk.fetch if caching.disk else None
        self._read_ahead = ReadAhead(storage, batching.window_size, fetch)
        self._located_early: list[tuple[int, list[Step], list[Draft]]] = []
        self.is_cancelled = False

    def stages(self, windows: Iterable[list[Step]]) -> list[Stage]:
        """Return the stages from steps to drafts that hold their remote bytes."""
        located = min(_SAMPLES_LOCATED // self._options.batch_size, _MOST_BATCHES_LOCATED)
        return [
            Source(name="order", items=windows, buffer=0),
            # The next window is located, and so fetched, while this one is used.
            FlatMap(
                name="locate",
                function=self._locate,
                concurrency=1 + self._feed.has_windows,
                buffer=located if self._options.batch_sampler is None else 8,
            ),
            Map(name="fetch", function=self._fetch, buffer=0),
        ]

    def drafts(self, windows: Iterable[list[Step]]) -> Iterator[Draft]:
        """Do what the stages do, on the calling thread."""
        for window in windows:
            for draft in self._locate(window):
                yield self._storage.scheduler.wait_for(self._fetch(draft)) if draft.claim else draft

    def cancel(self) -> None:
        self.is_cancelled = True
        self._read_ahead.cancel()

    def locate_early(self, window: list[Step]) -> None:
        """Start on the reads of the window that this run is expected to begin with."""
        if not self._caching.is_on:  # This epoch's last reads may yet bring a cache those bytes.
            self._located_early.append((os.getpid(), window, self._locate(window)))

    def _locate(self, window: list[Step]) -> list[Draft]:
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
            self.has_gone_remote = True
            for draft, claim in zip(drafts, self._read_ahead.expect(remote), strict=True):
                draft.claim = claim
        return drafts

    async def _fetch(self, draft: Draft) -> Draft:
        """Wait for a draft's remote bytes."""
        if draft.claim:
            draft.hold(await self._read_ahead.take(draft.claim))
        return draft

    def stand_ins(self, pick: Pick) -> Iterator[tuple[Row, Fetched]]:
        """Yield candidates, with their bytes, for the row of a pick that failed."""
        for candidate in self._feed.stand_ins(pick):
            row = self._locator.row(candidate)
            yield row, self._caching.fetch_now(row)

    def offer(self, decoded: Iterable[Row], fetched: Fetched) -> None:
        if memory := self._caching.memory:
            memory.offer(decoded, fetched)

    def _draft(self, step: Step) -> Draft:
        if self.is_cancelled or self._storage.scheduler.closed:
            raise Error("The loader is closed.")
        return Draft(step, [self._locator.row(pick) for pick in step.picks])

    def _remote_contents(self, draft: Draft) -> list[Location]:
        """Note the bytes that a draft holds already, and return what it needs from afar."""
        remote: list[Location] = []
        for content in contents_of(draft.rows):
            if isinstance(content, bytes):
                draft.nbytes += len(content)
            elif isinstance(content, Location) and not self._storage.is_local(content.url):
                remote.append(content)
        return remote
