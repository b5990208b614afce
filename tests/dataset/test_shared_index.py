"""The index that `mmload index` writes, as a `Dataset` uses it."""

import concurrent.futures
import gzip
import os
import pickle
import shutil
import types
from pathlib import Path

import pytest

import mmload
from mmload.testing import http_server, s3_server
from tests.dataset.indexed import NoScans, index, texts, texts_of, write_shards
from tests.making import load_all, write_tar
from tests.watching import Threads

ALL = texts_of(0, 1, 2)
UNSCANNED = {"plugins": [NoScans()]}


@pytest.fixture
def data(tmp_path, cache_folder):
    """Indexed shards, on a machine that has kept nothing of them."""
    index(write_shards(tmp_path / "data"))
    shutil.rmtree(cache_folder)
    return tmp_path / "data"


@pytest.fixture
def copy(data, tmp_path):
    return shutil.copytree(data, tmp_path / "copy", copy_function=shutil.copyfile)


@pytest.fixture
def server(data):
    with http_server(data) as server:
        yield server


def remote(server, shards="{0..2}.tar", **options):
    return mmload.Dataset(f"{server.url}/{shards}", **{"scan_limit": 0} | options)


def table_reads(server):
    return [r for r in server.requests if r.path.endswith(".tables") and r.method == "GET"]


def overwrite(shard, members):
    size, time = shard.stat().st_size, shard.stat().st_mtime + 10
    os.utime(write_tar(shard, members), (time, time))
    assert shard.stat().st_size == size


@pytest.mark.parametrize("source", [Path, lambda d: d / "*", lambda d: sorted(d.iterdir())])
def test_the_index_is_found_and_is_no_data_itself(data, source):
    assert texts(source(data), **UNSCANNED) == ALL


def test_it_serves_a_subset_in_a_folder_further_down(tmp_path, cache_folder):
    write_shards(tmp_path / "a"), write_shards(tmp_path / "b")
    index(tmp_path / "*/*.tar")
    shutil.rmtree(cache_folder)
    assert texts(tmp_path / "b/{2,0}.tar", **UNSCANNED) == texts_of(2, 0)


def test_it_serves_a_copy(copy):
    assert texts(copy, **UNSCANNED) == ALL


def test_it_serves_a_copy_on_s3(data):
    with s3_server(data) as s3:
        assert texts(s3.url, storage_options=s3.storage_options, scan_limit=0) == ALL


def test_it_is_written_to_s3(tmp_path, cache_folder):
    with s3_server(write_shards(tmp_path)) as s3:
        index(s3.url, storage_options=s3.storage_options)
        shutil.rmtree(cache_folder)
        assert texts(s3.url, storage_options=s3.storage_options, scan_limit=0) == ALL


def test_a_loader_over_http_leaves_no_threads(server):
    threads = Threads()
    dataset = remote(server)
    assert load_all(dataset, {"txt": mmload.Text()})["txt"] == ALL
    assert threads.end()


def test_it_may_lie_elsewhere(tmp_path, cache_folder):
    with http_server(write_shards(tmp_path / "data")) as server:
        index(f"{server.url}/{{0..2}}.tar", "--index", tmp_path / "index")
        shutil.rmtree(cache_folder)
        assert texts(f"{server.url}/1.tar", index=tmp_path / "index", scan_limit=0) == texts_of(1)


def test_a_missing_index_that_was_named_is_an_error(data):
    with pytest.raises(mmload.DatasetError, match=r"no index at .*mmload index"):
        mmload.Dataset(data, index=data / "typo")


def test_a_denied_index_is_none(server, caplog):
    server.inject(403, path="mmload-index.*")
    assert (len(remote(server, scan_limit=None)), caplog.text) == (9, "")


def test_the_fingerprint_is_the_same_and_loads_no_table(server, tmp_path):
    plain = mmload.Dataset(write_shards(tmp_path / "plain"))
    assert remote(server)._table.fingerprint() == plain._table.fingerprint()
    assert not table_reads(server)


def test_a_sample_loads_only_its_own_table(server, data):
    remote(server)[0]
    (tables,) = data.glob("*.tables")
    assert [read.bytes_sent for read in table_reads(server)] == [tables.stat().st_size / 3]


