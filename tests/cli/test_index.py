import shutil

import pytest

from mmload.testing import http_server
from tests.dataset.indexed import NoScans, index, texts, texts_of, write_shards
from tests.making import write_files, write_tar


def test_index_says_what_it_wrote(tmp_path, cli):
    result = cli("index", write_shards(tmp_path))
    assert "9 samples in 3 shards" in result.stdout


def test_index_adds_to_what_is_there(tmp_path, cache_folder):
    index(write_shards(tmp_path) / "{0,1}.tar")
    assert index(tmp_path / "{1,2}.tar")["unchanged"] == 1
    shutil.rmtree(cache_folder)
    assert texts(tmp_path, plugins=[NoScans()]) == texts_of(0, 1, 2)


def test_index_removes_tables_that_are_no_longer_listed(tmp_path):
    index(write_shards(tmp_path, 1))
    index(write_tar(tmp_path / "0.tar", {"new.txt": "new" * 9000}))
    assert sorted(path.suffix for path in tmp_path.iterdir()) == [".catalogue", ".tables", ".tar"]


@pytest.mark.parametrize("file", ["*.catalogue", "*.tables"])
def test_index_mends_a_damaged_one(tmp_path, cache_folder, file):
    index(write_shards(tmp_path))
    (path,) = tmp_path.glob(file)
    path.write_bytes(bytes(path.stat().st_size))
    index(tmp_path)
    shutil.rmtree(cache_folder)
    assert texts(tmp_path, plugins=[NoScans()]) == texts_of(0, 1, 2)


def test_index_can_skip_bad_shards(tmp_path):
    write_files(write_shards(tmp_path), {"1.tar": "?"})
    assert index(tmp_path, "--on-bad-shard", "skip")["skipped_shards"] == [str(tmp_path / "1.tar")]


def test_index_over_http_asks_for_a_place_to_write(tmp_path, cli):
    with http_server(write_shards(tmp_path)) as server:
        assert "Pass --index" in cli("index", f"{server.url}/0.tar").code


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["typo.tar"], "not exist"),
        (["a.txt"], "no shards"),
        (["0.tar", "--index", "a.txt/below"], "cannot be written"),
    ],
)
def test_a_mistake_with_index_is_one_message(tmp_path, cli, arguments, message):
    write_files(write_shards(tmp_path), {"a.txt": ""})
    assert message in cli("index", *arguments).code
