"""`Table` and `Record`: what every kind of dataset has in common."""

import abc
import contextlib
import functools
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple, Self

import numpy as np

from mmload.dataset.arrays import Integers
from mmload.dataset.stored_runs import StoredRuns, stored_order
from mmload.errors import SampleError
from mmload.order import sequence as order
from mmload.order.permutation import Indices
from mmload.storage import urls
from mmload.storage.location import Location
from mmload.storage.storage import Storage

_SPREAD = 32  # Rows may be slow to make.
_BLOCK = 256  # Small blocks of records are freed before the garbage collector scans them.
_METADATA_FORMATS = ("csv", "jsonl", "parquet")
_METADATA_FILES = {f"metadata.{extension}" for extension in _METADATA_FORMATS}


class Record(NamedTuple):
    """The description of one sample, before any of its files is read.

    Attributes:
        parts: A mapping from each part's name to a `Location` in storage, or to a value such as a
            row's cell.
        place: The shard or manifest that holds the sample, for error messages.
        root: The folder that paths in the sample's cells are relative to.
        access: In a mix, the storage settings (`Access`) of the sample's own dataset.
        holds_files: Whether the parts are the bytes of files, as in a stream of shards.
        error: Set by `Table.take` if the sample could not be looked up. The rest is then empty.
        has_column: For a row, its table's `has_part`, which also knows columns that this row lacks.
    """

    key: str
    parts: Mapping[str, Any]
    place: str | None = None
    root: str = "/"
    access: Any = None
    holds_files: bool = False
    error: SampleError | None = None
    has_column: Callable[[str], bool] | None = None

    def find(self, name: str) -> str | None:
        """Return the name in `parts` that a user's name stands for."""
        return find_part(self.parts, name)

    def origin(self, name: str) -> "Record":
        """Return the record with a part's place, root and access. In a join, it is a member's."""
        return self


#: Makes a record of a tuple with all its values. Unlike `Record(...)`, it runs no Python.
new_record: Callable[[tuple[Any, ...]], Record] = functools.partial(tuple.__new__, Record)


