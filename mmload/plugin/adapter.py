"""What a storage adapter provides."""

import abc
from collections.abc import AsyncIterator, Mapping, Sequence
from typing import Any, ClassVar, NamedTuple


class Entry(NamedTuple):
    """A file or folder in storage.

    Attributes:
        size: In bytes. A listing may leave it out.
        version: Text that changes whenever the content does, such as an ETag.
    """

    url: str
    size: int | None = None
    version: str | None = None
    is_folder: bool = False


class Adapter(abc.ABC):
    """Reads the URLs of some schemes.

    mmload makes one instance for each event loop, and calls the async methods on that loop only.
    Each call makes one attempt, with no retries of its own, and reports trouble by raising:

    - `FileNotFoundError` if there is no such file;
    - `StorageError` if it no longer has the `version` asked for;
    - any other `OSError` for the rest.
    """

    schemes: ClassVar[Sequence[str]]

    #: Set for storage that is best read by plain calls on threads, as a disk is. mmload then uses
    #: `read_blocking`, many reads to a thread at a time, which costs far less than a task for each.
    blocking: ClassVar[bool] = False

    def __init__(self, options: Mapping[str, Any]) -> None:
        """Keep the data set's `storage_options`. Connect later, in the async methods."""
        self.options = options

    @abc.abstractmethod
    async def stat(self, url: str) -> Entry:
        """Describe a file, with its size and version, or a folder."""

    @abc.abstractmethod
    async def list(self, url: str, depth: int | None) -> Sequence[Entry]:
        """Return the files below a folder, in any order. Hidden ones may be left out.

        With a `depth`, go down that many levels, and return the last level's folders too.
        """

    @abc.abstractmethod
    async def read(self, url: str, start: int, stop: int | None, version: str | None) -> bytes:
        """Return the bytes from `start` up to `stop`, or up to the end if that is `None`."""

    def read_blocking(self, url: str, start: int, stop: int | None, version: str | None) -> bytes:
        """Do what `read` does, on any thread. Only `blocking` adapters need it."""
        raise NotImplementedError(f"{type(self).__name__} is blocking, but has no read_blocking.")

    @abc.abstractmethod
    def stream(self, url: str) -> AsyncIterator[bytes]:
        """Yield a file from front to back, in pieces of any size."""

    async def close(self) -> None:  # noqa: B027
        """Release connections."""
