"""`DataLoader`: torch's interface, on mmload's scheduler."""

import contextlib
import itertools
import logging
import weakref
from collections.abc import Callable, Generator, Iterable, Iterator
from typing import Any, Literal, Self

import torch.utils.data

from mmload import options
from mmload.device.nested import map_leaves
from mmload.device.torch_threads import use_one_torch_thread
from mmload.device.transfer import Device, Transfer, checked_device, transfer_to
from mmload.drop_in import worker_groups
from mmload.drop_in.worker import STALL_SECONDS, Fetch, NoBatch, Start, Work, Worker
from mmload.errors import Error
from mmload.pipeline.machine import usable_cores
from mmload.pipeline.meters import Meters
from mmload.pipeline.queue import END
from mmload.pipeline.run import Run
from mmload.pipeline.scheduler import Scheduler
from mmload.pipeline.stages import Map, Source
from mmload.processes.messages import sendable
from mmload.processes.pool import can_start_helpers

_log = logging.getLogger("mmload")

_MOST_THREADS = 3  # Python code on more threads than this spends its time waiting for the GIL.
_FEWEST_SAMPLES = 1000  # With fewer, helpers do not repay the seconds that they take to start.
_LARGEST_SENT = 2**29  # A larger data set is data in memory, which threads share for nothing.


