"""`join`, which combines the samples that have equal keys in several datasets."""

import functools
import logging
from collections.abc import Callable, Hashable, Iterator, Mapping, Sequence
from typing import Any, Literal, NamedTuple, get_args

import numpy as np

from mmload import options
from mmload.dataset.arrays import Integers, narrowed
from mmload.dataset.dataset import Dataset, dataset_of, release_memory_after
from mmload.dataset.digests import digest
from mmload.dataset.joined import ABSENT, JoinedRecord, Renamed
from mmload.dataset.matching import KeyFunction, Keys
from mmload.dataset.mix import MixTable, shared_storage
from mmload.dataset.table import FolderLabel, Record, Table, find_part
from mmload.dataset.views import Selection
from mmload.errors import DatasetError
from mmload.order.permutation import Indices
from mmload.storage.access import Access
from mmload.storage.location import Location, new_location
from mmload.storage.storage import Storage

Missing = Literal["raise", "drop", "keep"]

_log = logging.getLogger("mmload")
_new_joined = functools.partial(tuple.__new__, JoinedRecord)  # It runs no Python.


def join(
    datasets: Mapping[str, Dataset],
    key: Callable[[str], Hashable] | None = None,
    missing: Missing = "raise",
) -> Dataset:
    """Combine the samples that have equal keys in several datasets. This reads no media.

    Each dataset is called a *member*. The first member decides the order, the keys and the classes.
    Samples of later members that the first member lacks are left out, and logged.

    A field that has a member's name reads that member. In a field's source, `"mask.png"` means the
    part `png` of the member `mask`.

    Args:
        datasets: The members by name, as in `{"image": images, "mask": masks}`. Each keeps its own
            root, storage options and limits, and the join uses the plugins of all members. Of a
            `mix`, the join sees the first epoch. A `Stream` cannot be a member.
        key: A function that takes a sample's key, and returns the value to match on. It is called
            for every key of every member, and only before `join` returns. The joined samples keep
            the first member's keys.
        missing: What to do with a sample of the first member that has no match in another member.
            `"drop"` leaves the sample out, and logs the count and some keys. `"keep"` keeps the
            sample, so fields that read the other member need `optional=True`.

    Raises:
        DatasetError: No keys match, a key occurs twice in one member, or a sample has no match and
            `missing` is `"raise"`.
    """
    _check_members(datasets)
    options.choice("missing", missing, get_args(Missing))
    key = None if key is None else options.function("key", key)
    tables = {name: _by_number(dataset._table) for name, dataset in datasets.items()}
    partners = _partners(tables, key, missing)
    members = [
        _Member(name, tables[name], dataset._storage.access, narrowed(numbers + 1))
        for (name, dataset), numbers in zip(datasets.items(), partners, strict=True)
    ]
    joined = dataset_of(JoinTable(members), shared_storage([*datasets.values()]))
    release_memory_after(joined._table)
    return joined


def _check_members(datasets: Any) -> None:
    if not isinstance(datasets, Mapping) or not datasets:
        raise TypeError('join needs its members by name, as in {"image": images, "mask": masks}.')
    for name, dataset in datasets.items():
        if not isinstance(name, str) or not name or set(name) & set(".:; "):
            raise ValueError(
                f"The member name {name!r} must be a string with no space, '.', ':' or ';', since "
                'it begins sources such as "mask.png".'
            )
        if not isinstance(dataset, Dataset):
            raise TypeError(
                f"Member {name!r} of the join is a {type(dataset).__name__}. Open it with "
                "mmload.Dataset(...): a join looks samples up by key, which a Stream cannot do."
            )
        if not len(dataset):
            raise DatasetError(f"Member {name!r} of the join is empty. Leave it out.")
    if len({name.casefold() for name in datasets}) < len(datasets):
        raise ValueError(f"The member names {[*datasets]} must differ by more than letter case.")


def _by_number(table: Table) -> Table:
    """Return a table whose `take` counts as `dataset[i]` does. Of a mix, it is the first epoch."""
    return Selection(table, narrowed(np.arange(len(table)))) if type(table) is MixTable else table


def _partners(tables: dict[str, Table], key: KeyFunction | None, missing: Missing) -> Indices:
    """Return, for each member, its number for each sample of the join, or -1 where it has none."""
    all_keys = (Keys(name, table, key) for name, table in tables.items())
    first = next(all_keys)
    partners = [np.arange(len(first.own))]
    for other in all_keys:
        partners.append(first.partners_in(other))
        matched = np.count_nonzero(partners[-1] >= 0)
        if matched < len(first.own):
            if missing == "raise" or not matched:
                raise first.mismatch(other)
            if missing == "drop":
                _log.warning("%s The join leaves them out.", first.unmatched(other))
        if matched < len(other.own):
            _log.warning("%s The join leaves them out.", other.unmatched(first))
    numbers = np.stack(partners)
    if missing == "drop" and not (numbers := numbers[:, (numbers >= 0).all(axis=0)]).size:
        raise DatasetError(
            f'No sample of {first.member!r} has a partner in every member. Pass missing="keep".'
        )
    return numbers


