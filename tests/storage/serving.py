"""Datasets and servers for the tests of remote storage."""

import contextlib
import http.server
import os
import random
import socket
import threading
import traceback

import mmload
from tests.making import write_files, write_tar

QUICK = mmload.Retry(timeout=5, backoff=0.001)
PATIENT = mmload.Retry(attempts=3, backoff=0.001, patience=60)
# On a busy machine sound requests time out too, and queue up in the server. Only the long pauses of
# the later tries let it catch up.
HASTY = mmload.Retry(attempts=16, timeout=0.25, backoff=0.001)
FIELDS = {"key": mmload.Key(), "data": mmload.Bytes("bin")}


def isolate(monkeypatch, folder):
    """Keep the machine's proxies, profiles and roles out of a test."""
    for name in list(os.environ):
        if name.startswith("AWS_") or name.lower().endswith("_proxy"):
            monkeypatch.delenv(name)
    monkeypatch.setenv("AWS_EC2_METADATA_DISABLED", "true")
    monkeypatch.setenv("AWS_ACCESS_KEY_ID", "dummy-key")
    monkeypatch.setenv("AWS_SECRET_ACCESS_KEY", "dummy-secret")
    for name in ("AWS_CONFIG_FILE", "AWS_SHARED_CREDENTIALS_FILE", "BOTO_CONFIG"):
        monkeypatch.setenv(name, str(folder / name))


def content(number, size=1000):
    return random.Random(number).randbytes(size)


def write_shards(folder, shards=2, samples=6, size=1000):
    for shard in range(shards):
        numbers = range(shard * samples, (shard + 1) * samples)
        write_tar(folder / f"{shard}.tar", {f"{n:04}.bin": content(n, size) for n in numbers})
    return f"{{0..{shards - 1}}}.tar"


def write_loose(folder, samples=6):
    write_files(folder, {f"files/{n:02}.bin": content(n) for n in range(samples)})
    return f"files/{{00..{samples - 1:02}}}.bin"


def write_csv(folder, samples=6):
    write_loose(folder, samples)
    write_files(
        folder, {"rows.csv": "bin\n" + "".join(f"files/{n:02}.bin\n" for n in range(samples))}
    )
    return "rows.csv"


def write_parquet(folder, samples=6):
    import pyarrow as pa
    import pyarrow.parquet as pq

    write_loose(folder, samples)
    paths = [f"files/{n:02}.bin" for n in range(samples)]
    pq.write_table(pa.table({"bin": paths}), folder / "rows.parquet")
    return "rows.parquet"


LAYOUTS = {"shards": write_shards, "loose": write_loose, "csv": write_csv, "parquet": write_parquet}


def remote(server, name, retry=QUICK, **options):
    url = f"{server.url}/{name}" if name else server.url
    return mmload.Dataset(url, storage_options=server.storage_options | options, retry=retry)


def rows_of(urls, retry=QUICK, **options):
    return mmload.Dataset([{"bin": url} for url in urls], storage_options=options, retry=retry)


def samples_in(batches):
    return [pair for batch in batches for pair in zip(batch["key"], batch["data"], strict=True)]


def epoch(dataset, batch_size=4, **options):
    """Return an epoch's keys and bytes."""
    with mmload.Loader(dataset, FIELDS, batch_size=batch_size, **options) as loader:
        return samples_in(loader)


def contents(dataset, **options):
    return [data for _, data in epoch(dataset, **options)]


@contextlib.contextmanager
def reading(dataset):
    """Give a function that returns one sample's bytes. Its calls share one loader."""

    def read(number):
        loader.set_epoch(number)
        return samples_in(loader)[0][1]

    with mmload.Loader(dataset, FIELDS, batch_sampler=lambda n, _: [[n]], threads=0) as loader:
        yield read


def whole_story(error):
    """Return all that an error and those behind it say, be they shown or suppressed."""
    if error is None:
        return ""
    own = "".join(traceback.format_exception_only(error)) + repr(error) + repr(vars(error))
    return own + whole_story(error.__cause__) + whole_story(error.__context__)


@contextlib.contextmanager
def closed_port():
    """Give a loopback URL that refuses connections. The port is held, so it is nobody else's."""
    with socket.socket() as held:
        held.bind(("127.0.0.1", 0))
        yield f"http://127.0.0.1:{held.getsockname()[1]}"


@contextlib.contextmanager
def scripted(answer, tls=None):
    """Serve `answer(request)`, which returns a status, headers and a body, unchecked."""

    class Handler(http.server.BaseHTTPRequestHandler):
        def do_GET(self):
            server.requests.append(self)
            status, headers, body = answer(self)
            self.send_response_only(status)
            for name, value in ({"Content-Length": len(body)} | headers).items():
                if value is not None:
                    self.send_header(name, str(value))
            self.end_headers()
            with contextlib.suppress(ConnectionError):
                self.wfile.write(body if self.command == "GET" else b"")

        do_HEAD = do_GET

    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), Handler, False) as server:
        server.request_queue_size = 128
        server.server_bind()
        server.server_activate()
        server.requests, server.storage_options = [], {}
        server.url = f"{'https' if tls else 'http'}://127.0.0.1:{server.server_port}"
        if tls:
            server.socket = tls.wrap_socket(server.socket, server_side=True)
        thread = threading.Thread(target=server.serve_forever, args=[0.005])
        thread.start()
        try:
            yield server
        finally:
            server.shutdown()
            thread.join()


def ranged(request, data, headers=None, most=None):
    """Answer as a server with ranges does, with `most` bytes at a time."""
    headers = {"ETag": '"1"'} if headers is None else headers
    if "Range" not in request.headers:
        return 200, headers, data
    first, last = request.headers["Range"].removeprefix("bytes=").split("-")
    body = data[int(first) : int(last) + 1 if last else None][:most]
    span = f"bytes {first}-{int(first) + len(body) - 1}/{len(data)}"
    return 206, headers | {"Content-Range": span}, body
