"""The admission rule: how long an entry must go unused before a new entry may replace it."""

import math
from typing import NamedTuple

MOST_ADMISSIONS = 64  # The most that a cache keeps. Each resumed stream adds one.
_MARKS_IN_A_PASS = 16


class Admission(NamedTuple):
    """A record of how fast a loader goes through its data, which tells which entries are stale.

    Whatever the shuffle, a sample comes again within two passes. An entry that went unused for that
    long, or for all of the first pass, is no part of this data. Counting samples, not epochs, keeps
    that true with `steps_per_epoch`, with several ranks, and from one run to the next.

    Attributes:
        samples: How many have been asked for.
        marks: Earlier values of `samples` with their times, back to two passes ago.
        horizon: The time before which an entry's last use makes it stale.
    """

    samples: int = 0
    marks: tuple[tuple[int, float], ...] = ()
    horizon: float = -math.inf

    def advanced(self, samples: int, pass_length: int, now: float) -> "Admission":
        """Return the record after `samples` more. Call this before they are looked up."""
        marks = self.marks
        if not marks or self.samples - marks[-1][0] >= pass_length / _MARKS_IN_A_PASS:
            marks = (*marks, (self.samples, now))
        while len(marks) > 1 and marks[1][0] <= self.samples - 2 * pass_length:
            marks = marks[1:]
        then, time = marks[0]
        horizon = time if self.samples - then >= pass_length else -math.inf
        return Admission(self.samples + samples, marks, horizon)
