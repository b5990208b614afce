"""The parent's pool of helper processes, which starts them, gives them jobs, and ends them."""

import asyncio
import contextlib
import itertools
import os
import pickle
import signal
import socket
import subprocess
import sys
from collections.abc import Callable
from typing import Any

from mmload.errors import Error
from mmload.pipeline.scheduler import Scheduler
from mmload.processes import messages
from mmload.processes.channel import Channel
from mmload.processes.link import Link
from mmload.processes.shared_memory import Pinner

_EXIT_SECONDS = 0.2


def can_start_helpers() -> bool:
    return sys.platform == "linux" and bool(sys.executable)


class ProcessPool:
    """A fixed number of helper processes, which last as long as the scheduler. Thread-safe."""

    def __init__(
        self, count: int, scheduler: Scheduler, preloaded: bytes, pinner: Pinner | None
    ) -> None:
        """`preloaded` is unpickled once, before the helpers fork, so that they share its memory."""
        if scheduler.closed:  # It has closed its resources, so nothing would close this one.
            raise Error("The loader is closed.")
        self._loops = itertools.count()
        self._process: subprocess.Popen[bytes] | None = None
        pairs = [socket.socketpair() for _ in range(count)]
        self._their_ends = [theirs for _, theirs in pairs]
        logged: dict[str, object] = {}
        self._helpers = [
            Link(Channel(ours), scheduler, n, pinner, logged) for n, (ours, _) in enumerate(pairs)
        ]
        self._helpers[0].post(pickle.dumps((sys.path, sys.argv, preloaded)))
        # The kernel kills a helper when the thread that started it ends. So start the helpers on
        # the event loop's thread, which lasts longest.
        scheduler.call_soon(self._spawn)

    def __len__(self) -> int:
        return len(self._helpers)

    def is_ready(self) -> bool:
        """Tell whether all helpers have started. Raises if one could not."""
        return all(helper.ready.done() and helper.ready.result() for helper in self._helpers)

    def has_lost_one(self) -> bool:
        """Tell whether a helper has ended after it started successfully."""
        return any(helper.pid and helper.has_failed() for helper in self._helpers)

    def wait_until_ready(self) -> None:
        for helper in self._helpers:
            helper.ready.result()

    def session(self, work: bytes, answer: Callable[[Any], Any] | None = None) -> "Session":
        """Begin a loop on every helper.

        `work` is a pickled `fn(jobs, parent)`. `answer` is called here, in the parent, whenever
        that function calls `parent.ask`.
        """
        return Session(self._helpers, next(self._loops), work, answer)

    async def close(self) -> None:
        self._close_their_ends()
        for helper in self._helpers:
            helper.hang_up()
        if process := self._process:
            with contextlib.suppress(subprocess.TimeoutExpired):
                process.wait(_EXIT_SECONDS if self._helpers[0].pid else 0)
            if process.returncode is None:
                os.killpg(process.pid, signal.SIGKILL)
                process.wait()

    def _spawn(self) -> None:
        files = [end.fileno() for end in self._their_ends]
        try:
            self._process = subprocess.Popen(
                [sys.executable, "-P", "-m", "mmload.processes", *map(str, [os.getpid(), *files])],
                stdin=subprocess.DEVNULL,
                pass_fds=files,
                env=os.environ | _helper_environment(),
                process_group=0,  # Ctrl-C is for the parent, which then ends the helpers.
            )
        finally:
            self._close_their_ends()

    def _close_their_ends(self) -> None:
        for end in self._their_ends:
            end.close()


def _helper_environment() -> dict[str, str]:
    own_root = os.path.dirname(os.path.dirname(os.path.dirname(__file__)))
    is_installed = os.path.basename(own_root).endswith("-packages")
    paths = [os.environ.get("PYTHONPATH"), None if is_installed else own_root]
    one_thread = dict.fromkeys(("OMP_NUM_THREADS", "MKL_NUM_THREADS", "OPENBLAS_NUM_THREADS"), "1")
    # Each loop has new threads. With a heap for each, glibc would keep ever more free memory.
    heaps = {"MALLOC_ARENA_MAX": os.environ.get("MALLOC_ARENA_MAX", "2")}
    return one_thread | heaps | {"PYTHONPATH": os.pathsep.join(filter(None, paths))}


class Session:
    """One loop's use of the pool. Each helper returns results in the order of its jobs."""

    def __init__(
        self, helpers: list[Link], loop: int, work: bytes, answer: Callable[[Any], Any] | None
    ) -> None:
        self._helpers = helpers
        self._loop = loop
        self._pending = [helper.begin(loop, work, answer) for helper in helpers]

    async def call(self, job: Any, helper: int | None = None) -> Any:
        """Return a job's result, from the given helper or from the one with the least to do."""
        if helper is None:
            helper = min(range(len(self._pending)), key=lambda n: len(self._pending[n].results))
        result = await asyncio.wrap_future(self._helpers[helper].submit(self._loop, job))
        if isinstance(result, messages.PickledError):
            raise result.opened()
        return result

    def end(self) -> None:
        for helper in self._helpers:
            helper.end(self._loop)
