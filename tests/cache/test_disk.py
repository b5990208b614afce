"""The disk cache: across runs and processes, and when things go wrong."""

import contextlib
import os
import shutil
import signal
import sqlite3
import time
from pathlib import Path

import pytest

import mmload
from tests.cache.epochs import PART, echoes, epochs, loader_of
from tests.making import write_tar

FIXTURE = Path(__file__).with_name("bytes-1.sqlite")


@pytest.fixture
def folder(tmp_path):
    return tmp_path / "disk"


@pytest.fixture
def store(folder):
    return folder / "bytes-1" / "store.sqlite"


def disk(folder, size="9MB"):
    return mmload.Cache(disk=size, directory=folder)


def size_of(folder):
    return sum(path.stat().st_size for path in folder.rglob("*") if path.is_file())


def warnings_in(caplog):
    return [record.message for record in caplog.records if record.levelname == "WARNING"]


def forked(function):
    """Start a function in a child, whose exit status is 0 if it returns something true."""
    if pid := os.fork():
        return pid
    try:
        os._exit(0 if function() else 1)
    finally:
        os._exit(2)


def status_of(pid):
    return os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1])


def test_a_later_run_hits_whatever_its_order_runs_and_ranks(shard, server, folder):
    dataset, options = mmload.Dataset(shard), {"seed": 5, "run_size": 7 * PART, "world_size": 3}
    expected, _ = epochs(dataset, None, rank=1, **options)
    epochs(dataset, disk(folder))
    server.clear()
    assert epochs(dataset, disk(folder), rank=1, **options)[0] == expected
    assert not server.requests


def test_a_later_run_hits_its_share_in_its_first_epoch(shard, folder):
    hits = [epochs(shard, disk(folder, 50 * PART), seed=run)[1].disk_hits for run in range(4)]
    assert min(hits[1:]) >= 40


def test_misses_are_still_merged(shard, server, folder):
    dataset = mmload.Dataset(shard)
    epochs(dataset, disk(folder, 50 * PART), window_size=10 * PART)
    requests = []
    for cache in (disk(folder, 50 * PART), None):
        server.clear()
        epochs(dataset, cache, window_size=10 * PART, seed=1)
        requests.append(len(server.requests))
    assert requests[0] < requests[1]


def test_local_files_are_not_copied(shard, served, folder):
    epochs(served / "a.tar", disk(folder))
    assert not folder.exists()


def test_the_default_directory_is_the_cache_folder(shard, cache_folder):
    epochs(shard, mmload.Cache(disk="9MB"))
    assert size_of(cache_folder / "bytes-1") > 200 * PART


@pytest.mark.parametrize(
    ("first", "second", "hits"),
    [
        ("X-Amz-Date=1&X-Amz-Signature=a", "X-Amz-Date=2&X-Amz-Signature=b", 1),
        ("id=1&se=1&sig=a", "id=1&se=2&sig=b", 1),
        ("id=1&sig=a", "id=2&sig=a", 0),
        ("se=1", "se=2", 0),
    ],
)
def test_only_a_signature_is_left_out_of_the_key(served, server, folder, first, second, hits):
    (served / "a.bin").write_bytes(b"a")
    for query in (first, second):
        _, stats = epochs([{"bin": f"{server.url}/a.bin?{query}"}], disk(folder))
    assert stats.disk_hits == hits


@pytest.mark.parametrize("kind", ["memory", "disk"])
@pytest.mark.parametrize(("option", "hits"), [("secret", 2), ("endpoint_url", 0)])
def test_endpoints_are_told_apart_but_not_credentials(kind, option, hits):
    cache = mmload.Cache(**{kind: "1MB"})
    epochs(echoes(**{option: "one"}), cache)
    assert epochs(echoes(**{option: "two"}), cache)[1].cache_hits == hits


def test_a_file_with_no_version_is_fetched_again_after_a_day(served, server, folder, monkeypatch):
    rows, now = [{"bin": f"{server.url}/a.bin"}], time.time
    (served / "a.bin").write_bytes(b"old")
    epochs(rows, disk(folder))
    (served / "a.bin").write_bytes(b"new")
    monkeypatch.setattr(time, "time", lambda: now() + 25 * 3600)
    assert epochs(rows, disk(folder))[0] == [{"data": [b"new"]}]


def test_an_entry_whose_expiry_is_damaged_is_fetched_again(served, server, folder, store):
    rows = [{"bin": f"{server.url}/a.bin"}]
    (served / "a.bin").write_bytes(b"old")
    epochs(rows, disk(folder))
    (served / "a.bin").write_bytes(b"new")
    with contextlib.closing(sqlite3.connect(store)) as db, db:
        db.execute("UPDATE contents SET expires = 2 * expires")
    assert epochs(rows, disk(folder))[0] == [{"data": [b"new"]}]


