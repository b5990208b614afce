"""The bounded queue between two stages."""

import asyncio
import contextlib
import threading
from collections import deque
from collections.abc import Callable
from typing import Any, Self

_MAX_BYTES = 256 * 2**20

NOTHING: Any = object()  # Fills a slot whose work gave no item.
END: Any = object()  # Taken once the queue is closed and drained.
WAIT: Any = object()  # Taken while the next item is not ready.

Waker = Callable[[], None]


class Failure(Exception):
    """Carries any exception down the queues, in the place of the item that caused it.

    Wrapped, a user's `StopIteration` or `CancelledError` cannot pass for the end of the data.
    """

    def __init__(self, error: BaseException) -> None:
        self.error = error

    def opened(self) -> BaseException:
        """Remove and return the exception, so that the caller can raise it.

        The exception's traceback will refer to the consumer. If the pipeline still referred to the
        exception, that cycle would keep a dropped loader running until a full garbage collection.
        """
        error, self.args, self.__traceback__ = self.error, (), None
        del self.error
        return error


class Slot:
    """A place in a queue, reserved before its item is made."""

    __slots__ = ("item",)

    def __init__(self) -> None:
        self.item: Any = WAIT


class Queue:
    """A bounded queue of slots, which are reserved before work starts and filled when it ends.

    Reserving first makes one bound cover both finished and unfinished work. An ordered queue gives
    items in the order of reserving, and an unordered queue in the order of filling.

    Coroutines reserve, any thread may fill, and one coroutine or thread takes.

    Attributes:
        misses: How often the taker has found nothing ready.
        item_bytes: An estimate of the size of recent items, which favours the largest. Until it is
            known, the queue holds at most `floor` items.
    """

    def __init__(
        self,
        capacity: int,
        *,
        floor: int = 1,
        ordered: bool = True,
        on_wait: Callable[[int], None] = lambda _: None,
    ) -> None:
        """Hold up to `capacity` items; fewer, down to `floor`, when they are large.

        `on_wait` gets 1 when a wait for room begins, and -1 when it ends.
        """
        self.misses = 0
        self._on_wait = on_wait
        self._capacity = capacity
        self._floor = floor
        self._ordered = ordered
        self._lock = threading.RLock()
        self._line: deque[Slot] = deque()
        self._reserved = 0
        self.item_bytes: float | None = None
        self._ending: Any = WAIT
        self._is_abandoned = False
        self._awaiting_room: list[Waker] = []
        self._awaiting_item: list[Waker] = []

    async def room(self) -> None:
        """Wait until a slot is free."""
        while True:
            with self._lock:
                if self.has_room():
                    return
                room = Signal()
                self._awaiting_room.append(room.set)
            self._on_wait(1)
            try:
                await room.future
            finally:
                self._on_wait(-1)

    def resize(self, capacity: int, floor: int | None = None) -> None:
        with self._lock:
            self._capacity, self._floor = capacity, floor or self._floor
            _wake(self._awaiting_room)

    async def reserve(self) -> Slot:
        await self.room()
        slot = Slot()
        with self._lock:
            self._reserved += 1
            if self._ordered:
                self._line.append(slot)
        return slot

    def fill(self, slot: Slot, item: Any) -> None:
        size = bytes_in(item)
        with self._lock:
            if self._is_abandoned:
                return
            slot.item = item
            if self.item_bytes is None:
                _wake(self._awaiting_room)
            self.item_bytes = max(size, 0.9 * (self.item_bytes or 0))
            if not self._ordered:
                self._line.append(slot)
            if self._line[0] is slot:
                _wake(self._awaiting_item)

    async def put(self, item: Any) -> None:
        self.fill(await self.reserve(), item)

    def close(self, failure: Failure | None = None) -> None:
        """End the queue after the slots reserved so far, normally or with a failure."""
        with self._lock:
            self._ending = failure or END
            _wake(self._awaiting_item)

    def abandon(self) -> None:
        """Drop all items, later ones too. A failure's traceback leads back to its slot."""
        with self._lock:
            self._is_abandoned, self._ending = True, WAIT
            while self._line:
                self._line.pop().item = WAIT

    def take(self, wake: Waker | None = None) -> Any:
        """Return the next item, `END`, or `WAIT` and call `wake` when it is worth trying again.

        Raises:
            Failure: It is the next in line.
        """
        with self._lock:
            item = NOTHING
            while item is NOTHING and self._line and self._line[0].item is not WAIT:
                item = self._line.popleft().item
                self._reserved -= 1
                _wake(self._awaiting_room)
            if item is NOTHING:
                item = self._ending if self._has_ended() else WAIT
            if item is WAIT:
                self.misses += 1
                if wake:
                    self._awaiting_item[:] = [wake]
        if isinstance(item, Failure):
            raise item
        return item

    async def ready(self) -> None:
        """Wait until it is worth trying `take` again."""
        with self._lock:
            if self._line[0].item is not WAIT if self._line else self._has_ended():
                return
            signal = Signal()
            self._awaiting_item[:] = [signal.set]
        await signal.future

    async def get(self) -> Any:
        """Wait for the next item or `END`. Cancelling the wait loses nothing."""
        while (item := self.take()) is WAIT:
            await self.ready()
        return item

    def __aiter__(self) -> Self:
        return self

    async def __anext__(self) -> Any:
        if (item := await self.get()) is END:
            raise StopAsyncIteration
        return item

    def _has_ended(self) -> bool:
        return not self._reserved and self._ending is not WAIT

    def has_room(self) -> bool:
        if self._reserved >= self._capacity:
            return False
        if self._reserved < self._floor:
            return True
        return self.item_bytes is not None and (self._reserved + 1) * self.item_bytes <= _MAX_BYTES


class Signal:
    """A future on the running loop that any thread may resolve."""

    def __init__(self) -> None:
        self._thread = threading.get_ident()
        self.future: asyncio.Future[None] = asyncio.get_running_loop().create_future()

    def set(self) -> None:
        if threading.get_ident() != self._thread:
            with contextlib.suppress(RuntimeError):  # The loop has closed, so nobody waits.
                self.future.get_loop().call_soon_threadsafe(self.set)
        elif not self.future.done():
            self.future.set_result(None)


def _wake(wakers: list[Waker]) -> None:
    while wakers:
        wakers.pop()()


def bytes_in(item: Any, depth: int = 3) -> int:
    """Estimate an item's size from the buffers in it. Long lists are judged by their first item."""
    if isinstance(item, (bytes, bytearray, str)):
        return len(item)
    if isinstance(item, dict):
        item = list(item.values())
    if isinstance(item, (list, tuple)) and depth:
        if len(item) > 16:
            return len(item) * bytes_in(item[0], depth - 1)
        return sum(bytes_in(inner, depth - 1) for inner in item)
    try:
        return int(getattr(item, "nbytes", 0))
    except Exception:  # Sparse tensors, for one, have the attribute and refuse to answer.
        return 0
