"""Keeps torch from starting a team of threads inside each of our workers.

That would oversubscribe the cores, and make sums depend on the size of the team.
"""

import contextlib
import itertools
import os
import threading
from collections.abc import Generator, Iterator
from typing import TypeVar

import torch

T = TypeVar("T")

_changing = threading.Lock()
os.register_at_fork(  # A child must not inherit it locked, nor torch in mid-change.
    before=_changing.acquire, after_in_parent=_changing.release, after_in_child=_changing.release
)


def use_one_torch_thread() -> None:
    """Limit the calling thread, and only it.

    `set_num_threads` also changes the default for threads that have not yet used torch, so a
    throwaway thread puts that back.
    """
    with _changing:
        default = torch.get_num_threads()  # Asking first stops torch from undoing the limit later.
        torch.set_num_threads(1)
        restorer = threading.Thread(target=torch.set_num_threads, args=[default], daemon=True)
        with contextlib.suppress(RuntimeError):  # The interpreter is exiting.
            restorer.start()
            restorer.join()


def with_one_torch_thread(items: Iterator[T]) -> Generator[T, None, None]:
    """Yield the items. While each is made, the caller's thread is limited, and has no autocast."""
    while True:
        before = torch.get_num_threads()
        torch.set_num_threads(1)
        try:
            with torch._C._DisableAutocast():  # Workers have none, and must give the same values.
                made = list(itertools.islice(items, 1))
        finally:
            torch.set_num_threads(before)
        if not made:
            return
        yield made.pop()