def test_the_first_format_is_still_read(folder, store):
    store.parent.mkdir(parents=True)
    shutil.copy(FIXTURE, store)
    batches, stats = epochs(echoes(), disk(folder))
    assert (batches, stats.disk_hits) == (epochs(echoes(), None)[0], 2)


def test_a_smaller_bound_shrinks_the_store(shard, folder):
    epochs(shard, disk(folder))
    epochs(echoes(), disk(folder, "300KB"))
    assert size_of(folder) <= 300_000 + 2**15


def test_forked_processes_share_one_bound(shard, folder, caplog):
    dataset, cache = mmload.Dataset(shard), disk(folder, "600KB")
    expected, _ = epochs(dataset, None, 2, threads=0)
    epochs(echoes(), cache)  # So the store is open when the parent forks.

    def run():
        return epochs(dataset, cache, 2, threads=0)[0] == expected and not warnings_in(caplog)

    assert [status_of(pid) for pid in [forked(run) for _ in range(3)]] == [0, 0, 0]
    assert 500_000 < size_of(folder) <= 600_000 + 2**15


def test_a_process_killed_while_it_writes_harms_no_later_run(shard, folder, store):
    expected, _ = epochs(shard, disk(folder))

    def die_writing():
        db = sqlite3.connect(store)
        db.execute("PRAGMA cache_size = 1")
        db.execute("UPDATE contents SET data = zeroblob(9000)")
        os.kill(os.getpid(), signal.SIGKILL)

    assert status_of(forked(die_writing)) == -signal.SIGKILL
    batches, stats = epochs(shard, disk(folder))
    assert (batches, stats.disk_hits) == (expected, 200)


@pytest.mark.parametrize(
    "damage",
    [
        lambda data: data[: len(data) // 2],
        lambda data: data[::-1],
        lambda data: data[:4096] + bytes(len(data) - 4096),
    ],
    ids=["cut", "no database", "zeroed"],
)
def test_a_damaged_store_begins_again(shard, folder, store, damage):
    expected, _ = epochs(shard, None)
    filling = forked(lambda: epochs(shard, disk(folder), threads=0) and status_of(forked(int)))
    assert status_of(filling) == 0  # Its last fork closed the store, which leaves one file.
    store.write_bytes(damage(store.read_bytes()))
    assert epochs(shard, disk(folder))[0] == expected
    epochs(shard, disk(folder))
    assert epochs(shard, disk(folder))[1].disk_hits == 200


def test_the_folder_may_be_deleted_during_a_run(shard, folder):
    with loader_of(shard, disk(folder)) as loader:
        list(loader)
        shutil.rmtree(folder)
        list(loader)
        list(loader)
    assert loader.stats().disk_hits == 200


def test_an_unwritable_directory_warns_once(shard, folder, caplog):
    folder.write_text("a file is in the way")
    assert epochs(shard, disk(folder), 2)[0] == epochs(shard, None, 2)[0]
    assert ["disk cache" in message for message in warnings_in(caplog)] == [True]


def test_a_full_disk_warns_once(shard, folder, caplog):
    resource = pytest.importorskip("resource")
    expected, _ = epochs(shard, None, 2)

    def run():
        resource.setrlimit(resource.RLIMIT_FSIZE, (200_000, 200_000))
        batches, _ = epochs(shard, disk(folder), 2, threads=0)
        return batches == expected and len(warnings_in(caplog)) == 1

    assert status_of(forked(run)) == 0


@pytest.mark.parametrize(("size", "refetched"), [("9MB", []), ("2MB", ["GET"])])
def test_a_streams_shard_is_held_whole_or_fetched_again(
    http_server, tmp_path, folder, size, refetched
):
    members = {f"{number}.bin": bytes([number]) * 500_000 for number in range(5)}
    write_tar(tmp_path / "a.tar", members)
    server = http_server(tmp_path, ranges=False)
    cache = mmload.Cache(disk=size, directory=folder)
    stream = mmload.Stream(f"{server.url}/a.tar")
    with mmload.Loader(stream, {"bin": mmload.Bytes()}, batch_size=5, cache=cache) as loader:
        first = list(loader)
        server.clear()
        assert list(loader) == first == [{"bin": list(members.values())}]
        assert [request.method for request in server.requests] == refetched
        assert loader.stats().disk_hits
