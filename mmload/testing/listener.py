"""A listening socket on loopback, whose connections are all served on one thread."""

import asyncio
import contextlib
import socket
import threading
from collections.abc import Awaitable, Callable

from mmload.testing.connection import Connection


class Listener:
    """A listening socket that runs `serve(connection)` for each client, on its own event loop.

    Only `port` and `close` are for other threads.
    """

    def __init__(self, serve: Callable[[Connection], Awaitable[None]]) -> None:
        self._serve = serve
        self._socket = socket.create_server(("127.0.0.1", 0), backlog=1024)
        self._socket.setblocking(False)
        self.port: int = self._socket.getsockname()[1]
        self._clients: dict[asyncio.Task[None], Connection] = {}
        self._loop = asyncio.SelectorEventLoop()
        self._closing = asyncio.Event()
        self._thread = threading.Thread(target=self._run, name="test server", daemon=True)
        self._thread.start()

    def close(self) -> None:
        """Break off every connection, and return once the port is closed and the thread gone."""
        self._loop.call_soon_threadsafe(self._closing.set)
        self._thread.join()

    def _run(self) -> None:
        with self._socket, contextlib.closing(self._loop):
            self._loop.run_until_complete(self._listen())
            # A forked child holds the socket too, and would keep the port open.
            with contextlib.suppress(OSError):
                self._socket.shutdown(socket.SHUT_RDWR)

    async def _listen(self) -> None:
        self._loop.add_reader(self._socket, self._accept)
        await self._closing.wait()
        self._loop.remove_reader(self._socket)
        for task in self._clients:
            task.cancel()
        await asyncio.gather(*self._clients, return_exceptions=True)

    def _accept(self) -> None:
        with contextlib.suppress(BlockingIOError, ConnectionError):
            while True:
                client, _ = self._socket.accept()
                client.setblocking(False)
                connection = Connection(client)
                task = self._loop.create_task(self._attend(connection))
                self._clients[task] = connection
                # Not in the task itself, which may be cancelled before it starts.
                task.add_done_callback(lambda task: self._clients.pop(task).close())

    async def _attend(self, connection: Connection) -> None:
        with contextlib.suppress(ConnectionError):
            await self._serve(connection)
