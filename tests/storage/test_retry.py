"""What passing faults, outages, changes and dead links do to an epoch."""

import email.utils
import logging
import re
import time

import pytest

import mmload
from tests.making import write_files, write_tar
from tests.storage.serving import (
    FIELDS,
    HASTY,
    LAYOUTS,
    closed_port,
    content,
    contents,
    epoch,
    remote,
    rows_of,
    samples_in,
    scripted,
    write_csv,
    write_loose,
    write_shards,
)


def overwrite(server, path):
    if hasattr(server, "upload"):
        server.upload(path.name, path.read_bytes())


@pytest.mark.parametrize("layout", ["shards", "loose", "csv"])
def test_faults_on_half_of_all_requests_change_no_batch(serve, tmp_path, layout):
    name = LAYOUTS[layout](tmp_path)
    server = serve(tmp_path)
    server.inject(500, 503, 429, "drop", "cut", "stall_body", "stall", every=2)
    stormy = epoch(remote(server, name, HASTY), shuffle=True, run_size="3KB")
    server.clear()
    assert stormy == epoch(remote(server, name), shuffle=True, run_size="3KB")


def test_a_cut_transfer_goes_on_where_it_broke(serve, tmp_path):
    server = serve(write_files(tmp_path, {"a.bin": content(0, 100_000)}))
    dataset = remote(server, "a.bin")
    server.clear()
    server.inject("cut", times=3)
    assert contents(dataset) == [content(0, 100_000)]
    assert server.bytes_sent < 190_000


def test_attempts_are_all_the_requests_there_are(serve, tmp_path):
    server = serve(write_files(tmp_path, {"a.bin": b"x"}))
    dataset = remote(server, "a.bin", mmload.Retry(attempts=3, backoff=0))
    server.clear()
    server.inject(503)
    with pytest.raises(mmload.StorageError, match=r"a\.bin.*503.*3 times"):
        epoch(dataset)
    assert len(server.requests) == 3


def test_retry_after_is_waited_for(serve, tmp_path):
    server = serve(write_files(tmp_path, {"a.bin": b"x"}))
    dataset = remote(server, "a.bin")
    dataset[0]["bin"]
    server.inject(429, times=1, retry_after=0.3)
    start = time.monotonic()
    assert dataset[0]["bin"] == b"x"
    assert time.monotonic() - start >= 0.3


def test_retry_after_may_be_a_date(http_server, tmp_path):
    server = http_server(write_files(tmp_path, {"a.bin": b"x"}))
    due = int(time.time() + 1.2)
    server.inject(503, times=1, retry_after=email.utils.formatdate(due, usegmt=True))
    remote(server, "a.bin")
    assert time.time() >= due


def test_pauses_differ(http_server, tmp_path, caplog):
    caplog.set_level(logging.DEBUG, "mmload")
    server = http_server(tmp_path)
    dataset = remote(server, write_loose(tmp_path, 12))
    server.inject(429, every=2, retry_after=0.1)
    epoch(dataset)
    assert len(set(re.findall(r"again in ([\d.]+) s", caplog.text))) > 1


def test_an_ignored_range_names_stream(serve, tmp_path):
    name = write_shards(tmp_path)
    server = serve(tmp_path)
    dataset = remote(server, name)
    server.inject("ignore_range")
    with pytest.raises(mmload.StorageError, match="Stream"):
        epoch(dataset, on_error="skip")


@pytest.mark.parametrize(("layout", "fault"), [("shards", 503), ("loose", 403), ("csv", 503)])
def test_an_outage_is_never_skipped(serve, tmp_path, layout, fault):
    name = LAYOUTS[layout](tmp_path, 2)
    server = serve(tmp_path)
    dataset = remote(server, name, mmload.Retry(attempts=2, backoff=0))
    server.inject(fault)
    with pytest.raises(mmload.StorageError, match=str(fault)):
        epoch(dataset, on_error="skip")


def test_an_outage_behind_rows_is_never_skipped(http_server, tmp_path):
    write_loose(tmp_path)
    server = http_server(tmp_path)
    dataset = rows_of([f"{server.url}/files/{n:02}.bin" for n in range(6)])
    with mmload.Loader(dataset, FIELDS, on_error="skip") as loader:
        list(loader)
        server.inject("drop")
        with pytest.raises(mmload.StorageError):
            list(loader)


def test_an_unreachable_s3_endpoint_is_never_skipped():
    with closed_port() as url, pytest.raises(mmload.StorageError, match="connect"):
        epoch(rows_of(["s3://b/a.bin"], endpoint_url=url), on_error="skip")


def test_a_changed_shard_is_never_skipped(serve, tmp_path):
    shard = write_tar(tmp_path / "0.tar", {"a.bin": b"old"})
    server = serve(tmp_path)
    dataset = remote(server, "0.tar")
    overwrite(server, write_tar(shard, {"a.bin": b"new"}))
    with pytest.raises(mmload.StorageError, match=r"0\.tar has changed"):
        epoch(dataset, on_error="skip")


def test_a_shard_overwritten_between_runs_is_read_afresh(serve, tmp_path):
    shard = write_tar(tmp_path / "0.tar", {"a.bin": b"old"})
    server = serve(tmp_path)
    remote(server, "0.tar")
    overwrite(server, write_tar(shard, {"b.bin": b"newer"}))
    assert epoch(remote(server, "0.tar")) == [("b", b"newer")]


def test_a_rows_file_that_changes_between_tries_is_never_mixed():
    answers = [(200, {}, b"newer!"), (200, {"Content-Length": 6}, b"old")]
    with scripted(lambda request: answers.pop()) as server:
        dataset = rows_of([f"{server.url}/a.bin"])
        try:
            assert contents(dataset) == [b"newer!"]
        except mmload.StorageError as error:
            assert "changed" in str(error)


def test_missing_files_are_skipped_after_one_try(serve, tmp_path):
    write_csv(tmp_path)
    (tmp_path / "files/03.bin").unlink()
    server = serve(tmp_path)
    assert len(epoch(remote(server, "rows.csv"), on_error="skip")) == 5
    assert sum(each.path.endswith("03.bin") for each in server.requests) == 1


@pytest.mark.parametrize("fault", [403, 410, 500, "drop"])
def test_a_dead_link_on_a_live_host_is_skipped(http_server, tmp_path, fault):
    server = http_server(tmp_path)
    server.inject(fault, path="files/03.bin")
    assert len(epoch(remote(server, write_csv(tmp_path)), on_error="skip")) == 5


def test_a_dead_host_gets_few_tries():
    with closed_port() as url, pytest.raises(mmload.SampleError, match="tried 3 times"):
        epoch(rows_of([f"{url}/a.bin"]))


@pytest.mark.parametrize(("rate", "delivered"), [(0.02, None), (0.2, 173)])
def test_many_dead_links_need_a_higher_error_rate(http_server, tmp_path, rate, delivered):
    server = http_server(write_files(tmp_path, {"a.bin": b"x"}))
    with closed_port() as dead:
        urls = [f"{dead if n % 15 in (0, 7) else server.url}/a.bin" for n in range(200)]
        options = {"batch_size": 20, "on_error": "skip", "max_error_rate": rate}
        with mmload.Loader(rows_of(urls), FIELDS, **options) as loader:
            if delivered:
                assert len(samples_in(loader)) == delivered
            else:
                with pytest.raises(mmload.SampleError, match="max_error_rate"):
                    list(loader)