class _Member(NamedTuple):
    """One dataset of a join.

    Attributes:
        numbers: For each sample of the join, its number in `table` plus 1, or 0 if it is absent.
    """

    name: str
    table: Table
    access: Access
    numbers: Integers

    def own_numbers(self, numbers: Indices) -> Indices:
        """Return the member's numbers for those of the join's samples that it has."""
        own = self.numbers[numbers].astype(np.int64)
        return own[own > 0] - 1

    def take(self, numbers: Indices) -> Sequence[Record]:
        records = self.table.take(self.own_numbers(numbers))
        if len(records) == len(numbers):
            return records
        found = iter(records)
        return [next(found) if number else ABSENT for number in self.numbers[numbers].tolist()]


class JoinTable(Table):
    """The table of a join: the first member's samples, with the parts of the matching samples."""

    def __init__(self, members: list[_Member]) -> None:
        self._members, self._first = members, members[0]
        self._accesses = {member.name: member.access for member in members}
        tables = [member.table for member in members]
        self.classes = tables[0].classes
        self.skipped_shards = [name for table in tables for name in table.skipped_shards]
        self.has_remote_files = any(table.has_remote_files for table in tables)
        self.is_slow_to_look_up = any(table.is_slow_to_look_up for table in tables)
        if tables[0].remote_sample_size:  # Only the first member's order is known to make runs.
            self.remote_sample_size = sum(table.remote_sample_size for table in tables)
        if tables[0].zip_positions is not None:
            self.zip_positions = tables[0].zip_positions[self._first.numbers - 1]
        self._label = "" if find_part(self._accesses, "label") else f"{members[0].name}.label"

    def __len__(self) -> int:
        return len(self._first.numbers)

    def record(self, number: int) -> Record:
        (record,) = self.take(np.array([number]))
        if record.error:
            raise record.error
        return record

    def take(self, numbers: Indices) -> Sequence[Record]:
        taken = [member.take(numbers) for member in self._members]
        return list(self._joined(zip(*taken, strict=True)))

    def keys(self, numbers: Indices) -> list[str]:
        return self._first.table.keys(self._first.own_numbers(numbers))

    def prepare(self, numbers: Indices, storage: Storage) -> None:
        for member in self._members:
            member.table.prepare(member.own_numbers(numbers), storage)

    def fingerprint(self) -> str:
        tables = (member.table.fingerprint() for member in self._members)
        return digest("join", *tables, *(m.numbers.astype("<u8").tobytes() for m in self._members))

    def has_part(self, name: str) -> bool:
        head, _, rest = name.casefold().partition(".")
        for member in self._members:
            if member.name.casefold() == head:
                return not rest or member.table.has_part(rest)
        return any(member.table.has_part(name) for member in self._members)

    def holder_of(self, name: str, numbers: Indices) -> tuple[Table, str, Indices, Indices] | None:
        """Find the first member that has a part. Return `None` if that cannot be known.

        The result holds the member's table, the part's name in that table, the positions in
        `numbers` of the samples that the member has, and the member's own numbers for them.
        """
        head, _, rest = name.partition(".")
        named = [member for member in self._members if member.name.casefold() == head.casefold()]
        for member in named or self._members:
            own = rest if named else name
            if member.table.part_names is None:
                break
            if member.table.has_part(own):
                places = np.flatnonzero(member.numbers[numbers])
                return member.table, own, places, member.own_numbers(numbers)
        return None

    def _find_part_names(self) -> list[str] | None:
        known = {member.name: member.table.part_names for member in self._members}
        if None in known.values():
            return None
        return [
            f"{member}.{part}" for member, own in known.items() for part in (own or {}).values()
        ]

    def _joined(self, samples: Iterator[tuple[Record, ...]]) -> Iterator[Record]:
        """Make one record of each sample's records. It is one loop that calls no Python."""
        names, has_part = [*self._accesses], self.has_part
        # The join uses the first member's `Access`, so that member's files need none.
        accesses = [None, *(member.access for member in self._members[1:])]
        for records in samples:
            parts: dict[str, Any] = {}
            on_demand: dict[str, tuple[Mapping[str, Any], str]] = {}
            has_columns, error = False, None
            for member, access, record in zip(names, accesses, records, strict=True):
                has_columns, error = has_columns or bool(record.has_column), error or record.error
                if type(own := record.parts) is not dict:
                    on_demand |= {f"{member}.{name}": (own, name) for name in own}
                    continue
                for name, part in own.items():
                    if access and type(part) is Location and not part.access:
                        part = new_location((*part[:-1], access))
                    parts[f"{member}.{name}"] = part
            first = records[0]
            if type(label := parts.get(self._label)) is FolderLabel:
                parts["label"] = label  # So that `Label()` takes no search.
            cells = Renamed({n: (parts, n) for n in parts} | on_demand) if on_demand else parts
            joined = _new_joined(
                (first.key, cells, *first[2:5], False, error, has_part if has_columns else None)
            )
            joined.members, joined.accesses = dict(zip(names, records, strict=True)), self._accesses
            yield joined
