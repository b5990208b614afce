"""`prefetch`: any iterable's batches, on the GPU ahead of use."""

import contextlib
import itertools
from collections.abc import Generator, Iterable, Iterator
from typing import Any

from mmload import options
from mmload.device.transfer import Device, Transfer, checked_device, transfer_to
from mmload.pipeline.meters import Meters
from mmload.pipeline.queue import END
from mmload.pipeline.run import Run
from mmload.pipeline.scheduler import Scheduler
from mmload.pipeline.stages import Source


def prefetch(batches: Iterable[Any], device: Device, *, ahead: int = 2) -> "_Prefetched":
    """Return an iterable of the same batches, with their tensors on a device.

    Tensors may be nested in mappings, lists, tuples and data classes, and a value that has a method
    `to` is moved by that. Each loop reads `batches` on a thread, and copies up to `ahead` of them
    while the one before is in use. The result has a `len` if `batches` does, and also serves as an
    iterator.
    """
    return _Prefetched(batches, device, options.integer("ahead", ahead))


class _Prefetched:
    """The iterable that `prefetch` returns, which also serves as an iterator."""

    def __init__(self, batches: Iterable[Any], device: Device, ahead: int) -> None:
        self._batches = batches
        self._device = checked_device(device)
        self._ahead = ahead
        self._transfer: Transfer | None = None
        self._own_loop: Generator[Any, None, None] | None = None

    def __len__(self) -> int:
        return len(self._batches)  # type: ignore[arg-type]

    def __next__(self) -> Any:
        self._own_loop = self._own_loop or iter(self)
        return next(self._own_loop)

    def __iter__(self) -> Generator[Any, None, None]:
        loop, self._own_loop = self._own_loop, None
        if self._device and not self._transfer:
            self._transfer = transfer_to(self._device)
        return loop or _loop(self._batches, self._transfer, self._ahead)

    def close(self) -> None:
        """End a loop that `next` began."""
        self._own_loop = None


def _loop(
    batches: Iterable[Any], transfer: Transfer | None, ahead: int
) -> Generator[Any, None, None]:
    if transfer is None:
        yield from batches
        return
    transfer.follow_caller()
    # Each is copied before the next is asked for, since a source may reuse its memory.
    stages = [Source(name="copy", items=_sent(batches, transfer), buffer=ahead - 1)]
    with (
        contextlib.closing(Scheduler()) as scheduler,
        contextlib.closing(iter(Run(stages, scheduler, Meters(), stall_warning=None))) as sent,
    ):
        yield from map(transfer.receive, sent)


def _sent(batches: Iterable[Any], transfer: Transfer) -> Iterator[Any]:
    iterator = itertools.chain.from_iterable([batches])
    while True:
        # The source may itself work on the device, and read what the loop has written there.
        with transfer.working(after_loop=True):
            if (batch := next(iterator, END)) is END:
                return
        yield transfer.send(batch)
