"""Starts a loader's helper processes, once they are worth it."""

import contextlib
import logging
from collections.abc import Iterator
from functools import partial

from mmload.batch.spec import BatchSpec
from mmload.errors import Error
from mmload.executors.counts import WorkerCounts
from mmload.executors.processes import Delegation, assemble
from mmload.loader.cache import LoaderCache
from mmload.loader.planner import Supply
from mmload.loader.solo import SOLO
from mmload.pipeline.meters import Meters
from mmload.pipeline.stages import Stage
from mmload.processes.messages import sendable
from mmload.processes.pool import ProcessPool
from mmload.processes.shared_memory import Pinner
from mmload.samplers.base import SamplerOptions
from mmload.storage.storage import Storage

_log = logging.getLogger("mmload")

_SENDING = 5e-5  # Seconds that a sample costs this process even with helpers.
_WORTH_HELPERS = 2.0  # Seconds of reading and decoding. Helpers take about as long to start.


class Hiring:
    """Only the consumer calls it.

    Attributes:
        staffing: It loses its helpers if they are optional, and turn out not to work.
        pinner: For the batches' memory, if they go to a GPU. It is set before the first loop.
    """

    def __init__(
        self,
        staffing: WorkerCounts,
        recipe: BatchSpec,
        storage: Storage,
        caching: LoaderCache,
        batching: SamplerOptions,
        meters: Meters,
    ) -> None:
        self.staffing = staffing
        self.pinner: Pinner | None = None
        self._recipe = recipe
        self._storage = storage
        self._meters = meters
        keeps_decoded = caching.memory is not None
        self._work = partial(assemble, recipe, staffing, keeps_decoded, batching.stall_warning)
        self._pickled = b""  # Anew for each run, so that helpers see changes made between loops.

    def try_to_hire(self) -> bool:
        """Tell whether helpers can take the next run. Optional ones start once that pays."""
        is_optional = self.staffing.is_optional
        try:
            if not self.staffing.helpers or (is_optional and not self._are_ready()):
                return False
            self._pickled = sendable(self._work)
        except Error as error:
            if not is_optional:
                raise
            _log.info("The loader stays on threads. %s", error)
            self.staffing = self.staffing._replace(helpers=0)
            return False
        return True

    @contextlib.contextmanager
    def stages(self, supply: Supply) -> Iterator[list[Stage]]:
        """Give what takes the place of an assembly's stages for one run, after `try_to_hire`."""
        crew = self._pool()
        try:
            with contextlib.closing(Delegation(crew, self._pickled, supply, self._meters)) as run:
                yield run.stages()
        except Exception:
            if crew.has_lost_one():  # Now that the user knows, the next loop gets new helpers.
                self._storage.scheduler.discard(ProcessPool)
            raise

    def _are_ready(self) -> bool:
        local = [self._meters.work(name) for name in ("read", "decode", SOLO)]
        could_save = sum(work.took - work.items * _SENDING for work in local)
        return could_save >= _WORTH_HELPERS and self._pool().is_ready()

    def _pool(self) -> ProcessPool:
        def start() -> ProcessPool:
            _log.info("The loader starts %d helpers.", self.staffing.helpers)
            # Loading the recipe before any work proves that it can be, and imports what it needs.
            preloaded = sendable((self._storage.access, self._recipe))
            return ProcessPool(self.staffing.helpers, scheduler, preloaded, self.pinner)

        scheduler = self._storage.scheduler
        return scheduler.resource(ProcessPool, start)
