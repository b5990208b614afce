"""Makes torch's `get_worker_info`, which returns a global, answer for a worker on a thread."""

import contextlib
import types
from collections.abc import Iterator

from torch.utils.data._utils.worker import WorkerInfo, get_worker_info

from mmload.fields.thread_overrides import ThreadOverrides

_OVERRIDES = ThreadOverrides({get_worker_info: "get"})


@contextlib.contextmanager
def as_worker(info: WorkerInfo | None) -> Iterator[None]:
    _OVERRIDES.enter(types.SimpleNamespace(get=lambda: info))
    try:
        yield
    finally:
        _OVERRIDES.leave()