class Table(abc.ABC):
    """The base class of datasets' indexes, which give samples by number. Tables are thread-safe."""

    classes: Sequence[str] = ()

    #: The mean bytes of a sample, if they lie in remote shards and so are best read in runs.
    remote_sample_size = 0.0

    #: For samples in zips, each sample's position in the order in which the zips store them.
    zip_positions: Integers | None = None

    #: Whether parts may be files that are not on a local or mounted disk.
    has_remote_files = False

    #: Whether looking a sample up may run the user's code, or read large cells.
    is_slow_to_look_up = False

    #: The shards that `on_bad_shard="skip"` left out, as messages show them.
    skipped_shards: Sequence[str] = ()

    @abc.abstractmethod
    def __len__(self) -> int: ...

    @abc.abstractmethod
    def record(self, number: int) -> Record:
        """Return a sample, for a number from 0 to `len(self) - 1`."""

    def prepare(self, numbers: Indices, storage: Storage) -> None:  # noqa: B027
        """Load in bulk whatever `record` will need for these samples. Calling this is optional.

        The requests run on the scheduler of `storage`, so closing that scheduler cancels them.
        """

    def sequence(self, run_of: Callable[[float], int]) -> order.Sequence:
        """Return the sequence of sample numbers that a loader goes through.

        `run_of` takes the mean size of a sample, and returns the number of samples in a run.
        """
        run = run_of(self.remote_sample_size)
        if self._stored_order is None:
            return order.Runs(len(self), run)
        return StoredRuns(len(self), run, stored=self._stored_order)

    @functools.cached_property
    def _stored_order(self) -> Integers | None:
        return None if self.zip_positions is None else stored_order(self.zip_positions)

    def sample(self, number: int) -> Record:
        """Return a sample by its number in `sequence`. This differs from `record` only in a mix."""
        return self.record(number)

    def take(self, numbers: Indices) -> Sequence[Record]:
        """Return many samples, numbered as for `sample`. Some tables can do it faster."""
        records = []
        for number in numbers.tolist():
            try:
                records.append(self.sample(number))
            except SampleError as error:
                records.append(Record("", {}, error=error))
        return records

    def keys(self, numbers: Indices) -> list[str]:
        """Return the keys of many samples, numbered as for `sample`. A table may do it faster."""
        records = self.take(numbers)
        if errors := [record.error for record in records if record.error]:
            raise errors[0]
        return [record.key for record in records]

    def spread(self) -> Iterator[Record]:
        """Yield a few samples from all over the table, skipping any that fail."""
        for number in range(0, len(self), 1 + len(self) // _SPREAD):
            with contextlib.suppress(Exception):
                yield self.record(number)

    @functools.cached_property
    def part_names(self) -> dict[str, str] | None:
        """The name of each part that any sample has, by its folded case, or `None` if unknown."""
        names = self._find_part_names()
        return None if names is None else {str(name).casefold(): str(name) for name in names}

    def has_part(self, name: str) -> bool:
        """Tell whether any sample is known to have a part of this name, in any letter case."""
        folded, names = name.casefold(), self.part_names or ()
        return folded in names or (folded == "gz" and any(each.endswith(".gz") for each in names))

    def metadata_files(self) -> list[str]:
        """Return the files such as `metadata.csv` among the samples. It may look at them all."""
        if not any(map(self.has_part, _METADATA_FORMATS)):
            return []
        records = (record for block in in_blocks(len(self)) for record in self.take(block))
        return [url for record in records for url in metadata_in(record)]

    def _find_part_names(self) -> Iterable[object] | None:
        return None

    @abc.abstractmethod
    def fingerprint(self) -> str:
        """Return a short digest of which samples there are, and in which order.

        It covers names and counts, but never locations or times, so a copy of the data has the same
        fingerprint. Saved states hold the fingerprint. Changing how it is computed would make them
        all unusable.
        """


class FolderLabel(int):
    """A class number that also carries the class's name, so that it can be renumbered by name."""

    name: str

    def __new__(cls, number: int, name: str = "") -> Self:
        label = super().__new__(cls, number)
        label.name = name
        return label


def joint_classes(lists: Iterable[Sequence[str]]) -> Sequence[str]:
    """Return the classes of several sources. If they agree, they keep their own order."""
    distinct = {tuple(classes) for classes in lists if classes}
    return distinct.pop() if len(distinct) == 1 else sorted(set().union(*distinct))


def find_part(parts: Mapping[str, Any], name: str) -> str | None:
    """Return how `parts` spells a name, which matches in any letter case.

    The name `gz` also finds a file such as `nii.gz`.
    """
    if name in parts:
        return name
    folded = name.casefold()
    found = next((part for part in parts if str(part).casefold() == folded), None)
    if found is None and folded == "gz":
        gzipped = (part for part in parts if str(part).endswith(".gz"))
        return next((part for part in gzipped if isinstance(parts[part], Location | bytes)), None)
    return found


def metadata_in(record: Record) -> list[str]:
    """Return a sample's files that are manifests of their folder, as Hugging Face names those."""
    if "metadata" not in record.key:
        return []
    files = (at.url for at in record.parts.values() if isinstance(at, Location))
    return [url for url in files if urls.file_name(url) in _METADATA_FILES]


def in_blocks(count: int, size: int = _BLOCK) -> Iterator[Indices]:
    """Yield the numbers below `count`, a few at a time, for going through a whole table."""
    return (np.arange(start, min(start + size, count)) for start in range(0, count, size))


def split_up(numbers: Indices, firsts: list[int]) -> Iterator[tuple[int, Indices, Indices]]:
    """Group sample numbers by the piece of a table that they fall in, such as a manifest.

    `firsts` holds each piece's first sample number, and then the table's length. For each piece
    that has any of the samples, yield its index, the positions of its samples in `numbers`, and
    their numbers within the piece.
    """
    if len(firsts) == 2:  # One piece, and its end.
        yield 0, np.arange(len(numbers)), numbers
        return
    pieces = np.searchsorted(firsts, numbers, "right") - 1
    for piece in set(pieces.tolist()):
        rows = np.flatnonzero(pieces == piece)
        yield piece, rows, numbers[rows] - firsts[piece]
