"""An outage is waited out, with a log line, and a dead link is not."""

import asyncio
import collections
import contextlib
import random
import socket
import time
import types

import aiohttp
import pytest

import mmload
from tests.making import write_files
from tests.storage.serving import (
    FIELDS,
    HASTY,
    LAYOUTS,
    PATIENT,
    closed_port,
    content,
    contents,
    reading,
    remote,
    rows_of,
    samples_in,
    scripted,
    write_csv,
    write_loose,
    write_shards,
)
from tests.watching import when_logged


@contextlib.contextmanager
def outage(server, fault, **options):
    """Fail until mmload says that it waits, which it does once a request's attempts are spent."""
    server.inject(fault, **options)
    with when_logged(lambda: log[-1].startswith("Waiting") and server.clear()) as log:
        yield
    assert any(line.startswith(f"Waiting for {server.url}") for line in log)


@pytest.fixture
def clock(monkeypatch):
    """Pauses take no time, and move the clock on by `clock.seconds`."""
    clock, monotonic, sleep = types.SimpleNamespace(seconds=0), time.monotonic, asyncio.sleep

    async def skip(seconds):
        clock.seconds += seconds
        await sleep(0)

    monkeypatch.setattr("mmload.storage.streak._jitter", random.Random(0))
    monkeypatch.setattr(asyncio, "sleep", skip)
    monkeypatch.setattr(time, "monotonic", lambda: monotonic() + clock.seconds)
    return clock


@pytest.mark.parametrize("retry", [None, mmload.Retry(timeout=60)])
@pytest.mark.parametrize("source", [str, lambda url: [{"bin": url}]])
def test_the_defaults_wait_out_two_minutes(clock, caplog, source, retry):
    with scripted(lambda _: (503 if clock.seconds < 120 else 200, {}, b"x")) as server:
        dataset = mmload.Dataset(source(f"{server.url}/a.bin"), retry=retry)
        assert contents(dataset, threads=0) == [b"x"]
    assert 120 <= clock.seconds <= 125
    assert 2 <= caplog.text.count("a.bin: the server answered 503") <= 5


def test_the_defaults_give_up_in_the_end(clock):
    with closed_port() as url, pytest.raises(mmload.StorageError, match="patience="):
        mmload.Dataset(f"{url}/a.bin")
    assert 120 < clock.seconds < 160


def test_a_wrong_key_is_not_waited_for_and_a_revoked_one_briefly(clock):
    status = 403
    with scripted(lambda _: (status, {}, b"x")) as server:
        with pytest.raises(mmload.StorageError, match="403"):
            remote(server, "a.bin", None)
        assert clock.seconds == 0
        status = 200
        dataset = remote(server, "a.bin", None)
        status = 403
        with pytest.raises(mmload.StorageError, match=r"403.*credentials"):
            dataset[0]["bin"]
    assert 5 < clock.seconds < 20


@pytest.mark.parametrize(("status", "most"), [(404, 0), (403, 0), (500, 13), (503, 13)])
def test_a_dead_link_on_a_healthy_host_is_not_waited_for(clock, status, most):
    with (
        scripted(lambda asked: (status if "dead" in asked.path else 200, {}, b"x")) as server,
        reading(rows_of([f"{server.url}/a.bin", f"{server.url}/dead.bin"], None)) as read,
    ):
        read(0)
        with pytest.raises(mmload.SampleError, match=str(status)):
            read(1)
    assert clock.seconds <= most


def test_a_host_that_never_answered_is_not_waited_for(clock):
    with closed_port() as url, pytest.raises(mmload.SampleError):
        contents(rows_of([f"{url}/a.bin"], None), threads=0)
    assert clock.seconds < 1


def test_the_host_of_the_root_is_no_dead_link(clock):
    with closed_port() as url, pytest.raises(mmload.StorageError):
        contents(mmload.Dataset([{"bin": "a.bin"}], root=url), threads=0)
    assert clock.seconds > 120


def test_one_of_many_hosts_that_goes_for_good_is_waited_for_once(clock):
    with contextlib.ExitStack() as running, scripted(lambda _: (200, {}, b"x")) as staying:
        going = running.enter_context(scripted(lambda _: (200, {}, b"x")))
        with reading(rows_of([f"{staying.url}/a.bin", f"{going.url}/a.bin"], None)) as read:
            assert (read(0), read(1)) == (b"x", b"x")
            running.close()
            for _ in range(3):
                with pytest.raises(mmload.SampleError):
                    read(1)
    assert 120 < clock.seconds < 160


def test_one_of_two_hosts_is_waited_for_though_it_never_answered(http_server, tmp_path):
    write_loose(tmp_path)
    up, down = http_server(tmp_path), http_server(tmp_path)
    urls = [f"{server.url}/files/{n:02}.bin" for server in (up, down) for n in range(4)]
    with outage(down, 503):
        assert len(contents(rows_of(urls, PATIENT), threads=0, on_error="skip")) == 8


@pytest.mark.parametrize("status", [500, 403])
def test_a_row_is_not_blamed_whenever_the_outage_ends(status):
    statuses = []
    with (
        scripted(lambda _: (statuses.pop() if statuses else 200, {}, b"x")) as server,
        reading(rows_of([f"{server.url}/a.bin"], PATIENT)) as read,
    ):
        for length in range(12):
            statuses[:] = [status] * length
            assert read(0) == b"x"


