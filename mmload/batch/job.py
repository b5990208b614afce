"""The units that move through the loader's stages."""

import dataclasses
import threading
from collections.abc import Hashable
from typing import Any, NamedTuple

from mmload.device.buffers import Buffers
from mmload.errors import SampleError
from mmload.fields.decoded import Decoded
from mmload.fields.selection import Part
from mmload.fields.tensors import Layout, NDArray
from mmload.order.plan import Pick, Step
from mmload.storage.location import Location
from mmload.storage.read_ahead import PendingReads
from mmload.storage.storage import Fetched, size_of


@dataclasses.dataclass(slots=True)
class Row:
    """One sample on its way into a batch. It ends with either all its `values` or an `error`.

    A field whose value is known at once has no entry in `parts`.
    """

    pick: Pick
    key: str = ""
    place: str | None = None
    parts: dict[str, list[Part] | None] = dataclasses.field(default_factory=dict)
    values: Any = None
    notes: dict[str, Any] = dataclasses.field(default_factory=dict)
    kept: dict[Hashable, Decoded] = dataclasses.field(default_factory=dict)  # For the cache.
    error: SampleError | None = None

    def __reduce__(self) -> tuple[Any, ...]:
        """Pickle as one call, which is several times as quick as a slotted class's default."""
        return Row, (
            self.pick,
            self.key,
            self.place,
            self.parts,
            self.values,
            {},
            self.kept,
            self.error,
        )

    def locations(self) -> list[Location]:
        return locations_of([self])


@dataclasses.dataclass(slots=True)
class Draft:
    """The located rows of one batch.

    Attributes:
        claim: The remote bytes that are on their way, until they are `fetched`.
        nbytes: The encoded bytes that it holds, which the queues are bounded by.
    """

    step: Step
    rows: list[Row]
    claim: PendingReads | None = None
    fetched: Fetched = dataclasses.field(default_factory=dict)
    nbytes: int = 0

    def hold(self, fetched: Fetched) -> None:
        self.fetched, self.claim = fetched, None
        self.nbytes += size_of(fetched)

    def taken(self) -> "Draft":
        """Move the contents into a new draft. This one lives on until its whole window is done."""
        draft = dataclasses.replace(self)
        self.rows, self.fetched = [], {}
        return draft


class PartialBatch:
    """A batch in the making. Threads fill different rows of it, and one thread then collates it."""

    def __init__(self, draft: Draft, layouts: dict[str, Layout], buffers: Buffers) -> None:
        self.step = draft.step
        self.rows = draft.rows
        self.failures: dict[int, SampleError] = {}  # By row. It outlasts a row's replacement.
        self._layouts = layouts
        self._buffers = buffers
        self._stacks: dict[str, NDArray] | None = None
        self._lock = threading.Lock()

    def stacks(self) -> dict[str, NDArray]:
        """Return the arrays that rows are written into. The first call allocates them."""
        with self._lock:
            if self._stacks is None:
                self._stacks = {
                    name: layout.view(
                        self._buffers.empty((len(self.rows), *layout.shape), layout.dtype)
                    )
                    for name, layout in self._layouts.items()
                }
            return self._stacks


@dataclasses.dataclass(slots=True)
class Chunk:
    """Some rows of a batch: one thread's job. A job for each sample would cost a quarter more.

    Attributes:
        unread: What it needs from disks.
    """

    partial: PartialBatch
    numbers: range
    fetched: Fetched
    unread: list[Location]

    @property
    def is_last(self) -> bool:
        return self.numbers.stop == len(self.partial.rows)

    @property
    def nbytes(self) -> int:
        return size_of(self.fetched)


class Delivery(NamedTuple):
    """A finished batch, and what is to be counted when it is handed over."""

    batch: Any
    step: Step
    samples: int
    failures: list[SampleError]
    has_stand_ins: bool


def contents_of(rows: list[Row]) -> list[Any]:
    return [part.content for row in rows for parts in row.parts.values() for part in parts or ()]


def locations_of(rows: list[Row]) -> list[Location]:
    return [content for content in contents_of(rows) if isinstance(content, Location)]


def samples_in(work: Any) -> int:
    """Count the samples in what a stage gives, so that the rates of all stages compare."""
    match work:
        case Chunk():
            return len(work.numbers)
        case Delivery():
            return work.samples
        case Draft():
            return len(work.rows)
        case Step():
            return len(work.picks)
    return sum(map(samples_in, work))
