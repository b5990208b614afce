"""A file in any storage, as a seekable file object for worker threads."""

import io
from typing import Any, BinaryIO

from mmload.errors import DatasetError, Error, SampleError, StorageError, shown
from mmload.plugin.adapter import Entry
from mmload.storage import urls
from mmload.storage.location import Location
from mmload.storage.storage import Storage

# A local read is cheap, so skipping beats reading on. A remote one is not.
_LOCAL_BUFFER = 2**13
_REMOTE_BUFFER = 2**22


def open_file(storage: Storage, entry: Entry) -> BinaryIO:
    """Open a file. Reads raise `StorageError` if it changes meanwhile.

    One of unknown size is fetched whole, and so is a manifest on a server without ranges.
    """
    if entry.size is None:
        try:
            file = io.BytesIO(storage.read_now(Location(entry.url, version=entry.version)))
        except SampleError as error:
            raise DatasetError(str(error)) from error
        file.name = shown(entry.url)
        return io.BufferedReader(file)
    buffer = _LOCAL_BUFFER if storage.is_local(entry.url) else _REMOTE_BUFFER
    return io.BufferedReader(_RangedFile(storage, entry), buffer)


class StoredFile(io.RawIOBase):
    """The base class of seekable files of known size. Subclasses say how the bytes are read."""

    def __init__(self, storage: Storage, entry: Entry) -> None:
        self.name = shown(entry.url)
        self._storage = storage
        self._entry = entry
        self._size = entry.size or 0
        self._position = 0

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = io.SEEK_SET) -> int:
        self._position = offset + (0, self._position, self._size)[whence]
        return self._position


class _RangedFile(StoredFile):
    """A file that makes one request for each read.

    If the server has no ranges, a file that is not a shard is fetched whole, once.
    """

    _whole: bytes | None = None

    def readall(self) -> bytes:
        data = self._range(self._position, self._size) if self._position < self._size else b""
        self._position += len(data)
        return data

    def readinto(self, buffer: Any) -> int:
        if self._storage.scheduler.closed:
            raise Error("Reading was cancelled.")
        start, stop = self._position, min(self._position + len(buffer), self._size)
        if start >= stop:
            return 0
        buffer[: stop - start] = self._range(start, stop)
        self._position = stop
        return stop - start

    def _range(self, start: int, stop: int) -> bytes:
        url, version = self._entry.url, self._entry.version
        if self._whole is None:
            try:
                return self._storage.read_now(Location(url, start, stop, version))
            except StorageError as error:
                # A shard's samples would need ranges later on.
                is_shard = self._storage.registry.container_for(urls.file_extension(url))
                if is_shard or not isinstance(error.__cause__, io.UnsupportedOperation):
                    raise
            self._whole = self._storage.read_now(Location(url, 0, self._size, version))
        return self._whole[start:stop]
