"""The adapter for HTTP and HTTPS, on aiohttp."""

from collections.abc import Mapping, Sequence
from contextlib import AbstractAsyncContextManager
from typing import Any

import mmload
from mmload_adapters.checked_reads import CheckedReads
from mmload_adapters.replies import Reply


class HttpAdapter(CheckedReads):
    """An adapter that reads files from web servers. It cannot list folders."""

    schemes = ("http", "https")

    def __init__(self, scheme: str, options: Mapping[str, Any]) -> None:
        from mmload_adapters.http.client import Client

        super().__init__(scheme, options)
        self._client = Client(options)
        self._hosts_without_head: set[str] = set()

    async def stat(self, url: str) -> mmload.Entry:
        host, _, path = url.partition("?")[0].partition("://")[2].partition("/")
        if not path or path.endswith("/"):
            return mmload.Entry(url, is_folder=True)
        if host not in self._hosts_without_head:
            try:
                async with self._client.request("HEAD", url) as reply:
                    if reply.status == 200 and reply.size:
                        return _entry(url, reply)
            except (FileNotFoundError, PermissionError):
                pass  # A signature covers the method, and some servers know only GET.
        async with self._client.request("GET", url, "bytes=0-0") as reply:
            self._hosts_without_head.add(host)
            if reply.status == 416:  # There is no first byte.
                return mmload.Entry(url, 0)
            if reply.status == 206 and reply.read:
                await reply.read()  # This keeps the connection.
            return _entry(url, reply)

    async def list(
        self, url: str, depth: int | None, token: None
    ) -> tuple[Sequence[mmload.Entry], None]:
        raise mmload.DatasetError(
            f"{url} is a folder, and HTTP cannot list its files. Name them with braces, as in "
            "'train-{000..099}.tar', or in a manifest."
        )

    def get(
        self, url: str, range: str | None, etag: str | None
    ) -> AbstractAsyncContextManager[Reply]:
        # No If-Match: a weak ETag never passes it. The reply's own ETag is checked instead.
        return self._client.request("GET", url, range)

    async def close(self) -> None:
        await self._client.close()


def _entry(url: str, reply: Reply) -> mmload.Entry:
    # Servers redirect a folder's name to the name with a slash.
    if reply.url.partition("?")[0].endswith(url.partition("?")[0].rpartition("/")[2] + "/"):
        return mmload.Entry(url, is_folder=True)
    return mmload.Entry(url, reply.size, reply.version)


@mmload.hookimpl
def mmload_adapters() -> list[type[mmload.Adapter]]:
    return [HttpAdapter]
