"""`Planner`, which turns steps into jobs and fetches their remote bytes."""

import concurrent.futures
import contextlib
import dataclasses
import functools
import os
from collections.abc import Iterator, Mapping, Sequence

from mmload.batch.job import Column, Job, StandIns
from mmload.batch.locator import Locator
from mmload.errors import Error
from mmload.fields.parts import contents_in, has_only_paths
from mmload.loader.cache import LoaderCache, Miss
from mmload.loader.fetcher import Fetcher
from mmload.order.plan import Step
from mmload.pipeline.queue import Failure
from mmload.samplers.base import Sampler
from mmload.storage.location import Fetched, Location, Reads, new_location
from mmload.storage.read_ahead import PendingReads, ReadAhead
from mmload.storage.storage import Storage, size_of
from mmload.storage.zip_member import ZipMember


@dataclasses.dataclass(slots=True)
class PlannedStep:
    """A step with its job, and with the loader's own notes, which the batch builder never sees.

    Attributes:
        misses: The job's parts that are not in the memory cache.
        reads: The requests in progress for the job's remote bytes.
        nbytes: The encoded bytes that the job holds. The queues use this to limit their memory.
        from_disk: The locations whose bytes come from the disk cache.
    """

    step: Step
    job: Job
    misses: list[Miss] = dataclasses.field(default_factory=list)
    reads: PendingReads | None = None
    nbytes: int = 0
    from_disk: set[Location] = dataclasses.field(default_factory=set)

    @property
    def size(self) -> int:
        return self.step.size


class Planner:
    """The `locate` and `fetch` stages of one loop. Any thread may call it."""

    def __init__(
        self,
        locator: Locator,
        sampler: Sampler,
        cache: LoaderCache,
        storage: Storage,
        fetcher: Fetcher,
        window_size: int,
        read_ahead: int,
    ) -> None:
        self._locator = locator
        self._sampler = sampler
        self._cache = cache
        self._storage = storage
        self._fresh: set[Location] = set()  # Missed by the disk cache, and not yet given to a job.
        self._fetcher = fetcher
        self._read_ahead = ReadAhead(
            storage, window_size, lambda: read_ahead + window_size * sampler.has_windows
        )
        self._waits: set[concurrent.futures.Future[Fetched]] = set()
        self._located_early: list[tuple[object, list[PlannedStep | Failure]]] = []
        self._samples_located = 0
        self._is_cancelled = False

    def locate(self, window: list[Step]) -> list[PlannedStep | Failure]:
        """Make the steps' jobs, ask the memory cache, and start to fetch what is remote.

        If a step raises, the list ends with its failure, so that the steps before it still go on.
        """
        if self._located_early and self._located_early[0][0] == _identity(window):
            return self._located_early.pop()[1]
        self._sampler.prepare(window, self._storage)
        planned: list[PlannedStep] = []
        failures: list[Failure] = []
        try:
            planned.extend(PlannedStep(step, self._job(step)) for step in window)
        except Exception as error:
            if not planned:
                raise
            failures.append(Failure(error))
        if self._cache.is_on:
            self._samples_located += sum(each.size for each in planned)
            self._cache.advance([each.job for each in planned], self._samples_located)
            for each in planned:
                each.misses = self._cache.look_up(each.job)
        remote = [self._remote_reads(each.job) for each in planned]
        if any(remote):
            windowed = {at: reads for each in planned for at, reads in each.job.windowed.items()}
            fetch = functools.partial(self._fetcher.fetch, windowed=windowed, fresh=self._fresh)
            expected = self._read_ahead.expect(
                remote, fetch if windowed or self._cache.disk else None, self._sampler.widest_gap
            )
            for each, reads in zip(planned, expected, strict=True):
                each.reads = reads
        for each in planned:
            each.nbytes = _bytes_in(each.job)
        return [*planned, *failures]

    def locate_early(self, window: list[Step]) -> None:
        """Start fetching the window that this planner's loop will probably begin with."""
        if not self._cache.is_on:  # This epoch's last reads may yet bring a cache those bytes.
            self._located_early.append((_identity(window), self.locate(window)))

    async def fetch(self, planned: PlannedStep) -> PlannedStep:
        """Wait for a job's remote bytes. They count towards `read_ahead` until `release`."""
        if planned.reads:
            await self._read_ahead.room_for(planned.reads)
        return await self._take(planned)

    def release(self, planned: PlannedStep) -> None:
        """Note that a job from `fetch` has been decoded. Call this on the event loop."""
        if planned.job.fetched:
            self._read_ahead.release(size_of(planned.job.fetched))

    def fetch_now(self, planned: PlannedStep | Failure) -> PlannedStep:
        """Do what `fetch` does, blocking, for a job that the calling thread decodes at once.

        A failure is raised, as a pipeline would raise it.
        """

        async def take(planned: PlannedStep) -> PlannedStep:
            self.release(taken := await self._take(planned))
            return taken

        if isinstance(planned, Failure):
            raise planned.opened()
        if planned.reads:
            return self._storage.scheduler.wait_for(take(planned))
        return _moved(planned, {})

    def fetch_remote(
        self, locations: Sequence[Location], windowed: Mapping[Location, Reads] | None = None
    ) -> Fetched:
        """Fetch bytes that a decoder or a field asks for, blocking."""
        if locations[0].stop is None:  # A whole file, which may yet turn out to be a bad sample.
            return self._wait_for(locations, windowed or {})
        return self._cache.through_memory(locations, lambda missing: self._wait_for(missing, {}))

    def stand_ins(self, planned: PlannedStep) -> StandIns:
        """Return the function that gives the builder candidates for a job's failed rows."""
        step, from_disk, size = planned.step, planned.from_disk, planned.job.image_size
        searches: dict[int, Iterator[Job | None]] = {}

        def search(row: int) -> Iterator[Job | None]:
            if from_disk and self._cache.disk:
                own = self._job(step.only(row), size)
                stale = [*from_disk.intersection(own.locations())]
                self._cache.disk.forget(stale)
                yield self._with_bytes(own) if stale else None
            for candidate in self._sampler.stand_ins(step, row):
                yield self._with_bytes(self._job(candidate, size))

        return lambda row: next(searches.setdefault(row, search(row)), None)

    def cancel(self) -> None:
        self._is_cancelled = True
        self._read_ahead.cancel()
        for future in self._waits.copy():
            future.cancel()

    async def _take(self, planned: PlannedStep) -> PlannedStep:
        fetched = await self._read_ahead.take(planned.reads) if planned.reads else {}
        planned = _moved(planned, fetched)
        if self._cache.disk:
            files = {at for at, data in fetched.items() if type(data) is bytes}
            planned.from_disk = files - self._fresh
            planned.job.may_be_stale = bool(planned.from_disk)
            self._fresh.difference_update(fetched)
        return planned

    def _wait_for(
        self, locations: Sequence[Location], windowed: Mapping[Location, Reads]
    ) -> Fetched:
        """Fetch bytes that `locate` did not foresee. The end of the loop cancels the wait."""
        future = self._storage.scheduler.spawn(self._fetcher.fetch(locations, windowed))
        self._waits.add(future)
        try:
            if not self._is_cancelled:
                with contextlib.suppress(concurrent.futures.CancelledError):
                    return future.result()
            raise Error("The loader is closed.")
        finally:
            self._waits.discard(future)
            future.cancel()

    def _remote_reads(self, job: Job) -> list[Location]:
        """Return the remote locations to fetch.

        An archive's member that is known to be long is read by ranges later. The job gets its
        extent instead of its bytes.
        """
        remote = self._storage.remote_among(self._to_check(job))
        if not (remote and job.windowed):
            return remote
        windowed = {at: job.windowed[at] for at in remote if at in job.windowed}
        job.fetched = self._storage.long_among(windowed)
        return [at for at in remote if at not in job.fetched]

    def _with_bytes(self, job: Job) -> Job:
        self._cache.look_up(job)
        if remote := self._remote_reads(job):
            job.fetched |= self._wait_for(remote, job.windowed)
        return job

    def _job(self, step: Step, image_size: tuple[int, int] | None = None) -> Job:
        """Make a step's job. For a stand-in, pass the `image_size` of the batch that it joins."""
        if self._is_cancelled or self._storage.scheduler.closed:
            raise Error("The loader is closed.")
        job = self._locator.job(self._sampler.records(step), step.seeds, step.valid, step.seed)
        job.is_last = step.after.step == 0 and not step.after.is_within_step
        job.packing = step.packing
        job.image_size = image_size or self._sampler.image_size(step)
        if members := self._storage.members_among(self._to_check(job), job.windowed):
            _place_members(job, members)
        return job

    def _to_check(self, job: Job) -> list[Location]:
        """Return the job's locations, unless none of them can be remote or lie in a zip."""
        are_plain = self._storage.is_local("/") and not self._storage.access.archives
        if are_plain and all(has_only_paths(parts) for _, parts in job.columns.values()):
            return []
        return job.locations()


