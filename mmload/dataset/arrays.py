"""Compact columns, so that an index has no Python object for each sample."""

import array
import dataclasses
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
        rests = (string[len(prefix) :].encode("utf-8", "surrogatepass") for string in strings)
        lengths = array.array("Q", map(text.write, rests))
        strings.clear()
        return cls(prefix, text.getvalue(), boundaries(lengths))

    def __len__(self) -> int:
        return len(self.bounds) - 1

    def __iter__(self) -> Iterator[str]:
        return map(self.__getitem__, range(len(self)))

    def __getitem__(self, number: int) -> str:
        rest = self.text[self.bounds.item(number) : self.bounds.item(number + 1)]
        return self.prefix + rest.decode("utf-8", "surrogatepass")
