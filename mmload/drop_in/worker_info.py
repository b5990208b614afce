"""A patch that makes torch's `get_worker_info` work on threads.

It returns a global, which suits only processes. Data sets import the function by name, so replacing
it would come too late for them: its body is replaced. Outside our workers it answers as before.
"""

import contextlib
import contextvars
import functools
from collections.abc import Iterator
from typing import Any

import torch.utils.data
from torch.utils.data._utils import worker

_current: contextvars.ContextVar[Any] = contextvars.ContextVar("worker_info", default=None)


@contextlib.contextmanager
def as_worker(*, id: int, num_workers: int, seed: int, dataset: Any) -> Iterator[None]:
    _install()
    token = _current.set(
        worker.WorkerInfo(id=id, num_workers=num_workers, seed=seed, dataset=dataset)
    )
    try:
        yield
    finally:
        _current.reset(token)


@functools.cache
def _install() -> None:
    def get_worker_info() -> Any:  # It runs with the globals of torch's module.
        return globals()["_worker_info"] or globals()["_mmload_worker_info"].get()

    vars(worker)["_mmload_worker_info"] = _current
    torch.utils.data.get_worker_info.__code__ = get_worker_info.__code__
