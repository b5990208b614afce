"""Reports calls that hold a pipeline up, with their stack."""

import asyncio
import logging
import sys
import time
import traceback
from typing import Any

from mmload.pipeline.meters import Meters

_log = logging.getLogger("mmload")


class StallWatch:
    """Logs, once, each call that stays on the same item and `item.key` for too long.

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
                key = getattr(item, "key", None)
                key = key if isinstance(key, str) else None
                call = (runner, start, key)
                since = self._first_seen[call] = before.get(call, now)
                if now - since >= self._seconds:
                    self._first_seen[call] = float("inf")
                    _log.warning(
                        "Stage %r has been stuck for %.0f s%s, at:\n%s",
                        meter.name,
                        now - since,
                        "" if key is None else f" on sample {key!r}",
                        _stack(runner),
                    )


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