class DataLoader(torch.utils.data.DataLoader[Any]):
    """A replacement for torch's `DataLoader` that runs a data set on threads or helper processes.

    It takes the same arguments.

    Args:
        num_workers: `"auto"` is one for each core, or one for an `IterableDataset`. `0` works in
            the caller.
        processes: `"auto"` puts the workers in helper processes where there are more than three,
            and the data set is large and can be pickled. `0` keeps them on threads, and any other
            number starts that many workers in helpers.
        device: Copy each batch there ahead of its use.
        multiprocessing_context, pin_memory_device: Accepted, and of no effect.
    """

    def __init__(
        self,
        dataset: Any,
        batch_size: int | None = 1,
        shuffle: bool | None = None,
        sampler: Iterable[Any] | None = None,
        batch_sampler: Iterable[list[Any]] | None = None,
        num_workers: int | Literal["auto"] = "auto",
        collate_fn: Callable[[Any], Any] | None = None,
        pin_memory: bool = False,
        drop_last: bool = False,
        timeout: float = 0,
        worker_init_fn: Callable[[int], None] | None = None,
        multiprocessing_context: Any = None,
        generator: torch.Generator | None = None,
        *,
        prefetch_factor: int | None = None,
        persistent_workers: bool = False,
        pin_memory_device: str = "",
        in_order: bool = True,
        processes: int | Literal["auto"] = "auto",
        device: Device | None = None,
    ) -> None:
        super().__init__(
            dataset,
            batch_size,
            shuffle,
            sampler,
            batch_sampler,
            collate_fn=collate_fn,
            pin_memory=pin_memory,
            drop_last=drop_last,
            timeout=timeout,
            worker_init_fn=worker_init_fn,
            generator=generator,
            in_order=in_order,
        )
        self._is_iterable = isinstance(dataset, torch.utils.data.IterableDataset)
        auto = 1 if self._is_iterable else usable_cores()
        self.num_workers = options.integer_or_auto("num_workers", num_workers, auto=auto, least=0)
        self.prefetch_factor = options.integer("prefetch_factor", prefetch_factor or 2)
        vars(self)["persistent_workers"] = persistent_workers  # torch forbids setting it plainly.
        options.integer_or_auto("processes", processes, auto=0, least=0)
        self._processes = processes
        self._device = checked_device(device)
        self._transfer: Transfer | None = None
        self._threads = worker_groups.Threads()
        self._helpers = worker_groups.Helpers()
        self._schedulers: weakref.WeakSet[Scheduler] = weakref.WeakSet()
        weakref.finalize(self, self._helpers.close).atexit = False

    def __iter__(self) -> Iterator[Any]:  # type: ignore[override]
        # The seed is drawn before the sampler's, as torch does, so that both give the same order.
        seed = int(torch.empty((), dtype=torch.int64).random_(generator=self.generator))
        if self._device and not self._transfer:
            self._transfer = transfer_to(self._device)
        sampler = self.sampler if self.batch_sampler is None else self.batch_sampler
        indices: Iterator[Any] = itertools.repeat(None) if self._is_iterable else iter(sampler)
        if not self.num_workers and self._processes in ("auto", 0):
            return self._in_the_caller(indices, seed)
        # A sampler's first step may use the global generator, which is this thread's to use.
        indices = itertools.chain(list(itertools.islice(indices, 1)), indices)
        return self._on_workers(indices, seed)

    def close(self) -> None:
        """End the threads and helpers. A later loop starts them again."""
        for scheduler in list(self._schedulers):
            scheduler.close()
        self._helpers.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _in_the_caller(self, indices: Iterator[Any], seed: int) -> Generator[Any, None, None]:
        worker = Worker(self._work(), self.dataset)
        worker(Start(0, 0, seed))
        for number, each in enumerate(indices):
            if (batch := worker(Fetch(0, number, each))) is NoBatch.EXHAUSTED:
                return
            yield self._received(self._sent(batch))

    def _on_workers(self, indices: Iterator[Any], seed: int) -> Generator[Any, None, None]:
        torch.get_num_threads()  # Settles this thread's count before the workers change theirs.
        scheduler, meters = Scheduler(prepare_thread=use_one_torch_thread), Meters()
        self._schedulers.add(scheduler)
        with contextlib.ExitStack() as ending:
            ending.callback(scheduler.close)
            group = self._worker_group(scheduler, meters)
            ending.callback(group.end)

            async def call(job: Start | Fetch) -> tuple[int, Any]:
                return job.worker, await group.call(job)

            jobs = itertools.chain(
                (Start(worker, group.size, seed) for worker in range(group.size)),
                (Fetch(number % group.size, number, each) for number, each in enumerate(indices)),
            )
            ahead = group.size * (self.prefetch_factor or 2)
            stages = [
                Source(name="sampler", items=jobs, buffer=1),
                Map(
                    name="wait",
                    function=call,
                    concurrency=ahead,
                    buffer=0,
                    ordered=self.in_order,
                    is_measured=False,
                ),
                Map(name="copy", function=lambda done: (done[0], self._sent(done[1])), buffer=1),
            ]
            run = Run(stages, scheduler, meters, STALL_SECONDS)
            ending.callback(run.cancel)
            exhausted: set[int] = set()
            while (
                len(exhausted) < group.size and (done := run.get(self.timeout or None)) is not END
            ):
                if done[1] is NoBatch.EXHAUSTED:
                    exhausted.add(done[0])
                elif done[1] is not NoBatch.STARTED:
                    yield self._received(done[1])

    def _worker_group(self, scheduler: Scheduler, meters: Meters) -> worker_groups.WorkerGroup:
        pinner = self._transfer.pin if self._transfer else None
        if isinstance(self._processes, int) and self._processes:
            return self._helpers.group(sendable(self._work()), self._processes, pinner)
        if self._processes == "auto" and self._gains_from_helpers():
            try:
                work = sendable(self._work(), most=_LARGEST_SENT)
                return self._helpers.group(work, self.num_workers, pinner)
            except Error as error:
                _log.info("The workers stay on threads. %s", error)
                self._helpers.close()
                self._processes = 0
        workers = self._threads.workers(self._work(), self.num_workers)
        return worker_groups.on_threads(workers, scheduler, meters.stage("worker"))

    def _gains_from_helpers(self) -> bool:
        is_small = False
        with contextlib.suppress(TypeError, NotImplementedError):  # It may have no length.
            is_small = not self._is_iterable and len(self.dataset) < _FEWEST_SAMPLES  # type: ignore[arg-type]
        has_cores = min(self.num_workers, usable_cores()) > _MOST_THREADS
        return has_cores and not is_small and can_start_helpers()

    def _work(self) -> Work:
        return Work(
            dataset=self.dataset,
            collate=self.collate_fn,
            init=self.worker_init_fn,
            batch_size=self.batch_size,
            is_batched=self.batch_sampler is not None,
            drop_last=self.drop_last,
            is_persistent=self.persistent_workers,
        )

    def _sent(self, batch: Any) -> Any:
        if self._transfer:
            return self._transfer.send(batch)
        return _pinned(batch) if self.pin_memory and torch.cuda.is_available() else batch

    def _received(self, batch: Any) -> Any:
        return self._transfer.receive(batch) if self._transfer else batch


def _pinned(batch: Any) -> Any:
    if hasattr(batch, "pin_memory"):
        return batch.pin_memory()
    return map_leaves(
        lambda leaf: leaf.pin_memory() if hasattr(leaf, "pin_memory") else leaf, batch
    )