def test_a_row_is_not_blamed_while_every_body_is_cut(clock):
    def answer(_):
        return 200, {"Content-Length": 2}, b"x" if clock.seconds < mended_at else b"xy"

    mended_at = 0
    with scripted(answer) as server, reading(rows_of([f"{server.url}/a.bin"], None)) as read:
        read(0)
        mended_at = 120
        assert read(0) == b"xy"


def mocked_rows(count, answer, retry=None):
    """Return rows on one host, whose bytes are those of `await answer(number)`."""

    class Store(mmload.Adapter):
        schemes = ("mock",)
        stat = list = None

        async def read(self, url, start, stop, version):
            return await answer(int(url.split("/")[3]))

    class Plugin:
        @mmload.hookimpl
        def mmload_adapters(self):
            return [Store]

    rows = [{"bin": f"mock://host/{number}/a.bin"} for number in range(count)]
    return mmload.Dataset(rows, retry=retry, plugins=[Plugin()])


def test_a_row_is_not_blamed_while_others_fail_and_recover():
    tries, may_pass, has_passed = collections.Counter(), asyncio.Semaphore(0), asyncio.Semaphore(0)

    async def answer(number):
        tries[number] += 1
        if number == 0 and tries[0] <= 5:  # Before each of its failures, another row recovers.
            may_pass.release()
            await has_passed.acquire()
            raise OSError("bad gateway")
        if tries[number] <= 2:
            raise OSError("bad gateway")
        if tries[number] == 3:
            await may_pass.acquire()
            has_passed.release()
        return b"x"

    assert contents(mocked_rows(6, answer, PATIENT), batch_size=6) == [b"x"] * 6


def test_a_quota_that_others_use_up_is_waited_for_again(clock):
    served = []

    async def answer(number):
        if number in served or clock.seconds < 60 * len(served):  # One request a minute.
            vars(error := OSError("too many"))["is_busy"] = True
            raise error
        served.append(number)
        return b"x"

    assert contents(mocked_rows(6, answer), batch_size=6) == [b"x"] * 6
    assert clock.seconds >= 300


@pytest.mark.parametrize(
    ("layout", "fault", "options"),
    [
        ("shards", 503, {}),
        ("loose", "expired", {"threads": 0}),
        ("csv", "drop", {"threads": 0}),
        ("csv", 500, {}),
    ],
)
def test_an_epoch_waits(http_server, tmp_path, layout, fault, options):
    name = LAYOUTS[layout](tmp_path)
    server = http_server(tmp_path)
    dataset = remote(server, name, PATIENT)
    with outage(server, fault):
        arrived = contents(dataset, on_error="skip", **options)
    assert arrived == [content(number) for number in range(len(dataset))]


def test_a_stream_waits_at_opening_and_later(http_server, tmp_path):
    name = write_shards(tmp_path)
    server = http_server(tmp_path)
    with outage(server, 503):
        stream = mmload.Stream(f"{server.url}/{name}", retry=PATIENT)
    with outage(server, "drop"):
        assert len(contents(stream)) == 12


def test_a_listing_waits(s3_server, tmp_path):
    write_loose(tmp_path)
    server = s3_server(tmp_path)
    with outage(server, "expired"):
        assert len(remote(server, "files", PATIENT)) == 6


def test_a_name_that_stops_resolving_is_waited_for(http_server, tmp_path, monkeypatch):
    def resolve(host, *arguments, **options):
        if is_down and not log:
            raise socket.gaierror(socket.EAI_AGAIN, "Temporary failure in name resolution")
        return real("127.0.0.1", *arguments, **options)

    real, is_down, name = socket.getaddrinfo, False, write_csv(tmp_path)
    monkeypatch.setattr(socket, "getaddrinfo", resolve)
    monkeypatch.setattr("aiohttp.connector.DefaultResolver", aiohttp.ThreadedResolver)
    url = http_server(tmp_path).url.replace("127.0.0.1", "localhost")
    dataset, is_down = mmload.Dataset(f"{url}/{name}", retry=PATIENT), True
    with when_logged(lambda: None) as log:
        assert len(contents(dataset, on_error="skip")) == 6
    assert "name resolution" in log[0]


def test_a_dripping_body_is_fetched_again(http_server, tmp_path):
    name = write_loose(tmp_path, 1)
    server = http_server(tmp_path)
    dataset = remote(server, name, HASTY)
    server.inject("drip", times=1)
    assert contents(dataset) == [content(0)]


def test_dripping_is_no_progress(http_server, tmp_path):
    server = http_server(write_files(tmp_path, {"a.bin": content(0)}))
    server.inject("drip")
    dataset = rows_of([f"{server.url}/a.bin"], mmload.Retry(timeout=0.6, attempts=1))
    with pytest.raises(mmload.SampleError, match=r"came for 0.6 s"):
        contents(dataset)


@pytest.mark.parametrize("kind", [mmload.Dataset, mmload.Stream])
def test_the_stall_warning_names_the_file(http_server, tmp_path, kind):
    server = http_server(tmp_path)
    data = kind(f"{server.url}/{write_shards(tmp_path, 1)}?sig=hush")
    server.inject("drip")
    loader = mmload.Loader(data, FIELDS, stall_warning=0.01)
    with (
        when_logged(lambda: "0.tar" in log[-1] and loader.close()) as log,
        pytest.raises(mmload.Error, match="closed"),
    ):
        samples_in(loader)
    assert f"on {server.url}/0.tar, at:" in log[-1]
