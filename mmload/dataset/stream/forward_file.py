"""A file made of pieces, for readers that never go back."""

import io
from collections.abc import Iterable, Iterator

_NEEDS_AN_INDEX = "its format cannot be read from front to back. Read it with mmload.Dataset."


class ForwardFile(io.BufferedIOBase):
    """A file object over an iterable of byte strings, which can only move forwards.

    Reads are short only at the end, so nothing depends on how the pieces were cut.
    """

    def __init__(self, pieces: Iterable[bytes], name: str) -> None:
        self.name = name
        self._pieces = iter(pieces)
        self._piece = b""
        self._used = 0  # Of the piece.
        self._position = 0

    def readable(self) -> bool:
        return True

    def tell(self) -> int:
        return self._position

    def read(self, size: int | None = -1) -> bytes:
        if size is None or size < 0:
            raise io.UnsupportedOperation(_NEEDS_AN_INDEX)
        if self._used + size > len(self._piece):
            return b"".join(self._advance(size))
        self._used += size
        self._position += size
        return self._piece[self._used - size : self._used]

    def peek(self, size: int) -> bytes:
        """Return the next bytes, and leave them to be read."""
        data = self.read(size)
        self._piece, self._used = data + self._piece[self._used :], 0
        self._position -= len(data)
        return data

    def seek(self, offset: int, whence: int = io.SEEK_SET) -> int:
        distance = offset - self._position if whence == io.SEEK_SET else offset
        if distance < 0 or whence == io.SEEK_END:
            raise io.UnsupportedOperation(_NEEDS_AN_INDEX)
        target = self._position + distance
        for _ in self._advance(distance):
            pass
        self._position = target  # As in any file, it may lie past the end.
        return target

    def _advance(self, size: int) -> Iterator[memoryview]:
        while size:
            if self._used == len(self._piece):
                if (piece := next(self._pieces, None)) is None:
                    return
                self._piece, self._used = bytes(piece), 0
            view = memoryview(self._piece)[self._used : self._used + size]
            self._used += len(view)
            self._position += len(view)
            size -= len(view)
            yield view
