"""One worker of a `DataLoader`. It is the same on a thread and in a helper."""

import contextlib
import copy
import enum
import itertools
import random
import threading
from collections.abc import Callable, Generator, Iterable, Iterator
from typing import Any, NamedTuple

import numpy as np
import torch

from mmload.drop_in.copies import own_copy
from mmload.drop_in.worker_info import as_worker
from mmload.fields.user_code import SeededTorch
from mmload.order.seeds import derive
from mmload.pipeline.meters import set_current_keys
from mmload.pipeline.stalls import watching
from mmload.processes.server import Parent

STALL_SECONDS = 10.0


class NoBatch(enum.Enum):
    """A worker's result that is not a batch: it has started, or its data has run out."""

    STARTED = enum.auto()
    EXHAUSTED = enum.auto()


class Work(NamedTuple):
    """The data set and options that workers are made from.

    A `batch_size` of `None` gives samples one by one.
    """

    dataset: Any
    collate: Callable[[Any], Any]
    init: Callable[[int], None] | None
    batch_size: int | None
    is_batched: bool
    drop_last: bool
    is_persistent: bool


class Start(NamedTuple):
    """The first job of each worker in a loop, which gives it its number and seed."""

    worker: int
    workers: int
    seed: int


class Fetch(NamedTuple):
    """A job that asks a worker for one batch. An iterable data set needs no `indices`."""

    worker: int
    number: int
    indices: Any = None


class Worker:
    """A worker that does one loop's jobs in order, on one thread.

    Workers that share a data set share a `lock`: an abandoned loop may still be in its last job.
    """

    def __init__(self, work: Work, dataset: Any, lock: "threading.Lock | None" = None) -> None:
        self._work = work
        self._dataset = dataset
        self._lock = lock or threading.Lock()
        self._initialised = threading.Event()

    def successor(self) -> "Worker":
        """Return a worker for another loop, on the same data set, which stays initialised."""
        return copy.copy(self)

    def __call__(self, job: Start | Fetch) -> Any:
        with self._lock:
            return self._do(job)

    def _do(self, job: Start | Fetch) -> Any:
        if isinstance(job, Start):
            return self._begin(job)
        with SeededTorch(derive(self._start.seed, job.number)):
            with self._identified():
                samples = self._samples(job.indices)
            self._set_batch_keys(job.indices)
            # Collate outside `as_worker`, or torch would put each batch in /dev/shm.
            return samples if samples is NoBatch.EXHAUSTED else self._work.collate(samples)

    def _begin(self, start: Start) -> NoBatch:
        self._start = start
        self._items: Iterator[Any] = itertools.chain.from_iterable([self._dataset])
        if self._work.init and start.workers and not self._initialised.is_set():
            with self._identified():
                self._work.init(start.worker)
        self._initialised.set()
        return NoBatch.STARTED

    def _identified(self) -> contextlib.AbstractContextManager[None]:
        worker, workers, seed = self._start
        if not workers:
            return contextlib.nullcontext()
        return as_worker(id=worker, num_workers=workers, seed=seed + worker, dataset=self._dataset)

    def _set_batch_keys(self, indices: Any) -> None:
        set_current_keys(*indices if isinstance(indices, list) else ())

    def _samples(self, indices: Any) -> Any:
        work, dataset = self._work, self._dataset
        if isinstance(dataset, torch.utils.data.IterableDataset):
            samples = list(itertools.islice(self._items, work.batch_size or 1))
            if len(samples) < (work.batch_size or 1 if work.drop_last else 1):
                return NoBatch.EXHAUSTED
            return samples if work.is_batched else samples[0]
        if not work.is_batched:
            return _sample(dataset, indices)
        if getattr(dataset, "__getitems__", None):
            self._set_batch_keys(indices)
            return dataset.__getitems__(indices)
        return [_sample(dataset, index) for index in indices]


def _sample(dataset: Any, index: Any) -> Any:
    set_current_keys(index)
    try:
        return dataset[index]
    except Exception as error:
        error.add_note(f"While loading sample {index!r:.80}.")
        raise


def in_a_helper(jobs: Iterable[Start | Fetch], parent: Parent) -> Generator[Any, None, None]:
    """Run one worker's jobs in a helper process, and yield their results."""
    work: Work = parent.preloaded
    if not (work.is_persistent and "worker" in parent.kept):
        lock = parent.kept.setdefault("turn", threading.Lock())
        parent.kept["worker"] = Worker(work, own_copy(work.dataset, alone=True), lock)
    worker = parent.kept["worker"].successor()
    with watching("worker", STALL_SECONDS) as call:
        for job in jobs:
            if isinstance(job, Start):  # This process's global generators are the worker's alone.
                random.seed(job.seed + job.worker)
                torch.manual_seed(job.seed + job.worker)
                np.random.seed(derive(job.seed, job.worker) % 2**32)
            yield call(worker, job)
