"""The index that is kept in the cache folder."""

import concurrent.futures
import os
import zlib
from pathlib import Path

import pytest

import mmload
from tests.making import run_script, write_tar
from tests.watching import MEMORY_TRIES, bytes_held_by

# What `index-1.bin` describes.
MEMBERS = {"set/a.txt": "A", "set/é.txt": "é" * 300, "set/a.seg.png": ""}


@pytest.fixture
def shard(tmp_path):
    return write_tar(tmp_path / "a.tar", MEMBERS)


def keys(shard, **options):
    return [sample.key for sample in mmload.Dataset(shard, **options)]


def kept_index(cache_folder):
    (path,) = [path for path in cache_folder.glob("*/*") if not path.suffix]
    return path


def write_with_checksum(path, body):
    path.write_bytes(body + zlib.crc32(path.name.encode() + body).to_bytes(4, "little"))


def spoil_unnoticed(shard, size):
    """Overwrite the first bytes, so that a scan would fail, but keep the size and the time."""
    status = shard.stat()
    with shard.open("r+b") as file:
        file.write(b"?" * size)
    os.utime(shard, ns=(status.st_atime_ns, status.st_mtime_ns))


@pytest.mark.parametrize("members", [MEMBERS, {}, {"a\udce9.txt": ""}])
def test_a_shard_is_scanned_once(tmp_path, members):
    shard = write_tar(tmp_path / "a.tar", members)
    first = keys(shard)
    spoil_unnoticed(shard, 512)
    assert keys(shard) == first


def test_a_changed_shard_of_the_same_size_is_scanned_again(shard):
    os.utime(shard, (1, 1))
    keys(shard)
    assert keys(write_tar(shard, {"new.txt": ""})) == ["new"]


def test_each_key_rule_has_its_own_index(shard):
    keys(shard)
    assert keys(shard, key="last_dot") == ["set/a", "set/é", "set/a.seg"]


def test_the_index_of_another_shard_is_not_believed(shard, tmp_path, cache_folder):
    keys(write_tar(tmp_path / "b.tar", {"other.txt": "B"}))
    foreign = kept_index(cache_folder).replace(tmp_path / "foreign")
    keys(shard)
    foreign.replace(kept_index(cache_folder))
    assert keys(shard) == ["set/a", "set/é"]


def test_an_index_of_a_later_format_is_made_again(shard, cache_folder):
    expected = keys(shard)
    index = kept_index(cache_folder)
    whole = index.read_bytes()
    write_with_checksum(index, whole[:8] + b"\xff" + whole[9:-4])
    assert (keys(shard), index.read_bytes()) == (expected, whole)


def test_an_index_of_format_1_still_opens(shard, cache_folder):
    keys(shard)
    stored = Path(__file__).with_name("index-1.bin").read_bytes()
    write_with_checksum(kept_index(cache_folder), stored[:-4])
    spoil_unnoticed(shard, 512)
    assert {sample.key: dict(sample) for sample in mmload.Dataset(shard)} == {
        "set/a": {"txt": b"A", "seg.png": b""},
        "set/é": {"txt": "é".encode() * 300},
    }


def test_an_unwritable_cache_folder_costs_one_warning(shard, monkeypatch, caplog):
    monkeypatch.setenv("MMLOAD_CACHE_DIR", str(shard / "below a file"))
    assert keys(shard) == keys(shard) == ["set/a", "set/é"]
    assert caplog.text.count("Set MMLOAD_CACHE_DIR") == 1


def test_of_several_processes_one_scans(tmp_path):
    script = """
        import pathlib, sys, time, mmload

        def scan(file):
            print("scanned")
            while len(list(folder.glob("*.started"))) < 3:
                time.sleep(0.01)
            time.sleep(0.2)  # Without a lock, the others would be scanning by now.
            return [mmload.Member("a.txt", 0, 0)]

        @mmload.hookimpl
        def mmload_containers():
            return [mmload.Container(name="slow", extensions=["tar"], scan=scan)]

        folder = pathlib.Path(sys.argv[1])
        mmload.Dataset([{}])
        (folder / f"{sys.argv[2]}.started").touch()
        print(len(mmload.Dataset(folder / "a.tar", plugins=[sys.modules[__name__]])))
    """
    (tmp_path / "a.tar").touch()
    with concurrent.futures.ThreadPoolExecutor(3) as pool:
        results = pool.map(lambda number: run_script(script, tmp_path, number), range(3))
    assert sorted(result.stdout for result in results) == ["1\n", "1\n", "scanned\n1\n"]


def test_an_index_has_no_python_object_for_each_sample(tmp_path):
    shard = write_tar(tmp_path / "a.tar", {f"train/{n:08}.jpg": "" for n in range(3000)})
    assert len(mmload.Dataset(shard)) == 3000
    sizes = (bytes_held_by(lambda: mmload.Dataset(shard)) for _ in range(MEMORY_TRIES))
    assert any(size / 3000 < 40 for size in sizes)