def test_many_tables_take_few_requests(tmp_path):
    index(write_shards(tmp_path, 32))
    with http_server(tmp_path) as server:
        list(remote(server, "{0..31}.tar"))
        assert len(table_reads(server)) < 10


def test_a_views_tables_can_be_loaded_at_once(server):
    view = remote(server).select([8, 0])
    with view._storage.briefly() as storage:
        view._table.prepare([0, 1], storage)
    assert ([sample.key for sample in view], len(table_reads(server))) == (["2-2", "0-0"], 1)


def test_threads_may_load_tables_of_a_pickled_copy(data):
    dataset = pickle.loads(pickle.dumps(mmload.Dataset(data)))
    with concurrent.futures.ThreadPoolExecutor(9) as pool:
        assert list(pool.map(lambda n: dataset[n]["txt"].decode(), range(9))) == ALL


@pytest.mark.parametrize("place", ["data", "copy"])
def test_a_shard_of_the_same_size_is_scanned_again(request, place):
    folder = request.getfixturevalue(place)
    overwrite(folder / "1.tar", {"new.txt": "new"})
    assert texts(folder) == [*texts_of(0), "new", *texts_of(2)]


@pytest.mark.parametrize("is_copy", [False, True])
def test_a_change_in_the_middle_of_a_known_shard_is_noticed(tmp_path, is_copy):
    members = {f"{n}.txt": "9" for n in range(20)}
    folder = write_shards(tmp_path / "data", 0)
    index(write_tar(folder / "0.tar", members))
    if is_copy:
        texts(folder := shutil.copytree(folder, tmp_path / "copy"))
    overwrite(folder / "0.tar", members | {"10.txt": "10"})
    assert texts(folder)[10] == "10"


def test_another_key_rule_is_not_believed(tmp_path):
    index(write_tar(tmp_path / "a.tar", {"cat.0.txt": ""}))
    assert mmload.Dataset(tmp_path, key="last_dot")[0].key == "cat.0"


@pytest.mark.parametrize("file", ["*.catalogue", "*.tables"])
@pytest.mark.parametrize("damage", [lambda d: d[:-9], lambda d: d[:60] + b"???" + d[63:]])
def test_a_damaged_index_is_not_believed(data, file, damage, caplog):
    (path,) = data.glob(file)
    path.write_bytes(damage(path.read_bytes()))
    assert texts(data) == ALL
    assert "Run `mmload index` again" in caplog.text


def test_a_later_format_is_refused(data):
    path = data / "mmload-index.catalogue"
    path.write_bytes(path.read_bytes()[:8] + b"\x02" + path.read_bytes()[9:])
    with pytest.raises(mmload.DatasetError, match="newer mmload"):
        mmload.Dataset(data, index=data)


def test_a_key_that_a_later_release_adds_is_passed_over(data):
    whole = (path := data / "mmload-index.catalogue").read_bytes()
    text = gzip.decompress(whole[12:]).replace(b'"samples"', b'"later":1,"samples"')
    path.write_bytes(whole[:12] + gzip.compress(text))
    assert texts(data, **UNSCANNED) == ALL


def test_an_index_of_format_1_still_opens(tmp_path):
    # A copy, since at the very path where it was indexed, a new checkout counts as a change.
    folder = shutil.copytree(Path(__file__).with_name("shared-index-1"), tmp_path / "copy")
    assert texts(folder, **UNSCANNED) == texts_of(0)


class Copy(mmload.Adapter):
    """Serves the index of format 1 under a name and a version that never change, and no shard."""

    schemes = ("copy",)

    def path_of(self, url):
        return Path(__file__).with_name("shared-index-1") / url.rpartition("/")[2]

    async def stat(self, url):
        return mmload.Entry(url, self.path_of(url).stat().st_size, "1")

    async def list(self, url, depth, token):
        return [], None

    async def read(self, url, start, stop, version):
        assert not url.endswith(".tar"), "the copy's ends were read again"
        return self.path_of(url).read_bytes()[start:stop]


def test_a_list_of_known_copies_of_format_1_still_opens(cache_folder):
    shutil.copytree(Path(__file__).with_name("copies-1"), cache_folder / "copies-1")
    plugin = types.SimpleNamespace(mmload_adapters=mmload.hookimpl(lambda: [Copy]))
    assert len(mmload.Dataset("copy://b/0.tar", plugins=[plugin], scan_limit=0)) == 3
