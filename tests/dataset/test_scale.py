"""Memory and open files stay bounded as datasets grow."""

import contextlib
import json
import os
import resource

import pytest

import mmload
import mmload.testing
from tests.making import write_tar
from tests.watching import MEMORY_TRIES, bytes_held_by

COUNT = 2000


def names(count):
    return [f"class{number % 4}/sample{number:09}.txt" for number in range(count)]


def shard(folder, count):
    return write_tar(folder / "a.tar", dict.fromkeys(names(count), ""))


def class_folders(folder, count):
    for name in names(count):
        (folder / name).parent.mkdir(exist_ok=True)
        (folder / name).touch()
    return folder


def csv(folder, count):
    (folder / "a.csv").write_text("\n".join(["path", *names(count)]))
    return folder / "a.csv"


def json_lines(folder, count):
    (folder / "a.jsonl").write_text("\n".join(json.dumps({"path": n}) for n in names(count)))
    return folder / "a.jsonl"


@pytest.mark.parametrize("write", [shard, class_folders, csv, json_lines])
def test_a_first_opening_keeps_under_64_bytes_for_each_sample(tmp_path_factory, write):
    mmload.Dataset(write(tmp_path_factory.mktemp("imports"), 1))

    def held():
        source = write(tmp_path_factory.mktemp("data"), COUNT)
        size = bytes_held_by(lambda: mmload.Dataset(source))
        assert len(mmload.Dataset(source)) == COUNT
        return size

    assert any(held() / COUNT < 64 for _ in range(MEMORY_TRIES))


@contextlib.contextmanager
def few_open_files(spare):
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (len(os.listdir("/dev/fd")) + spare, hard))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_NOFILE, (soft, hard))


@pytest.mark.parametrize("kind", [mmload.Dataset, mmload.Stream])
@pytest.mark.parametrize(("remote", "spare"), [(False, 32), (True, 220)])
def test_more_shards_load_than_files_may_be_open(tmp_path, kind, remote, spare):
    """The server's sockets and files count too, since it runs in this process."""
    expected = [f"{number:03}" for number in range(spare + 20)]
    for name in expected:
        write_tar(tmp_path / f"{name}.tar", {f"{name}.txt": name})
    with mmload.testing.http_server(tmp_path) as server, few_open_files(spare):
        dataset = kind(f"{server.url if remote else tmp_path}/{{000..{expected[-1]}}}.tar")
        fields = {"text": mmload.Text("txt")}
        with mmload.Loader(dataset, fields, batch_size=16, shuffle=True) as loader:
            assert sorted(text for batch in loader for text in batch["text"]) == expected