class LocatingPlanner(Planner):
    """A planner that leaves the remote bytes for workers on other machines to fetch."""

    def _remote_reads(self, job: Job) -> list[Location]:
        return []


def _identity(window: list[Step]) -> object:
    """Return a value that is equal only for the same steps in the same process.

    The process matters, because a forked child does not inherit the reads in progress.
    """
    return os.getpid(), [(s.seed, s.after, s.samples.tobytes(), s.seeds.tobytes()) for s in window]


def _place_members(job: Job, members: Mapping[Location, ZipMember]) -> None:
    """Record where the job's files lie in their zips, so no later stage needs a zip's directory."""
    placed = {at: new_location((*at[:3], member, *at[4:])) for at, member in members.items()}
    job.windowed = {placed.get(at, at): reads for at, reads in job.windowed.items()}
    for name, column in job.columns.items():
        parts = dict(column.parts.items())
        for own in filter(None, parts.values()):
            for number, part in enumerate(own):
                if type(part.content) is Location and (at := placed.get(part.content)):
                    own[number] = part._replace(content=at)
        job.columns[name] = Column(column.values, parts)


def _moved(planned: PlannedStep, fetched: Fetched) -> PlannedStep:
    """Move a job into a new `PlannedStep`, since the old one lives as long as its window."""
    planned.job.fetched = planned.job.fetched | fetched if planned.job.fetched else fetched
    nbytes = planned.nbytes + size_of(fetched)
    moved = PlannedStep(planned.step, planned.job, planned.misses, None, nbytes)
    del planned.job, planned.reads, planned.misses
    return moved


def _bytes_in(job: Job) -> int:
    return sum([sum(map(len, contents_in(parts, bytes))) for _, parts in job.columns.values()])
