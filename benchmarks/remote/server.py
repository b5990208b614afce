"""A file server that also answers as S3, in a process of its own. It costs little CPU."""

import asyncio
import mmap
import struct
import subprocess
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import UTC, datetime
from pathlib import Path
from xml.sax.saxutils import escape

from aiohttp import web

REPOSITORY = Path(__file__).parents[2]
PAGE = 1000


@contextmanager
def serving(root: Path, latency: float) -> Iterator[str]:
    """Serve `root` for the length of a `with` block, and give its URL."""
    Meter.create(root)
    command = [sys.executable, "-m", __name__, str(root), str(latency)]
    pipe = subprocess.PIPE
    with subprocess.Popen(command, cwd=REPOSITORY, stdin=pipe, stdout=pipe, text=True) as process:
        assert process.stdout
        if not (url := process.stdout.readline().strip()):
            raise SystemExit("The file server did not start: its error is above.")
        yield url


class Meter:
    """The server's totals, in shared memory: a trial reads them under its clock, at no cost.

    Only the server's thread adds to them. An answer counts in full, even if its client leaves.
    """

    _TOTALS = struct.Struct("QQ")

    def __init__(self, root: Path) -> None:
        with (root / "meter").open("r+b") as file:
            self._memory = mmap.mmap(file.fileno(), 0)

    @classmethod
    def create(cls, root: Path) -> None:
        """Start the totals at zero."""
        (root / "meter").write_bytes(bytes(cls._TOTALS.size))

    def read(self) -> tuple[int, int]:
        """Return the requests and the bytes so far."""
        requests, size = self._TOTALS.unpack_from(self._memory)
        return requests, size

    def add(self, size: int) -> None:
        """Count one answer."""
        requests, before = self.read()
        self._memory[:] = self._TOTALS.pack(requests + 1, before + size)


async def serve(root: Path, latency: float) -> None:
    """Serve until standard input closes, as it does when the parent ends.

    S3's HEAD and ranged GET are plain HTTP, so only ListObjectsV2 is added.
    """
    meter = Meter(root)

    async def answer(request: web.Request) -> web.StreamResponse:
        await asyncio.sleep(latency)
        path = (root / request.path.strip("/")).resolve()
        if "list-type" in request.query and path in root.iterdir():
            listing = _listing(path, dict(request.query))
            return web.Response(body=listing, content_type="application/xml")
        if path.is_relative_to(root) and path.is_file():
            return web.FileResponse(path)
        return web.Response(status=404)

    async def count(request: web.Request, response: web.StreamResponse) -> None:
        meter.add(0 if request.method == "HEAD" else response.content_length or 0)

    application = web.Application()
    application.router.add_get("/{path:.*}", answer)
    application.on_response_prepare.append(count)
    await (runner := web.AppRunner(application, access_log=None)).setup()
    await web.TCPSite(runner, "127.0.0.1", 0, backlog=1024).start()
    print(f"http://127.0.0.1:{runner.addresses[0][1]}", flush=True)
    await asyncio.to_thread(sys.stdin.read)


def _listing(bucket: Path, query: dict[str, str]) -> bytes:
    prefix, delimiter = query.get("prefix", ""), query.get("delimiter")
    after = query.get("continuation-token") or query.get("start-after", "")
    names = set()
    for path in bucket.rglob("*"):
        if (key := path.relative_to(bucket).as_posix()).startswith(prefix) and path.is_file():
            end = key.find(delimiter, len(prefix)) if delimiter else -1
            names.add(key if end < 0 else key[: end + 1])
    rest = sorted(name for name in names if name > after)
    page = rest[: int(query.get("max-keys", PAGE))]
    more = 0 < len(page) < len(rest)
    return _element(
        "ListBucketResult",
        _element("KeyCount", len(page)),
        _element("IsTruncated", str(more).lower()),
        _element("NextContinuationToken", escape(page[-1])) if more else "",
        *(_entry(bucket, name) for name in page),
    ).encode()


def _entry(bucket: Path, name: str) -> str:
    if not (bucket / name).is_file():
        return _element("CommonPrefixes", _element("Prefix", escape(name)))
    facts = (bucket / name).stat()
    return _element(
        "Contents",
        _element("Key", escape(name)),
        _element("Size", facts.st_size),
        _element("ETag", f'"{facts.st_mtime_ns:x}-{facts.st_size:x}"'),  # As FileResponse's.
        _element("LastModified", datetime.fromtimestamp(facts.st_mtime, UTC).isoformat()),
    )


def _element(tag: str, *content: object) -> str:
    return f"<{tag}>{''.join(map(str, content))}</{tag}>"


if __name__ == "__main__":
    asyncio.run(serve(Path(sys.argv[1]).resolve(), float(sys.argv[2])))
