"""Scans of remote shards, their limit, and shards that turn out bad."""

import os
import threading

import filelock
import pytest

import mmload
from mmload.testing import http_server
from tests.dataset.indexed import texts, texts_of, write_shards
from tests.making import write_tar
from tests.watching import when_logged


@pytest.fixture
def server(tmp_path):
    with http_server(write_shards(tmp_path)) as server:
        yield server


def shard_reads(server):
    return [r for r in server.requests if r.method == "GET" and r.path.endswith(".tar")]


def test_too_much_to_scan_is_refused_beforehand(server):
    with pytest.raises(mmload.DatasetError, match=r"mmload index.*Stream"):
        mmload.Dataset(f"{server.url}/{{0..2}}.tar", scan_limit="25kB")
    assert sum(read.bytes_sent for read in shard_reads(server)) <= 3


def test_kept_and_local_shards_do_not_count_against_the_limit(server, tmp_path):
    mmload.Dataset(f"{server.url}/0.tar")
    assert len(mmload.Dataset([f"{server.url}/0.tar", tmp_path / "1.tar"], scan_limit=0)) == 6


@pytest.mark.parametrize("query", ["X-Amz-Date={0}&X-Amz-Signature={0}", "se={0}&sig={0}"])
def test_a_new_signature_needs_no_new_scan(server, query):
    mmload.Dataset(f"{server.url}/0.tar?{query.format(1)}")
    assert len(mmload.Dataset(f"{server.url}/0.tar?{query.format(2)}", scan_limit=0)) == 3


def test_another_query_is_another_shard(server):
    mmload.Dataset(f"{server.url}/0.tar?revision=1")
    with pytest.raises(mmload.DatasetError, match="scan_limit"):
        mmload.Dataset(f"{server.url}/0.tar?revision=2", scan_limit=0)


def test_a_remote_shard_that_was_overwritten_gives_fresh_bytes(server, tmp_path):
    os.utime(tmp_path / "0.tar", (1, 1))
    texts(f"{server.url}/0.tar")
    write_tar(tmp_path / "0.tar", {"new.txt": "new"})
    assert texts(f"{server.url}/0.tar") == ["new"]


def test_small_members_are_scanned_in_few_requests(server, tmp_path):
    write_tar(tmp_path / "a.tar", {f"{n}.txt": str(n % 10) * 9000 for n in range(500)})
    dataset = mmload.Dataset(f"{server.url}/a.tar")
    assert len(shard_reads(server)) < 10
    assert (len(dataset), dataset[-1]["txt"]) == (500, b"9" * 9000)


def test_large_members_are_leapt_over(server, tmp_path):
    write_tar(tmp_path / "a.tar", {f"{n}.bin": bytes(8 * 2**20) for n in range(2)})
    mmload.Dataset(f"{server.url}/a.tar")
    assert server.bytes_sent < 4 * 2**20


def test_a_server_without_ranges_leads_to_stream(tmp_path):
    with (
        http_server(write_shards(tmp_path), ranges=False) as server,
        pytest.raises(mmload.Error, match="Stream"),
    ):
        mmload.Dataset(f"{server.url}/0.tar", on_bad_shard="skip")


def test_a_long_wait_for_another_scan_is_logged(tmp_path, cache_folder, monkeypatch):
    monkeypatch.setattr("mmload.dataset.kept_indexes._FIRST_PATIENCE", 0.01)
    mmload.Dataset(write_shards(tmp_path, 1))
    (kept,) = [path for path in cache_folder.glob("*/*") if not path.suffix]
    kept.unlink()
    lock = filelock.FileLock(kept.with_suffix(".lock"), thread_local=False)
    holder = threading.Thread(target=lock.acquire)
    holder.start(), holder.join()
    with when_logged(lock.release) as messages:
        mmload.Dataset(tmp_path)
    assert "Waiting for another process" in messages[0]


@pytest.mark.parametrize(
    "spoil", [os.remove, lambda p: os.truncate(p, 700), lambda p: p.write_bytes(b"?" * 10240)]
)
def test_a_bad_shard_is_skipped_logged_and_listed(server, tmp_path, spoil, caplog):
    spoil(tmp_path / "1.tar")
    dataset = mmload.Dataset(f"{server.url}/{{0..2}}.tar?sig=secret", on_bad_shard="skip")
    assert [sample["txt"].decode() for sample in dataset] == texts_of(0, 2)
    assert dataset.select([0]).map(dict).skipped_shards == [f"{server.url}/1.tar"]
    assert "1.tar" in caplog.text and "secret" not in caplog.text


def test_a_loaders_stats_show_the_skipped_shards(tmp_path):
    dataset = mmload.Dataset([write_shards(tmp_path) / "0.tar", "9.tar"], on_bad_shard="skip")
    with mmload.Loader(dataset, {"key": mmload.Key()}) as loader:
        assert "bad shards left out: 1" in str(loader.stats())


def test_a_missing_shard_in_a_list_is_skipped(tmp_path):
    paths = [write_shards(tmp_path) / "0.tar", tmp_path / "9.tar"]
    assert mmload.Dataset(paths, on_bad_shard="skip").skipped_shards == [str(paths[1])]


def test_an_outage_is_never_skipped(server):
    server.inject(503, path="1.tar", method="GET")
    with pytest.raises(mmload.StorageError):
        mmload.Dataset(
            f"{server.url}/{{0..2}}.tar", on_bad_shard="skip", retry=mmload.Retry(attempts=1)
        )


@pytest.mark.parametrize("source", ["{0..1}.tar", "{1..2}.tar"])
def test_no_good_shard_is_an_error(tmp_path, source):
    (tmp_path / "0.tar").write_bytes(b"?")
    with pytest.raises(mmload.DatasetError, match=r"1\.tar"):
        mmload.Dataset(tmp_path / source, on_bad_shard="skip")


@pytest.mark.parametrize("option", [{"on_bad_shard": "ignore"}, {"scan_limit": "a lot"}])
def test_a_bad_option_is_named(tmp_path, option):
    with pytest.raises(ValueError, match=next(iter(option))):
        mmload.Dataset(tmp_path, **option)
