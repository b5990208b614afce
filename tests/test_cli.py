import shutil

import pytest
from typer.testing import CliRunner

from mmload.cli import app, main
from mmload.testing import http_server
from tests.dataset.indexed import NoScans, index, texts, texts_of, write_shards
from tests.making import write_files, write_tar


def test_demo_loads_all_four_modalities_from_a_folder_and_a_shard():
    result = CliRunner().invoke(app, ["demo"], catch_exceptions=False)
    assert result.exit_code == 0
    assert result.stdout.count("uint8 (8, 3, 224, 224)") == 2
    assert result.stdout.count("uint8 (8, 8, 3, 112, 112)") == 2
    assert result.stdout.count("float32 (8, 1, ") == 2
    assert result.stdout.count("One epoch: 48 samples") == 2


def refusal(monkeypatch, *arguments):
    monkeypatch.setattr("sys.argv", ["mmload", *map(str, arguments)])
    with pytest.raises(SystemExit) as ending:
        main()
    return ending.value.code


def test_index_says_what_it_wrote(tmp_path):
    result = CliRunner().invoke(app, ["index", str(write_shards(tmp_path))])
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


def test_index_over_http_asks_for_a_place_to_write(tmp_path, monkeypatch):
    with http_server(write_shards(tmp_path)) as server:
        assert "Pass --index" in refusal(monkeypatch, "index", f"{server.url}/0.tar")


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["typo.tar"], "not exist"),
        (["a.txt"], "no shards"),
        (["0.tar", "--index", "a.txt/below"], "cannot be written"),
    ],
)
def test_a_mistake_with_index_is_one_message(tmp_path, monkeypatch, arguments, message):
    monkeypatch.chdir(write_files(write_shards(tmp_path), {"a.txt": ""}))
    assert message in refusal(monkeypatch, "index", *arguments)
