"""The steps of a data set with random access."""

from collections.abc import Iterator

from mmload.dataset.table import Record, Table
from mmload.loader.feed import Batching, Feed
from mmload.order.deal import Leg
from mmload.order.dealers import BySize
from mmload.order.plan import Pick, Place, Plan, Step, stand_ins

# Counts are capped too, since each sample in a window has a few Python objects.
_LONGEST_RUN = 512
_LARGEST_WINDOW = 65_536


class IndexedFeed(Feed):
    """A data set with random access, in the order of a `Plan`."""

    def __init__(self, table: Table, batching: Batching) -> None:
        self._table = table
        self._batching = batching
        self._sequence = table.sequence(lambda size: _fit(batching.run_size, size, _LONGEST_RUN))
        self._window = _fit(batching.window_size, table.remote_sample_size, _LARGEST_WINDOW)
        self.has_windows = max(self._sequence.run_lengths()) > 1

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
        rank, world_size = batching.ranks.now()
        return Plan(
            dealer=BySize(
                self._sequence, batching.seed if batching.shuffle else None, self._window
            ),
            samples=self._sequence.samples,
            seed=batching.seed,
            rank=rank,
            leg=Leg(world_size, batching.batch_size, batching.drop_last, steps=0),
            pad_last=batching.pad_last,
            steps_per_epoch=batching.steps_per_epoch,
        )


def _fit(size: int, sample_size: float, most: int) -> int:
    """Return how many remote samples make up a size. For local ones, whose size is 0, it is one."""
    return max(1, min(most, int(size / sample_size))) if sample_size else 1
