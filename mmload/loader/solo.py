"""Decides whether one thread makes each batch from start to end.

Thumbnails and short texts are nearly all Python. Threads then only take the GIL from each other, at
every system call, and are two or three times as slow as one alone.
"""

import logging
import math
import time

from mmload.pipeline.meters import Meters, Work

SOLO = "solo"  # The name of its one stage.

_log = logging.getLogger("mmload")

_WORTH_A_TRY = 1e-3  # Seconds that decoding a sample takes on threads, which wait for each other.
_SLOWEST = 3e-4  # Seconds for a sample alone. Slower ones have native work or waiting to share.
_WORTH_IT = 0.8  # Of the threads' time for a sample, which is measured as they get going.
_FIRST_STRETCH, _LONGEST_STRETCH = 0.05, 60.0  # Seconds between looks.
_FIRST_TRUST, _LONGEST_TRUST = 5.0, 300.0  # Seconds alone, until threads are timed again.
_FEWEST_SAMPLES = 256


class Solo:
    """Only the consumer calls it."""

    def __init__(self, meters: Meters, *, is_allowed: bool) -> None:
        self.is_on = False
        self._meters = meters
        self._stretch = _FIRST_STRETCH if is_allowed else math.inf
        self._to_beat = _SLOWEST
        self._is_slow = False
        self._trusted_for = self._left = _FIRST_TRUST
        self.begin()

    def begin(self) -> None:
        """Start a stretch afresh, as when a run starts."""
        self._since, self._samples, self._before = time.perf_counter(), 0, self._work()

    def count(self, samples: int, *, is_remote: bool) -> None:
        """Note a batch, and decide anew at the end of a stretch.

        Remote reads need the stages, which ask for them ahead.
        """
        self._samples += samples
        is_on = self.is_on
        seconds = time.perf_counter() - self._since
        if seconds < (_FIRST_STRETCH if is_on else self._stretch):
            return
        work = self._work() - self._before
        if not work.items or (self._samples < _FEWEST_SAMPLES and not is_on):
            return
        cost = work.took / work.items
        self._left -= seconds
        # One slow stretch may be a pause of the whole process, as for collecting garbage.
        was_slow, self._is_slow = self._is_slow, is_on and cost > self._to_beat
        if not is_on and cost < _WORTH_A_TRY and not is_remote:
            _log.debug("Samples are small, so one thread makes whole batches.")
            self.is_on, self._to_beat = True, min(_WORTH_IT * seconds / self._samples, _SLOWEST)
            self._left = self._trusted_for
        elif was_slow and self._is_slow:
            _log.debug("One thread is too slow, so each stage gets its own again.")
            self.is_on, self._stretch = False, min(4 * self._stretch, _LONGEST_STRETCH)
        elif is_on and self._left < 0:  # Their time may have included a model's warm-up.
            self.is_on, self._trusted_for = False, min(4 * self._trusted_for, _LONGEST_TRUST)
        self.begin()

    def _work(self) -> Work:
        return self._meters.work(SOLO if self.is_on else "decode")
