"""`Location`, which says where some bytes are stored, and the merging of neighbouring reads."""

import dataclasses
import enum
import functools
import itertools
import operator
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any, NamedTuple

from mmload.errors import SampleError

WIDEST_GAP = 2**14  # Tar headers, padding and small unwanted parts cost less than a request.
_LARGEST_READ = 2**22


class Reads(enum.Enum):
    """How much of each file a field needs, which decides how the file is fetched."""

    WHOLE = enum.auto()
    WINDOW = enum.auto()  # A part, such as a random clip.
    SEGMENT = enum.auto()  # A part at a given time, so files are likely long and shared.

    @property
    def surely_short(self) -> int:
        """The bytes up to which a file is read whole, wherever it lies."""
        return 2**18 if self is Reads.SEGMENT else 2**20

    @property
    def short_if_remote(self) -> int:
        """The bytes up to which a remote file is fetched whole, since each range is a request."""
        return 2**20 if self is Reads.SEGMENT else 2**21


class Location(NamedTuple):
    """The address of some bytes: a range of a file, or the whole file.

    Attributes:
        version: The version that the file had when it was listed or indexed. A read fails if the
            file has changed since.
        from_row: Whether the URL comes from a row's cell, so that it may be a dead link.
        access: In a mix, the storage settings (`Access`) of the location's own dataset.
    """

    url: str
    start: int = 0
    stop: int | None = None
    version: str | None = None
    from_row: bool = False
    access: Any = None

    @property
    def may_be_missing(self) -> bool:
        """Whether a missing file counts as one bad sample, and not as a change in the storage."""
        return self.version is None and self.stop is None


#: Makes a location of a tuple with all its values. Unlike `Location(...)`, it runs no Python.
new_location: Callable[[tuple[Any, ...]], Location] = functools.partial(tuple.__new__, Location)


@dataclasses.dataclass(slots=True)
class Locations(Sequence[Location]):
    """Many locations as columns, so that the garbage collector has no object for each to visit."""

    urls: list[str]
    starts: list[int]
    stops: list[Any]  # All of them are `None` for whole files.
    versions: list[str | None]

    def __len__(self) -> int:
        return len(self.urls)

    def __getitem__(self, index: Any) -> Any:
        own = self.urls[index], self.starts[index], self.stops[index], self.versions[index]
        return Locations(*own) if isinstance(index, slice) else Location(*own)

    def __iter__(self) -> Iterator[Location]:
        defaults = itertools.repeat(False), itertools.repeat(None)
        rows = zip(self.urls, self.starts, self.stops, self.versions, *defaults, strict=False)
        return map(new_location, rows)

    def longest_range(self) -> int:
        """Return the size of the longest range, or 0 for whole files, whose sizes are unknown."""
        return 0 if None in self.stops else max(map(operator.sub, self.stops, self.starts))


# A missing or oversized file may be one bad sample, so that error is a result for the caller. A
# long recording is not fetched: its result is its *extent*, a location with a stop and a version.
Fetched = dict[Location, bytes | SampleError | Location]


def merge(
    locations: Iterable[Location], gap: int = WIDEST_GAP
) -> list[tuple[Location, list[Location]]]:
    """Merge nearby locations into larger reads. Return each read with the locations it covers."""
    reads: list[tuple[Location, list[Location]]] = []
    for location in sorted(set(locations), key=operator.itemgetter(0, 1)):
        if reads and (joined := _joined(reads[-1][0], location, gap)):
            reads[-1] = joined, reads[-1][1]
            reads[-1][1].append(location)
        else:
            reads.append((location, [location]))
    return reads


def _joined(read: Location, following: Location, gap: int) -> Location | None:
    if read.stop is None or following.stop is None:
        return None
    if read.url != following.url or read[3:] != following[3:]:
        return None
    if following.start > read.stop + gap or following.stop > read.start + _LARGEST_READ:
        return None
    return new_location((read.url, read.start, max(read.stop, following.stop), *read[3:]))


def shared_out(result: bytes | SampleError, read: Location, covered: list[Location]) -> Fetched:
    """Give each location its own copy of its bytes, so that none keeps a whole read in memory."""
    if len(covered) == 1 or isinstance(result, SampleError):
        return dict.fromkeys(covered, result)
    return {
        each: result[each.start - read.start : (each.stop or 0) - read.start] for each in covered
    }
