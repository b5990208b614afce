"""Compact columns, so that an index has no Python object for each sample."""

import array
import dataclasses
import hashlib
import io
import itertools
import os
from collections.abc import Iterable, Iterator
from typing import Any, Self

import numpy as np
import numpy.typing as npt

Integers = npt.NDArray[np.integer[Any]]


def compact(numbers: Iterable[int]) -> Integers:
    """Return numbers from 0 up, in the narrowest type that holds them."""
    return narrowed(np.fromiter(numbers, np.uint64))


def narrowed(numbers: Integers) -> Integers:
    return numbers.astype(np.min_scalar_type(numbers.max(initial=0)))


def boundaries(lengths: Iterable[int]) -> Integers:
    """Return where each of some back-to-back pieces starts, and then where the last one ends."""
    return compact(itertools.accumulate(lengths, initial=0))


@dataclasses.dataclass(frozen=True, slots=True)
class Strings:
    """A sequence of strings in one buffer, with the start that they all share kept once."""

    prefix: str
    text: bytes
    bounds: Integers

    @classmethod
    def taking(cls, strings: list[str]) -> Self:
        """Empty the list first of all: an object made among the strings would pin their pages."""
        prefix, text = os.path.commonprefix(strings), io.BytesIO()
        rests = (_encoded(string[len(prefix) :]) for string in strings)
        lengths = array.array("Q", map(text.write, rests))
        strings.clear()
        return cls(prefix, text.getvalue(), boundaries(lengths))

    @classmethod
    def distinct(cls, strings: Iterable[str]) -> tuple[Self, Integers]:
        """Return the strings without repeats, and the place of each given one among those.

        A dict would need an object for each, and Python would keep many of their pages afterwards.
        """
        text, ends, digests = bytearray(), array.array("Q", [0]), bytearray()
        prefix: str | None = None
        for string in strings:
            if prefix is None or not string.startswith(prefix):
                prefix = string if prefix is None else os.path.commonprefix([prefix, string])
            text += (data := _encoded(string))
            ends.append(len(text))
            digests += hashlib.blake2s(data, digest_size=16).digest()
        marks = np.frombuffer(digests, "S16")
        _, firsts, kinds = np.unique(marks, return_index=True, return_inverse=True)
        kept, shared, rests = np.sort(firsts), len(_encoded(prefix or "")), io.BytesIO()
        bounds = boundaries(rests.write(text[ends[n] + shared : ends[n + 1]]) for n in kept.data)
        return cls(prefix or "", rests.getvalue(), bounds), np.searchsorted(kept, firsts)[kinds]

    def __len__(self) -> int:
        return len(self.bounds) - 1

    def __iter__(self) -> Iterator[str]:
        return map(self.__getitem__, range(len(self)))

    def __getitem__(self, number: int) -> str:
        rest = self.text[self.bounds.item(number) : self.bounds.item(number + 1)]
        return self.prefix + rest.decode("utf-8", "surrogatepass")

    def take(self, numbers: Integers) -> list[str]:
        prefix, text = self.prefix, self.text
        spans = zip(self.bounds[numbers].tolist(), self.bounds[numbers + 1].tolist(), strict=True)
        return [prefix + text[start:stop].decode("utf-8", "surrogatepass") for start, stop in spans]


def _encoded(string: str) -> bytes:
    return string.encode("utf-8", "surrogatepass")
