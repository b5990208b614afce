"""`Scheduler`: one event loop and its worker threads, started at first use and closed together."""

import asyncio
import atexit
import concurrent.futures
import contextlib
import ctypes
import os
import threading
import time
import weakref
from collections.abc import Callable, Coroutine, Hashable, Iterable, Iterator
from typing import Any, Protocol, TypeVar

from mmload.errors import Error
from mmload.pipeline.current_gpu import use_gpu
from mmload.pipeline.futures import ThreadFuture, start_task
from mmload.pipeline.workers import LONGEST_SLEEP, Job, Workers

T = TypeVar("T")

# How long closing, and then exit, wait for threads before they leave stuck ones behind. Together
# they must fit into two seconds, of which unloading torch takes most of one.
_JOIN_SECONDS = 0.4
_EXIT_SECONDS = 0.5
_CANCEL_SECONDS = 0.4  # How long tasks get to wind down, before the resources are closed.
_RELEASE_SECONDS = 5.0  # To close resources. Nobody waits, and giving up leaves sockets open.
_BLOCKING_THREADS = 32


class Resource(Protocol):
    """Something that a scheduler keeps and closes on its loop, such as a connection."""

    async def close(self) -> None: ...


R = TypeVar("R", bound=Resource)


class Scheduler:
    """The owner of an event loop, pools of worker threads, and resources such as connections.

    Nothing starts before it is needed. Any thread may call any method. A forked or unpickled copy
    begins empty, and so starts threads of its own.
    """

    def __init__(self, prepare_thread: Job | None = None) -> None:
        """`prepare_thread` runs first on every worker thread."""
        self.closed = False
        self._prepare_thread = prepare_thread
        self._begin_empty()
        _schedulers.add(self)

    def __reduce__(self) -> tuple[Any, ...]:
        return Scheduler, (self._prepare_thread,)

    def _begin_empty(self) -> None:
        self._lock = threading.RLock()
        self._loop: _Loop | None = None
        self._loop_thread: threading.Thread | None = None
        self._pools: dict[tuple[str, int], Workers] = {}
        self._resources: dict[Hashable, Any] = {}
        self._cancels: set[Job] = set()
        self._gpu: int | None = None

    def start(self, function: Callable[[], Coroutine[Any, Any, T]]) -> concurrent.futures.Future[T]:
        """Run an `async def` on the loop. Closing the scheduler cancels it.

        A signal handler may raise, or close the scheduler, at any line of this. The coroutine is
        made on the loop, which gets no signals, so that it is never left unawaited.
        """
        future: ThreadFuture[T] = ThreadFuture()
        with self._lock:
            if loop := self._running_loop():
                with contextlib.suppress(RuntimeError):  # The loop has closed.
                    loop.call_soon_threadsafe(start_task, function, future)
            if self.closed:
                raise Error("The loader or pipeline is closed.")
        return future

    def spawn(self, coroutine: Coroutine[Any, Any, T]) -> concurrent.futures.Future[T]:
        """Do what `start` does, for a coroutine that has been made already."""
        unclaimed = [coroutine]  # Whichever thread takes it out must run it or close it.
        try:
            return self.start(unclaimed.pop)
        except BaseException:
            with contextlib.suppress(IndexError):
                unclaimed.pop().close()
            raise

    def call_soon(self, function: Callable[[], None]) -> None:
        """Have the loop call a function, unless the scheduler is closed."""

        async def call() -> None:
            function()

        with contextlib.suppress(Error):
            self.start(call)

    def wait_for(self, coroutine: Coroutine[Any, Any, T]) -> T:
        """Run a coroutine on the loop and return its result. Not for the loop's own thread."""
        future = self.spawn(coroutine)
        try:
            return future.result()
        except concurrent.futures.CancelledError:
            raise Error("The loader or pipeline was closed during a read.") from None
        finally:
            future.cancel()  # Ctrl-C must not leave the I/O running.

    def workers(self, name: str, count: int) -> Workers:
        """Return the pool of this name and size. It stays warm from run to run."""
        with self._lock:
            if (name, count) not in self._pools:
                self._pools[name, count] = Workers(name, count, self._prepare_thread, self._gpu)
                if self.closed:
                    self._pools[name, count].stop()
            return self._pools[name, count]

    def use_gpu(self, gpu: int | None) -> None:
        """Make a GPU the current CUDA device of the loop and of every worker."""
        with self._lock:
            if gpu != self._gpu:
                self._gpu = gpu
                for pool in self._pools.values():
                    pool.gpu = gpu
                self.call_soon(lambda: use_gpu(gpu))

    def resource(self, key: Hashable, make: Callable[[], R]) -> R:
        """Return the resource kept under `key`, made at first use and closed with the loop."""
        with self._lock:
            if key not in self._resources:
                self._resources[key] = make()
            resource: R = self._resources[key]
            return resource

    def discard(self, key: Hashable) -> None:
        """Close the resource kept under `key`, so that the next use makes a new one."""
        with self._lock:
            resource = None if self.closed else self._resources.pop(key, None)
        if resource:
            self.wait_for(resource.close())

    @contextlib.contextmanager
    def on_close(self, cancel: Job) -> Iterator[None]:
        """Call `cancel` if the scheduler closes during the block, to stop running native code."""
        self._cancels.add(cancel)
        try:
            if self.closed:
                cancel()
            yield
        finally:
            self._cancels.discard(cancel)

    def close(self) -> None:
        """Cancel all work, and wait a bounded time for the threads to end."""
        threads = self.stop()
        # A finalizer may land on one of our own threads, which the others might be waiting for.
        if threading.current_thread() not in threads:
            _join(threads, _JOIN_SECONDS)

    def stop(self) -> list[threading.Thread]:
        """Close without waiting. Return the threads, unless they were told to end before."""
        with self._lock:
            if self.closed:
                return []
            self.closed = True
            for cancel in self._cancels.copy():
                cancel()
            for pool in self._pools.values():
                pool.stop()
            if self._loop:
                self._loop.call_soon_threadsafe(self._loop.stop)
            threads = [thread for pool in self._pools.values() for thread in pool.threads]
            if self._loop_thread:
                threads.append(self._loop_thread)
            _ending.update(threads)
            return threads

    def _running_loop(self) -> "_Loop | None":
        """Return the loop, started if need be, unless the scheduler is closed. Hold the lock."""
        if not self._loop and not self.closed:
            loop = _Loop(self.workers("blocking", _BLOCKING_THREADS))
            thread = threading.Thread(
                target=self._serve, args=[loop], name="mmload-loop", daemon=True
            )
            thread.start()
            if not self.closed:
                self._loop, self._loop_thread = loop, thread
        return None if self.closed else self._loop

    def _serve(self, loop: asyncio.AbstractEventLoop) -> None:
        with self._lock:
            if loop is not self._loop:  # A signal came while this thread was being started.
                loop.close()
                return
        while True:
            # A task that raises these stops the loop. Whoever awaits it must still get them.
            with contextlib.suppress(SystemExit, KeyboardInterrupt):
                loop.run_forever()
                break
        loop.run_until_complete(self._wind_down())
        loop.close()

    async def _wind_down(self) -> None:
        tasks = asyncio.all_tasks() - {asyncio.current_task()}
        for task in tasks:
            task.cancel()
        if tasks:
            await asyncio.wait(tasks, timeout=_CANCEL_SECONDS)
        endings = [resource.close() for resource in self._resources.values()]
        endings.append(asyncio.get_running_loop().shutdown_asyncgens())
        await asyncio.wait(map(asyncio.ensure_future, endings), timeout=_RELEASE_SECONDS)


