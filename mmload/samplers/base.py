"""The `Sampler` interface, and the options that every sampler gets."""

import abc
import dataclasses
import os
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import torch.distributed

from mmload import options
from mmload.dataset.table import Record
from mmload.order.plan import Place, Step
from mmload.samplers.batch_samplers import BatchSampler
from mmload.storage.location import WIDEST_GAP
from mmload.storage.storage import Storage


@dataclasses.dataclass(frozen=True)
class Ranks:
    """The loader's `rank` and `world_size`. A value that was left out is looked up at each use.

    So a loader that is created before the process group still divides its data between the ranks.
    """

    rank: int | None
    world_size: int | None

    def __post_init__(self) -> None:
        if self.rank is not None:
            options.integer("rank", self.rank, least=0)
        if self.world_size is not None:
            options.integer("world_size", self.world_size)
            if self.rank is not None:
                self.now()

    def now(self) -> tuple[int, int]:
        """Return the rank and the world size."""
        rank, world_size = _launched()[0], self.size_now()
        if self.rank is not None or self.world_size == 1:
            rank = self.rank or 0
        if not 0 <= rank < world_size:
            raise ValueError(
                f"Rank {rank} does not exist in a world of {world_size}. Pass both rank= and "
                "world_size=, or set both RANK and WORLD_SIZE."
            )
        return int(rank), int(world_size)

    def size_now(self) -> int:
        return self.world_size or _launched()[1]


def _launched() -> tuple[int, int]:
    """Return the rank and the world size of the process group, or else of the environment."""
    if torch.distributed.is_available() and torch.distributed.is_initialized():
        return torch.distributed.get_rank(), torch.distributed.get_world_size()
    return int(os.getenv("RANK") or 0), int(os.getenv("WORLD_SIZE") or 1)


class GlobalBatch(NamedTuple):
    """The loader's `global_batch_size` and `accumulate`."""

    size: int
    accumulate: int

    def batch_size(self, world_size: int) -> int:
        """Return the size of each rank's batches."""
        batch_size, remainder = divmod(self.size, world_size * self.accumulate)
        if remainder:
            raise ValueError(
                f"global_batch_size={self.size} is not a multiple of world_size * accumulate, "
                f"which is {world_size} * {self.accumulate}. Change one of the three, so that all "
                "batches have the same size."
            )
        return batch_size


class SamplerOptions(NamedTuple):
    """The loader's arguments that decide which sample comes at which step, and how it is read."""

    batch: int | GlobalBatch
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
    threads: int | None = None  # For measuring lengths. `None` is one for each core.
    helpers: int | None = None

    @property
    def global_batch(self) -> GlobalBatch | None:
        return self.batch if isinstance(self.batch, GlobalBatch) else None

    @property
    def batch_size(self) -> int:
        """The size of this rank's batches, which a global batch takes from the current ranks."""
        if isinstance(self.batch, GlobalBatch):
            return self.batch.batch_size(self.ranks.size_now())
        return self.batch


class Sampler(abc.ABC):
    """The source of a loader's steps, and of the records in them.

    Call the methods about epochs and places from the user's thread, and iterate `windows` on one
    background thread. The other methods are thread-safe.
    """

    #: Whether `windows` yields several steps at a time.
    has_windows = False

    #: The most unwanted bytes between two samples that one request fetches together.
    widest_gap = WIDEST_GAP

    @abc.abstractmethod
    def steps_in(self, epoch: int) -> int:
        """Return the steps of a whole epoch, or raise `TypeError` if only reading can tell."""

    @abc.abstractmethod
    def start_of(self, epoch: int) -> Place: ...

    @abc.abstractmethod
    def windows(self, place: Place) -> Iterator[list[Step]]:
        """Yield the rest of the epoch's steps. Those in one list are best read together."""

    @abc.abstractmethod
    def records(self, step: Step) -> Sequence[Record]:
        """Return the samples in a step's rows."""

    @abc.abstractmethod
    def stand_ins(self, step: Step, row: int) -> Iterator[Step]:
        """Yield candidates to take the place of a row that failed, each as a step of one row."""

    @abc.abstractmethod
    def fingerprint(self) -> str:
        """Return a digest of the data, which is the same for a copy of the data elsewhere."""

    @abc.abstractmethod
    def order_settings(self) -> dict[str, Any]:
        """Return the other settings that the order depends on, as JSON values for the state."""

    @abc.abstractmethod
    def resume(self, place: Place, settings: Mapping[str, Any]) -> None:
        """Adopt saved `order_settings`, or raise `StateError` if the place cannot be resumed."""

    def image_size(self, step: Step) -> tuple[int, int] | None:
        """Return the size of a step's images, if the sampler chooses it from a field's list."""
        return None

    def prepare(self, window: list[Step], storage: Storage) -> None:  # noqa: B027
        """Load the index entries for a whole window at once, so that `records` need not wait."""

    def sampled_at(self, place: Place, settings: Mapping[str, Any]) -> str | None:
        """Return a digest of the batch sampler's batches, if the place is in the middle of a lap.

        `settings` are the `order_settings` that the batches follow.
        """
        return None

    def handed_over(self, step: Step) -> None:  # noqa: B027
        """Note that the user has received a step's batch."""

    def dropped_at(self, place: Place) -> int:
        """Return how many samples `drop_last` drops, if the epoch ends here with no more steps."""
        return 0

    def windows_ahead(
        self, place: Place, start: Callable[[list[Step]], None]
    ) -> Iterator[list[Step]]:
        """Yield `windows` for a loop that works in the background, ahead of the user.

        At the end, this may call `start` with the next epoch's first window, to fetch it early.
        """
        return self.windows(place)
