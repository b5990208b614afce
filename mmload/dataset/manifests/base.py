"""What every reader of a manifest gives."""

import abc
from collections.abc import Mapping
from typing import Any


class Rows(abc.ABC):
    """The rows of one file. They pickle, and any thread may ask for one."""

    @abc.abstractmethod
    def __len__(self) -> int: ...

    @abc.abstractmethod
    def __getitem__(self, number: int) -> Mapping[str, Any]:
        """Return a row, for a number from 0 to `len(self) - 1`."""

    @abc.abstractmethod
    def fingerprint(self) -> str:
        """Return a digest of the file's content."""
