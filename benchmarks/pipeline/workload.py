"""The no-op job, and what a correct epoch of it looks like."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Literal

from benchmarks.harness import WrongOutputError, expect

SourceKind = Literal["range", "generator"]


def no_op(item: int) -> int:
    """Be a stage: a plain function, which each contestant runs on a worker thread."""
    return item


@dataclass(frozen=True, kw_only=True)
class NoOpWorkload:
    """`samples` integers through two `no_op` stages of `concurrency` each, one item at a time."""

    samples: int
    concurrency: int

    def source(self, kind: SourceKind) -> Iterable[int]:
        """Return the integers, to be iterated any number of times.

        A scheduler can tell that a `range` never blocks. A generator is arbitrary code.
        """
        return range(self.samples) if kind == "range" else _Generated(self.samples)

    def describe(self) -> str:
        """Say what the job is, in a sentence."""
        return (
            f"{self.samples:,} integers an epoch through two no-op stages on threads, "
            f"each with a concurrency of {self.concurrency}."
        )

    def count(self, batch: int) -> int:
        """Return 1: items are not batched."""
        return 1

    def check(self, epoch: Iterable[int], output: str) -> None:
        """Check that each item came once, and in order if `output` is "ordered"."""
        items = list(epoch)
        expect("items in an epoch", len(items), self.samples)
        if (items if output == "ordered" else sorted(items)) != list(range(self.samples)):
            raise WrongOutputError("items were repeated, changed or out of order")


@dataclass(frozen=True)
class _Generated:
    length: int

    def __iter__(self) -> Iterator[int]:
        yield from range(self.length)
