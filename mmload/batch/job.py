"""`Job` and `Result`: the plain data that goes into the builder and comes out. Both pickle."""

import dataclasses
import itertools
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
import numpy.typing as npt

from mmload.batch.entry_types import EntryType
from mmload.errors import SampleError
from mmload.fields.context import Decoded
from mmload.fields.parts import PartsByRow, locations_in
from mmload.order.packing import Packing
from mmload.order.seeds import Seeds
from mmload.storage.location import Fetched, Location, Reads


class Column(NamedTuple):
    """One field's share of a job.

    Attributes:
        values: For each row, its value if that took no loading, and otherwise `None`.
        parts: What the other rows have to load.
    """

    values: list[Any]
    parts: PartsByRow


@dataclasses.dataclass(slots=True, kw_only=True)
class Job:
    """A batch before it is loaded, as a table with a row for each sample.

    Attributes:
        places: The shard or manifest of each row, for messages.
        seeds: Each row's, from which its augmentation follows.
        valid: False where a row is a stand-in.
        seed: The batch's own, for `collate` and `batch_transform`.
        errors: The rows that have failed already. They have no parts.
        windowed: The files of which the fields need only a part, so that long ones are not fetched.
        fetched: The remote bytes that the parts need.
        may_be_stale: Whether some of those come from the disk cache, which may hold a server's
            error page.
        image_size: The one that the sampler chose, for the fields that have a list of sizes.
        packing: Where the samples' tokens go, under `Packs`.
        cache_room: How many decoded bytes the result may bring to the memory cache, or 0 for none.
        is_last: Whether it ends an epoch, so that no job follows to keep the threads busy.
    """

    keys: list[str]
    places: list[str | None]
    seeds: Seeds
    valid: npt.NDArray[np.bool_]
    seed: int
    columns: dict[str, Column]
    errors: dict[int, SampleError]
    windowed: dict[Location, Reads] = dataclasses.field(default_factory=dict)
    fetched: Fetched = dataclasses.field(default_factory=dict)
    may_be_stale: bool = False
    image_size: tuple[int, int] | None = None
    packing: Packing | None = None
    cache_room: int = 0
    is_last: bool = False

    @property
    def size(self) -> int:
        return len(self.keys)

    @property
    def has_long_files(self) -> bool:
        """Whether decoding will fetch ranges of remote files."""
        return bool(self.windowed) and Location in map(type, self.fetched.values())

    def locations(self) -> list[Location]:
        return [*itertools.chain(*[locations_in(parts) for _, parts in self.columns.values()])]


#: Gives the next candidate to take a failed row's place, as a job of one row, or else `None`.
#: If the job `may_be_stale`, a row's first answer is its own sample, fetched again, or `None`.
StandIns = Callable[[int], Job | None]


class Kept(NamedTuple):
    """What a job has loaded for the memory cache: decoded parts, and the files of the others."""

    decoded: dict[int, Decoded]
    files: dict[Location, bytes]


class Result(NamedTuple):
    """A finished batch, and what there is to count and to keep of it.

    Attributes:
        size: The samples that count: those in the batch and the `failures`, but no stand-ins.
            A sample that is split counts in the batch that has its first token.
        loop_seconds: The time that it spent in Python's loops over single samples.
        types: Those of the entries whose type may change from batch to batch.
        places, padding: How many tokens a packed batch has room for, and how many it lacks.
    """

    batch: Any
    size: int
    failures: list[SampleError]
    has_stand_ins: bool
    kept: Kept | None
    loop_seconds: float
    types: dict[str, EntryType]
    places: int = 0
    padding: int = 0


def count_samples(work: Any) -> int:
    """Count the samples in what any stage gives, so that the rates of all stages compare."""
    items = work if isinstance(work, list) else [work]
    return sum([getattr(item, "size", 0) for item in items])  # A failure has none.
