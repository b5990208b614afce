"""Ctrl-C and `close()` print nothing and leave nothing, at whichever line they land."""

import asyncio
import concurrent.futures
import contextlib
import gc
import itertools
import sys
import threading
import warnings

import pytest

import mmload
from mmload.pipeline.scheduler import Scheduler, call_on
from tests.watching import PATIENCE, Threads


@pytest.fixture(autouse=True)
def nothing_is_printed(caplog, monkeypatch, patient_closing):
    gc.collect()  # What other tests' garbage prints must not count.
    ignored = []
    monkeypatch.setattr(sys, "unraisablehook", lambda each: ignored.append(repr(each.exc_value)))
    with warnings.catch_warnings(record=True) as warned:
        warnings.simplefilter("always", RuntimeWarning)
        warnings.simplefilter("ignore", ResourceWarning)  # As Python does by default.
        yield
        gc.collect()
    logged = [record.getMessage() for record in caplog.get_records("call")]
    assert [*ignored, *(str(each.message) for each in warned), *logged] == []


@contextlib.contextmanager
def at_step(number, action):
    """Call `action` as a signal handler would be: after so many calls and returns in `spawn`."""
    steps, done = itertools.count(), []

    def profile(frame, event, function):
        # A `with` that has taken its lock is as good as entered.
        is_step = event == "call" or (event == "c_return" and function.__name__ != "__enter__")
        if is_step and is_inside_spawn(frame) and next(steps) == number:
            done.append(True)
            action()

    sys.setprofile(profile)
    try:
        yield done
    finally:
        sys.setprofile(None)


def is_inside_spawn(frame):
    """Python does not protect finalizers, `threading` and child watchers, so they are left out."""
    if frame.f_code is threading.Event.wait.__code__:  # Here `Thread.start` spends its time.
        return frame.f_lineno == frame.f_code.co_firstlineno and is_inside_spawn(
            frame.f_back.f_back
        )
    while frame and frame.f_code.co_name not in ("__del__", "_remove", "remove"):
        if frame.f_globals is vars(threading) or "ChildWatcher" in frame.f_code.co_qualname:
            return False
        if (frame := frame.f_back) and frame.f_code is Scheduler.spawn.__code__:
            return True
    return False


def press_ctrl_c():
    raise KeyboardInterrupt


async def answer():
    return 42


def test_ctrl_c_at_any_point_of_starting_leaves_a_scheduler_that_works():
    for number in itertools.count():
        never = asyncio.Event()  # Through it, the task is kept from the garbage collector.
        with contextlib.closing(Scheduler()) as scheduler:
            with contextlib.suppress(KeyboardInterrupt), at_step(number, press_ctrl_c) as done:
                scheduler.spawn(never.wait())
            assert scheduler.spawn(answer()).result(PATIENCE) == 42
        if not done:
            break
    assert number > 10


def test_ctrl_c_as_a_run_is_handed_to_the_loop_is_quiet():
    def profile(frame, event, _):
        if event == "call" and frame.f_code in (Scheduler.start.__code__, Scheduler.spawn.__code__):
            press_ctrl_c()

    sys.setprofile(profile)
    try:
        with pytest.raises(KeyboardInterrupt):
            list(mmload.Pipeline([0]))
    finally:
        sys.setprofile(None)


def test_closing_at_any_point_of_starting_leaves_nobody_waiting():
    for number in itertools.count():
        with contextlib.closing(Scheduler()) as scheduler:
            futures = []
            with contextlib.suppress(mmload.Error), at_step(number, scheduler.stop) as done:
                futures.append(scheduler.spawn(answer()))
            assert not concurrent.futures.wait(futures, PATIENCE).not_done
        if not done:
            break
    assert number > 10


def test_a_cancel_that_comes_as_the_loop_closes_is_quiet():
    def close_first(_):
        scheduler.close()
        assert started.end()

    started, scheduler, is_running = Threads(), Scheduler(), threading.Event()

    async def wait():
        is_running.set()
        await asyncio.Event().wait()

    added = threading.Event()
    scheduler.call_soon(lambda: added.wait(PATIENCE))
    future = scheduler.spawn(wait())
    future.add_done_callback(close_first)  # Before the callback that cancels the task.
    added.set()
    assert is_running.wait(PATIENCE)
    assert future.cancel()


def test_a_thread_that_finishes_as_the_loop_closes_is_quiet():
    started, scheduler, go = Threads(), Scheduler(), threading.Event()
    workers, is_waiting = scheduler.workers("slow", 1), threading.Event()

    async def start():
        loop = asyncio.get_running_loop()
        is_closed = loop.is_closed

        def closes_after_the_check():
            if threading.current_thread() in workers.threads:
                loop.is_closed = is_closed
                scheduler.stop()
                loop_thread.join(PATIENCE)
                return False
            return is_closed()

        loop.is_closed, loop_thread = closes_after_the_check, threading.current_thread()
        call_on(workers, lambda: (is_waiting.set(), go.wait(PATIENCE)))

    scheduler.wait_for(start())
    assert is_waiting.wait(PATIENCE)
    go.set()
    assert started.end()
