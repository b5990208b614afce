"""Who races, and on what."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any, Protocol


@dataclass(frozen=True, kw_only=True)
class Contestant:
    """One way to load a workload.

    Attributes:
        name: Its name in the tables, in targets and for `--only`.
        setup: How it is set up, in a line.
        entry: `"module:function"`. The module is imported before any clock starts, and only in
            the contestant's own process.
            `function(workload, **options)` is a generator that builds the loader and then yields
            epochs without end, each an iterable of batches. Closing it releases the loader.
        output: The kind of batch it promises, in the terms of the workload's `check`.
        options: Keyword arguments for the function.
        environment: Variables set in its process alone.
        optional: Whether it is a peer that may not be installed. If so, an `ImportError` from
            another project's module leaves it out. For any other contestant, that is a failure.
    """

    name: str
    setup: str
    entry: str
    output: str
    options: Mapping[str, Any] = field(default_factory=dict)
    environment: Mapping[str, str] = field(default_factory=dict)
    optional: bool = False


class Workload(Protocol):
    """The job that every contestant does. It is pickled into each one's process."""

    @property
    def samples(self) -> int:
        """The number of samples in an epoch."""

    def describe(self) -> str:
        """Say what the job is, in a sentence."""

    def count(self, batch: Any) -> int:
        """Return the number of samples in a batch. This is timed: keep it trivial."""

    def check(self, epoch: Iterable[Any], output: str) -> None:
        """Consume an epoch, keeping no batch; raise `WrongOutputError` if it is not `output`."""


class WrongOutputError(Exception):
    """A contestant did not do the job, so its speed means nothing."""


def expect(what: str, found: object, wanted: object) -> None:
    """Raise `WrongOutputError` unless `found` equals `wanted`."""
    if found != wanted:
        raise WrongOutputError(f"{what}: expected {wanted}, got {found}")
