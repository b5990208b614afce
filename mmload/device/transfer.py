"""The copying of batches to a device, ahead of their use."""

import contextlib
import queue
from collections.abc import Callable, Iterator
from typing import Any

import torch

from mmload.device.buffers import Buffers, Memory
from mmload.device.nested import map_leaves
from mmload.errors import Error

Device = str | int | torch.device

_WORTH_PINNING = 2**20


class Transfer:
    """A copier of batches to any device, by plain `Tensor.to`.

    A background thread calls `send`, and the consumer calls `receive`.
    """

    def __init__(self, device: torch.device) -> None:
        self.device = device

    def buffers(self) -> Buffers:
        """Return the memory to assemble batches in."""
        return Buffers()

    def pin(self, address: int, size: int) -> Callable[[], None]:
        """Make other memory as quick to copy from as `buffers`. Return how to undo that."""
        return lambda: None

    def working(self) -> contextlib.AbstractContextManager[None]:
        """Run the block's work on the device out of the training loop's way, and wait for it."""
        return contextlib.nullcontext()

    def send(self, batch: Any, finish: Callable[[Any], Any] = lambda batch: batch) -> Any:
        """Return a batch that is wholly on the device, after `finish` has worked on it there."""
        with self.working():
            return finish(map_leaves(self._copy, batch))

    def receive(self, batch: Any) -> Any:
        return batch

    def _copy(self, value: Any) -> Any:
        return value.to(self.device) if isinstance(value, torch.Tensor) else value


class CudaTransfer(Transfer):
    """A copier of batches to a CUDA GPU, from pinned memory, with a side stream for each thread.

    The sending thread waits for its own copy. So the host's memory is free when `send` returns, and
    the batch is ready on every stream.
    """

    def __init__(self, device: torch.device) -> None:
        super().__init__(device)
        self._idle_streams: queue.LifoQueue[torch.cuda.Stream] = queue.LifoQueue()

    def buffers(self) -> Buffers:
        return _PinnedBuffers(self.device)

    def pin(self, address: int, size: int) -> Callable[[], None]:
        runtime = torch.cuda.cudart()
        torch.cuda.set_device(self.device)
        if runtime.cudaHostRegister(address, size, 0) != runtime.cudaError.success:
            return lambda: None  # Some sandboxes forbid it. `_copy` then pins a copy.

        def unpin() -> None:
            if torch.cuda.is_initialized():  # Not in a forked child.
                with torch.cuda.device(self.device):
                    runtime.cudaHostUnregister(address)

        return unpin

    @contextlib.contextmanager
    def working(self) -> Iterator[None]:
        torch.cuda.set_device(self.device)  # A new thread would make a context on GPU 0.
        try:
            stream = self._idle_streams.get_nowait()
        except queue.Empty:
            stream = torch.cuda.Stream(self.device, priority=-1)
        try:
            with torch.cuda.stream(stream):
                yield
        finally:
            done = torch.cuda.Event(blocking=True)  # It sleeps, where a stream's own wait spins.
            done.record(stream)
            done.synchronize()
            self._idle_streams.put(stream)

    def receive(self, batch: Any) -> Any:
        """Keep a dropped batch's memory from reuse until the kernels queued on it have run."""
        stream = torch.cuda.current_stream(self.device)

        def record_use(value: Any) -> Any:
            if isinstance(value, torch.Tensor) and value.is_cuda:
                value.record_stream(stream)
            return value

        map_leaves(record_use, batch)
        return batch

    def _copy(self, value: Any) -> Any:
        if not isinstance(value, torch.Tensor):
            return value
        if value.is_cpu and value.nbytes >= _WORTH_PINNING:
            value = value.pin_memory()  # It returns a tensor that is pinned already as it is.
        return value.to(self.device, non_blocking=True)


class _PinnedBuffers(Buffers):
    """A pool of arrays in pinned memory, which is quick to copy to a GPU."""

    def __init__(self, device: torch.device) -> None:
        super().__init__()
        self._device = device

    def _allocate(self, size: int) -> Memory:
        with torch.cuda.device(self._device):
            return torch.empty(size, dtype=torch.uint8, pin_memory=True).numpy()


def checked_device(device: Device | None) -> torch.device | None:
    """Return the device, or `None` for the CPU. This makes no CUDA context."""
    try:
        found = torch.device("cpu" if device is None else device)
    except (RuntimeError, TypeError) as error:
        raise ValueError(
            f"device={device!r} is not a device such as 'cuda' or 'cuda:1'."
        ) from error
    if found.type == "cuda" and (found.index or 0) >= (count := torch.cuda.device_count()):
        raise Error(
            f"device={str(found)!r} needs a CUDA GPU, and torch finds {count}. Check the driver "
            "and CUDA_VISIBLE_DEVICES, or leave device= out to get batches on the CPU."
        )
    return None if found.type == "cpu" else found


def transfer_to(device: torch.device) -> Transfer:
    """Call this on the consumer's thread: a bare `"cuda"` is that thread's current device."""
    if device.type != "cuda":
        return Transfer(device)
    index = torch.cuda.current_device() if device.index is None else device.index
    return CudaTransfer(torch.device("cuda", index))
