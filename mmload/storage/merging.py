"""Joins reads of neighbouring bytes into one."""

from collections.abc import Sequence
from typing import NamedTuple


class Location(NamedTuple):
    """Where some bytes lie: a range of a file, or all of it.

    A `version` makes the read fail if the file has changed since it was listed or indexed.
    """

    url: str
    start: int = 0
    stop: int | None = None
    version: str | None = None


def merge(locations: Sequence[Location], gap: int) -> list[tuple[Location, list[Location]]]:
    """Return reads that cover the locations, each with those it covers. Gaps to `gap` are read."""
    reads: list[tuple[Location, list[Location]]] = []
    for location in sorted(set(locations), key=lambda each: (each.url, each.start)):
        if reads and location.stop is not None:
            last, covered = reads[-1]
            same_file = (last.url, last.version) == (location.url, location.version)
            if same_file and last.stop is not None and location.start <= last.stop + gap:
                stop = max(last.stop, location.stop)
                reads[-1] = Location(last.url, last.start, stop, last.version), covered
                covered.append(location)
                continue
        reads.append((location, [location]))
    return reads


def cut(location: Location, read: Location, data: bytes) -> bytes:
    """Return a location's bytes out of the data of a read that covers it."""
    if location.stop is None:
        return data
    return data[location.start - read.start : location.stop - read.start]
