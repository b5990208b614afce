"""How a result leaves one of torch's worker processes.

torch pickles on a thread of its own, and waits for ever for a batch that cannot be pickled. It also
gives every tensor a file in shared memory, which is slow for a small one, and stays open as long as
the tensor lives.
"""

import os
import pickle
import resource
from collections.abc import Callable
from multiprocessing.reduction import ForkingPickler
from typing import Any

import torch
from torch.multiprocessing.reductions import reduce_storage

from mmload.drop_in.raised import Raised

_LARGEST_COPIED = 2**17


class Pickled:
    """A value that is pickled at once, where errors can be caught, and arrives as itself."""

    def __init__(self, value: Any) -> None:
        self._bytes = _dumps(value)

    def __reduce__(self) -> tuple[Any, ...]:
        return pickle.loads, (self._bytes,)


class _Pickler(ForkingPickler):
    def reducer_override(self, value: Any) -> Any:
        if type(value) is torch.UntypedStorage and value.device.type == "cpu":
            if value.nbytes() > _LARGEST_COPIED:
                return _shared_storage, reduce_storage(value)
            return _own_storage, (torch.empty(0, dtype=torch.uint8).set_(value).numpy(),)
        if isinstance(value, Raised):
            return value.__reduce__(_dumps)
        is_error_class = isinstance(value, type) and issubclass(value, Exception)
        if is_error_class and "<locals>" in value.__qualname__:
            return _error_class, (id(value), value.__qualname__, value.__base__)
        return NotImplemented


def _dumps(value: Any) -> bytes:
    return bytes(_Pickler.dumps(value))


def _own_storage(array: Any) -> torch.UntypedStorage:
    return torch.from_numpy(array).clone().untyped_storage()


def _shared_storage(rebuild: Callable[..., Any], arguments: tuple[Any, ...]) -> Any:
    """Open a storage's file, and let go of it again if the loop keeps too many batches."""
    storage = rebuild(*arguments)
    os.close(lowest_free := os.open(os.devnull, os.O_RDONLY))
    most, _ = resource.getrlimit(resource.RLIMIT_NOFILE)
    return storage.clone() if lowest_free > most // 2 > 0 else storage


def _error_class(address: int, name: str, base: type) -> type:
    """Find a class that no import can: in a forked worker it has the address that it has here."""
    kinds: list[type] = base.__subclasses__()
    return next((kind for kind in kinds if (id(kind), kind.__qualname__) == (address, name)), base)
