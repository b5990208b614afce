"""Where a loader's steps and records come from."""

import abc
from collections.abc import Callable, Iterator, Mapping
from typing import Any, NamedTuple

from mmload.dataset.table import Record
from mmload.order.plan import Pick, Place, Step
from mmload.samplers.batch_samplers import BatchSampler
from mmload.samplers.ranks import Ranks
from mmload.storage.storage import Storage


class SamplerOptions(NamedTuple):
    """The loader's options that decide which sample comes at which step, and a feed's others."""

    batch_size: int
    shuffle: bool
    seed: int
    drop_last: bool
    pad_last: bool
    batch_sampler: BatchSampler | None
    steps_per_epoch: int | None
    ranks: Ranks
    run_size: int
    window_size: int
    stall_warning: float | None


class Sampler(abc.ABC):
    """The consumer's thread asks about epochs. One other iterates `windows`, and any the rest."""

    #: Whether `windows` yields several steps at a time.
    has_windows = False

    #: Whether `windows` can begin in mid-epoch at no cost.
    can_jump = False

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

    @abc.abstractmethod
    def fingerprint(self) -> str:
        """Return a digest of the data that a copy of it elsewhere has too."""

    @abc.abstractmethod
    def order_settings(self) -> dict[str, Any]:
        """Return, as JSON values, whatever else the order depends on."""

    @abc.abstractmethod
    def resume(self, place: Place, settings: Mapping[str, Any]) -> None:
        """Take on saved `order_settings`, or raise `StateError` if the place cannot be resumed."""

    def prepare(self, window: list[Step], storage: Storage) -> None:  # noqa: B027
        """Load all at once what `record` would load bit by bit for a window."""

    def sampled_at(self, place: Place) -> str | None:
        """Return a digest of the sampler's batches that a place's steps count, if there are any."""
        return None

    def handed_over(self, step: Step) -> None:  # noqa: B027
        """Note that a step's batch is now the user's."""

    def dropped_at(self, place: Place) -> int:
        """Return the samples that `drop_last` cuts, if the epoch ends here with no step."""
        return 0

    def windows_ahead(
        self, place: Place, start: Callable[[list[Step]], None]
    ) -> Iterator[list[Step]]:
        """Yield `windows` to a run that works ahead. `start` may get the next epoch's first."""
        return self.windows(place)
