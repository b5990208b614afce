"""Where a loader's steps and records come from."""

import abc
import contextlib
from collections.abc import Callable, Iterator
from typing import NamedTuple

from mmload.dataset.table import Record, Table
from mmload.order.deal import Leg
from mmload.order.dealers import BySize
from mmload.order.plan import Pick, Place, Plan, Step, stand_ins

# Counts are capped too, since each sample in a window has a few Python objects.
_LONGEST_RUN = 512
_LARGEST_WINDOW = 65_536


class Batching(NamedTuple):
    """The loader's options that decide which sample comes at which step."""

    batch_size: int
    shuffle: bool
    seed: int
    drop_last: bool
    pad_last: bool
    steps_per_epoch: int | None
    run_size: int
    window_size: int


class Feed(abc.ABC):
    """The consumer's thread asks about epochs. One other iterates `windows`, and any the rest."""

    #: Whether `windows` yields several steps at a time.
    has_windows = False

    @abc.abstractmethod
    def steps_in(self, epoch: int) -> int:
        """Return the steps of a whole epoch, or raise `TypeError` if only reading can tell."""

    @abc.abstractmethod
    def start_of(self, epoch: int) -> Place: ...

    @abc.abstractmethod
    def windows(self, place: Place) -> Iterator[list[Step]]:
        """Yield the rest of the epoch's steps. Those in one list are best read together."""

    @abc.abstractmethod
    def record(self, sample: int) -> Record: ...

    @abc.abstractmethod
    def stand_ins(self, pick: Pick) -> Iterator[Pick]:
        """Yield candidates to take the row of a pick that failed."""

    def handed_over(self, step: Step) -> None:  # noqa: B027
        """Note that a step's batch is now the user's."""

    def dropped_at(self, place: Place) -> int:
        """Return the samples that `drop_last` cuts, if the epoch ends here with no step."""
        return 0

    def head_start(self, place: Place) -> list[Step] | None:
        """Return the window that an epoch begins with, if it is worth fetching beforehand."""
        return None

    def with_head_start(
        self, place: Place, start: Callable[[list[Step]], None]
    ) -> Iterator[list[Step]]:
        """Yield `windows`, then pass the next epoch's first to `start`, to avoid a stall."""
        for window in self.windows(place):
            yield window
            place = window[-1].after
        with contextlib.suppress(Exception):  # If it matters, it happens again in its own epoch.
            if first := self.head_start(place):
                start(first)


class IndexedFeed(Feed):
    """A data set with random access, in the order of a `Plan`."""

    def __init__(self, table: Table, batching: Batching) -> None:
        self._table = table
        self._batching = batching
        self._sequence = table.sequence(lambda size: _fit(batching.run_size, size, _LONGEST_RUN))
        self._window = _fit(batching.window_size, table.remote_sample_size, _LARGEST_WINDOW)
        self.has_windows = self._plan().dealer.has_windows

    def steps_in(self, epoch: int) -> int:
        return self._plan().steps_in(epoch)

    def start_of(self, epoch: int) -> Place:
        return self._plan().start_of(epoch)

    def windows(self, place: Place) -> Iterator[list[Step]]:
        return self._plan().windows(place)

    def record(self, sample: int) -> Record:
        return self._table.sample(sample)

    def stand_ins(self, pick: Pick) -> Iterator[Pick]:
        return stand_ins(pick, self._sequence.samples)

    def dropped_at(self, place: Place) -> int:
        return self._plan().dropped_at(place)

    def head_start(self, place: Place) -> list[Step] | None:
        plan = self._plan()
        window = next(plan.windows(place), []) if plan.dealer.has_windows else []
        # If the epoch is never run, its bytes were fetched in vain. So they must be few.
        return window if 0 < 16 * len(window) <= plan.steps_in(place.epoch) else None

    def _plan(self) -> Plan:
        batching = self._batching
        return Plan(
            dealer=BySize(
                self._sequence, batching.seed if batching.shuffle else None, self._window
            ),
            samples=self._sequence.samples,
            seed=batching.seed,
            rank=0,
            leg=Leg(1, batching.batch_size, batching.drop_last, steps=0),
            pad_last=batching.pad_last,
            steps_per_epoch=batching.steps_per_epoch,
        )


def _fit(size: int, sample_size: float, most: int) -> int:
    """Return how many remote samples make up a size. For local ones, whose size is 0, it is one."""
    return max(1, min(most, int(size / sample_size))) if sample_size else 1
