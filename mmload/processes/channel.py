"""`Channel`: a connection that carries messages and open files between two processes."""

import os
import socket
import struct
import threading
from collections.abc import Sequence

_LENGTH = struct.Struct("<Q")
_MOST_FILES = 253  # In one message, as the kernel allows.


class Channel:
    """One end of a socket pair. Any thread may send, and one receives."""

    def __init__(self, connection: socket.socket) -> None:
        connection.setblocking(True)  # Whatever `socket.setdefaulttimeout` says.
        self._socket = connection
        self._sending = threading.Lock()

    def send(self, message: bytes, files: Sequence[int] = ()) -> None:
        """Send some bytes and copies of open files. Raises `OSError` if the other end is gone."""
        with self._sending:
            socket.send_fds(self._socket, [_LENGTH.pack(len(message))], files)
            self._socket.sendall(message, socket.MSG_NOSIGNAL)

    def receive(self) -> tuple[bytearray, list[int]]:
        """Wait for a message and its files. Raises `EOFError` once either end has hung up."""
        files: list[int] = []
        try:
            length, files, _, _ = socket.recv_fds(self._socket, _LENGTH.size, _MOST_FILES)
            message = bytearray(*_LENGTH.unpack(length))
            rest = memoryview(message)
            while rest:
                if not (count := self._socket.recv_into(rest, 0, socket.MSG_WAITALL)):
                    raise EOFError
                rest = rest[count:]
        except (OSError, EOFError, struct.error) as error:
            for file in files:
                os.close(file)
            raise EOFError from error
        return message, files

    def hang_up(self) -> None:
        """End the connection, also for any forked copies, and wake the threads that wait on it."""
        try:
            self._socket.shutdown(socket.SHUT_RDWR)
        except OSError:
            return

    def close(self) -> None:
        self._socket.close()
