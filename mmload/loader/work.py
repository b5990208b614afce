"""The units that move through the loader's stages."""

import dataclasses
import threading
from collections.abc import Hashable, Iterator
from typing import Any, NamedTuple, Self

from mmload.device.buffers import Buffers
from mmload.errors import SampleError
from mmload.fields.decoded import Decoded
from mmload.fields.selection import Part
from mmload.fields.stacking import Layout, NDArray
from mmload.order.plan import Pick, Step
from mmload.storage.merging import Location
from mmload.storage.read_ahead import Claim
from mmload.storage.storage import Fetched


@dataclasses.dataclass(slots=True)
class Row:
    """One sample on its way into a batch. It ends with either `values` or an `error`."""

    pick: Pick
    key: str = ""
    place: str | None = None
    parts: dict[str, list[Part] | None] = dataclasses.field(default_factory=dict)
    values: Any = None
    notes: dict[str, Any] = dataclasses.field(default_factory=dict)
    kept: dict[Hashable, Decoded] = dataclasses.field(default_factory=dict)  # For the cache.
    error: SampleError | None = None

    def contents(self) -> Iterator[Any]:
        return (part.content for parts in self.parts.values() for part in parts or ())

    def locations(self) -> list[Location]:
        return [content for content in self.contents() if isinstance(content, Location)]


class Draft:
    """A batch in the making. Threads fill different rows of it, and one thread then collates it."""

    def __init__(
        self, step: Step, rows: list[Row], layouts: dict[str, Layout], buffers: Buffers
    ) -> None:
        self.step = step
        self.rows = rows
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

    def release(self) -> None:
        """Let go of the batch. The draft itself lives on until its whole window is done."""
        self.rows, self.failures, self._stacks = [], {}, {}


@dataclasses.dataclass(slots=True)
class Chunk:
    """Some rows of a draft: one thread's job. A job for each sample would cost a quarter more.

    Attributes:
        local, claim: What is still to be read from disks, and to be taken from remote storage.
        key: The sample in hand, which a stall is reported with.
        nbytes: The encoded bytes that it holds, which the queues are bounded by.
    """

    draft: Draft
    numbers: range
    local: list[Location] = dataclasses.field(default_factory=list)
    claim: Claim | None = None
    fetched: Fetched = dataclasses.field(default_factory=dict)
    key: str | None = None
    nbytes: int = 0

    @property
    def is_last(self) -> bool:
        return self.numbers.stop == len(self.draft.step.picks)

    def holding(self, fetched: Fetched) -> Self:
        self.fetched, self.claim = fetched, None
        self.nbytes += sum(len(data) for data in fetched.values() if isinstance(data, bytes))
        return self


class Delivery(NamedTuple):
    """A finished batch, and what is to be counted when it is handed over."""

    batch: Any
    step: Step
    samples: int
    failures: list[SampleError]
    has_stand_ins: bool
