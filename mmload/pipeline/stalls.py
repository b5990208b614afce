"""Stall warnings: log messages, with a stack, about calls that hold a pipeline up."""

import asyncio
import contextlib
import logging
import sys
import threading
import time
import traceback
from collections.abc import Callable, Iterator
from typing import Any

from mmload.errors import listed, shown
from mmload.pipeline.meters import Meters, current_keys
from mmload.pipeline.queue import Failure

_log = logging.getLogger("mmload")

CHECK_SECONDS = 0.25

_awaited_urls: dict[object, str] = {}  # By the task, or the thread's ident, that waits.


class StallWatch:
    """A watchdog that logs, once, each call that stays on the same item and samples too long.

    The consumer calls `check` while it waits. The watch therefore needs no thread, and stays quiet
    about slow calls that hold nobody up.
    """

    def __init__(self, meters: Meters, seconds: float | None) -> None:
        self._meters = meters
        self._seconds = seconds
        self._first_seen: dict[tuple[Any, ...], float] = {}

    def check(self) -> None:
        if self._seconds is None:
            return
        now = time.monotonic()
        before, self._first_seen = self._first_seen, {}
        for meter in self._meters.stages.copy().values():
            for runner, (item, start) in meter.running.copy().items():
                subject = _subject(runner, item)
                call = (runner, start, subject)
                since = self._first_seen[call] = before.get(call, now)
                if now - since >= self._seconds:
                    self._first_seen[call] = float("inf")
                    _log.warning(
                        "Stage %r has been stuck for %.0f s%s, at:\n%s",
                        meter.name,
                        now - since,
                        subject,
                        _stack(runner),
                    )


@contextlib.contextmanager
def watching(name: str, seconds: float | None) -> Iterator[Callable[..., Any]]:
    """Give a `call(function, item)` that logs its stalls, for work outside any pipeline.

    No consumer waits for such a call, so a thread does the checking.
    """
    meters, done = Meters(), threading.Event()
    meter, watch = meters.stage(name), StallWatch(meters, seconds)

    def call(function: Callable[[Any], Any], item: Any) -> Any:
        if threading.get_ident() in current_keys:  # It is part of a stage's call, which is watched.
            return function(item)
        if isinstance(result := meter.call(function, item), Failure):
            raise result.opened()
        return result

    def keep_watch() -> None:
        while not done.wait(CHECK_SECONDS):
            watch.check()

    thread = threading.Thread(target=keep_watch, name="mmload-watch", daemon=True)
    try:
        thread.start()
        yield call
    finally:
        done.set()
    thread.join()


@contextlib.contextmanager
def waiting_for(url: str, task: asyncio.Task[Any] | None = None) -> Iterator[None]:
    """Name the file that a task, or else this thread, waits for, in case that becomes a stall."""
    _awaited_urls[runner := task or threading.get_ident()] = url
    try:
        yield
    finally:
        _awaited_urls.pop(runner, None)


def _subject(runner: Any, item: Any) -> str:
    if url := _awaited_urls.get(runner):
        return f" on {shown(url)}"
    key = getattr(item, "key", None)
    if not (keys := current_keys.get(runner) or ((key,) if isinstance(key, str) else ())):
        return ""
    return f" on sample{'s' * (len(keys) > 1)} {listed(f'{key!r:.200}' for key in keys)}"


def _stack(runner: int | asyncio.Task[Any]) -> str:
    if isinstance(runner, int):
        frame = sys._current_frames().get(runner)
        return "".join(traceback.format_stack(frame)) if frame else ""
    frames = []
    awaited: Any = runner.get_coro()
    while frame := getattr(awaited, "cr_frame", None):
        frames.append((frame, frame.f_lineno))
        awaited = awaited.cr_await
    return "".join(traceback.StackSummary.extract(frames).format())