class _Loop(asyncio.SelectorEventLoop):
    """An event loop whose `asyncio.to_thread` and name look-ups run on our daemon threads."""

    def __init__(self, workers: Workers) -> None:
        super().__init__()
        self._workers = workers
        self._wake_regularly()

    def __del__(self) -> None:
        """Do nothing. asyncio's own prints a traceback for a loop that Ctrl-C left half built."""

    def _wake_regularly(self) -> None:
        if LONGEST_SLEEP:
            self.call_later(LONGEST_SLEEP, self._wake_regularly)

    def run_in_executor(self, executor: Any, func: Any, *args: Any) -> asyncio.Future[Any]:  # type: ignore[override]
        if executor is not None:
            return super().run_in_executor(executor, func, *args)
        return call_on(self._workers, func, *args)


def call_on(workers: Workers, function: Callable[..., T], *args: Any) -> asyncio.Future[T]:
    """From a coroutine, call a plain function on one of the workers."""
    future: ThreadFuture[T] = ThreadFuture()

    def job() -> None:
        if future.set_running_or_notify_cancel():
            try:
                future.set_result(function(*args))
            except StopIteration as error:  # An asyncio future refuses it, and never resolves.
                failure = RuntimeError("A function on a thread raised StopIteration.")
                failure.__cause__ = error
                future.set_exception(failure)
            except BaseException as error:
                future.set_exception(error)

    workers.submit(job)
    return asyncio.wrap_future(future)


_schedulers: weakref.WeakSet[Scheduler] = weakref.WeakSet()
_ending: weakref.WeakSet[threading.Thread] = weakref.WeakSet()
_inherited: list[object] = []


def _join(threads: Iterable[threading.Thread], seconds: float) -> None:
    deadline = time.monotonic() + seconds
    for thread in threads:
        thread.join(max(0.0, deadline - time.monotonic()))


@atexit.register
def _end_all_threads() -> None:
    """End our threads before the interpreter does.

    A daemon thread that returns from native code during interpreter shutdown aborts the process.
    So threads still in a job are interrupted, which takes effect at their next line of Python.
    """
    for scheduler in list(_schedulers):
        scheduler.stop()
    _join(list(_ending), 0.05)
    for thread in list(_ending):
        if thread.is_alive() and thread.name != "mmload-loop":
            ident, error = ctypes.c_ulong(thread.ident or 0), ctypes.py_object(SystemExit)
            ctypes.pythonapi.PyThreadState_SetAsyncExc(ident, error)
    _join(list(_ending), _EXIT_SECONDS)


def _forget_the_parents_threads() -> None:
    """After a fork, let go of the parent's loop and connections without closing them.

    They share their file descriptors with the parent, so they are also kept from being collected.
    """
    for scheduler in list(_schedulers):
        _inherited.append((scheduler._loop, scheduler._resources))
        scheduler._begin_empty()


os.register_at_fork(after_in_child=_forget_the_parents_threads)
