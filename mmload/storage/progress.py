"""The progress of a transfer, by which a broken one resumes.

No byte is lost, repeated or taken from another version of the file.
"""

import zlib

from mmload.errors import StorageError, shown


class Progress:
    """How much of a transfer has been handed on, over all its tries."""

    def __init__(self, *, resumable: bool) -> None:
        self.given = 0
        self._resumable = resumable
        self._checks = not resumable
        self._checksum = 0  # Of the bytes given.
        self._repeated = 0  # The bytes that this try has yet to pass over.
        self._repeated_checksum = 0

    def skip(self) -> bool:
        """Switch to restarting and skipping the bytes already given, as the server cannot resume.

        Return whether that changes how the next try begins.
        """
        is_new, self._resumable = self._resumable and self.given > 0, False
        return is_new

    def begin(self) -> int:
        """Return the offset at which a new try starts."""
        self._repeated, self._repeated_checksum = 0 if self._resumable else self.given, 0
        return self.given - self._repeated

    def new_part_of(self, piece: bytes, url: str) -> bytes:
        if self._repeated:
            old, piece = piece[: self._repeated], piece[self._repeated :]
            self._repeated -= len(old)
            self._repeated_checksum = zlib.crc32(old, self._repeated_checksum)
            if self._checks and not self._repeated and self._repeated_checksum != self._checksum:
                raise _changed(url)
        if self._checks:
            self._checksum = zlib.crc32(piece, self._checksum)
        self.given += len(piece)
        return piece

    def end(self, url: str) -> None:
        if self._repeated:
            raise _changed(url)


def _changed(url: str) -> StorageError:
    return StorageError(f"{shown(url)} changed while it was being read.")
