import errno
import json
import os
import shutil
import tarfile
from pathlib import Path
from urllib.parse import unquote

import pytest
import webdataset

import mmload
from tests.dataset.indexed import NoScans
from tests.making import jpeg, load_all, write_files, write_tar


def keys(source):
    return [sample.key for sample in mmload.Dataset(source)]


def test_samples_come_back_with_their_bytes_labels_and_keys(cli, pets):
    cli("pack", pets, "out")
    for packed, loose in zip(mmload.Dataset("out"), mmload.Dataset(pets), strict=True):
        parts = dict(loose)
        parts["cls"] = b"%d" % parts.pop("label")
        assert (unquote(packed.key), dict(packed)) == (loose.key, parts)


def test_class_names_are_kept(cli, pets):
    cli("pack", pets, "out")
    assert json.loads(Path("out/classes.json").read_text()) == ["cats", "dogs"]


@pytest.fixture
def dogs(tmp_path):
    return write_files(tmp_path / "dogs_only", {"dogs/a.jpg": jpeg()})


def test_a_split_that_lacks_a_class_can_take_the_numbers_of_another(cli, pets, dogs):
    assert "--classes" in cli("pack", pets, "train").stdout
    cli("pack", dogs, "val", "--classes", "train/classes.json")
    assert load_all("val", {"label": mmload.Label()})["label"].tolist() == [1]
    assert json.loads(Path("val/classes.json").read_text()) == ["cats", "dogs"]


def test_a_label_column_takes_the_numbers_given(cli, manifest, tmp_path):
    write_files(tmp_path, {"names.json": '["dog", "eel", "cat"]'})
    cli("pack", manifest, "out", "--classes", "names.json")
    assert load_all("out", {"label": mmload.Label()})["label"].tolist() == [2, 0, 2]


def test_numbers_that_differ_from_a_neighbours_are_pointed_out(cli, pets, dogs):
    cli("pack", pets, "train")
    assert "other numbers" in cli("pack", dogs, "val").stderr
    assert cli("pack", pets, "again", "--classes", "train/classes.json").stderr == ""


@pytest.mark.parametrize(
    ("content", "message"),
    [('["dogs"]', "lacks: cats"), ('{"cats": 0}', "not a JSON list"), ("[", "not a JSON list")],
)
def test_classes_that_do_not_fit_are_refused(cli, pets, tmp_path, content, message):
    write_files(tmp_path, {"names.json": content})
    assert message in cli("pack", pets, "out", "--classes", "names.json").code
    assert not Path("out").exists()


def test_webdataset_reads_the_shards(cli, pets):
    cli("pack", pets, "out")
    samples = webdataset.WebDataset("out/shard-000000.tar", shardshuffle=False)
    assert [each["jpg"] for each in samples] == [each["jpg"] for each in mmload.Dataset(pets)]


def test_shards_are_small_enough_and_indexed(cli, pets, cache_folder):
    assert cli("pack", pets, "out", "--shard-size", 1, "--json").json["shards"] == 6
    shutil.rmtree(cache_folder)
    assert len(mmload.Dataset("out", plugins=[NoScans()])) == 6


def test_a_manifest_keeps_its_columns(cli, manifest):
    cli("pack", manifest, "out")
    fields = {"jpg": mmload.Bytes(), "caption": mmload.Text(), "label": mmload.Label()}
    batch = load_all("out", fields | {"json": mmload.Value()})
    assert batch["jpg"] == [jpeg(1), jpeg(2), jpeg(1)]
    assert batch["caption"] == ["a cat", "see b.jpg", "7"]
    assert batch["label"].tolist() == [0, 1, 0]
    assert batch["json"][0] == {"path": "a.jpg", "caption": "a cat", "label": "cat", "weight": 1.5}


def test_several_files_of_a_row_take_their_columns_names(cli, manifest):
    write_files(manifest.parent, {"a.jsonl": '{"left": "a.jpg", "views": ["b.jpg", "a.jpg"]}'})
    cli("pack", manifest.parent / "a.jsonl", "out")
    (sample,) = mmload.Dataset("out")
    assert set(sample) == {"left.jpg", "views.0000.jpg", "views.0001.jpg", "json"}
    assert sample["views.0000.jpg"] == jpeg(2)


def test_odd_keys_come_back(cli, tmp_path):
    odd = ["../up", "/top", ".hidden/a", "__meta__/a", "50%2E", "é" * 200, "a.b/c.d"]
    write_files(tmp_path, {"a.json": json.dumps([{"id": key} for key in odd])})
    cli("pack", "a.json", "out", "--key", "id")
    assert [*map(unquote, keys("out"))] == odd


def test_keys_that_recur_stay_apart(cli, tmp_path):
    shards = [write_tar(tmp_path / f"{n}.tar", {"a.txt": str(n)}) for n in range(2)]
    cli("pack", *shards, "out")
    assert [sample["txt"] for sample in mmload.Dataset("out")] == [b"0", b"1"]


def test_shuffle_changes_only_the_order(cli, pets):
    cli("pack", pets, "plain")
    cli("pack", pets, "mixed", "--shuffle")
    assert keys("mixed") != keys("plain") == sorted(keys("mixed"))


def test_earlier_shards_are_left_alone(cli, pets, manifest):
    cli("pack", pets, "out")
    assert "is not empty" in cli("pack", manifest, "out").code
    assert len(keys("out")) == 6


def test_a_missing_file_leaves_no_shard(cli, manifest):
    (manifest.parent / "b.jpg").unlink()
    assert "sample '1'" in cli("pack", manifest, "out", "--shard-size", 1).code
    assert os.listdir("out") == []


def test_a_missing_file_can_be_skipped(cli, manifest):
    (manifest.parent / "b.jpg").unlink()
    report = cli("pack", manifest, "out", "--on-error", "skip", "--json").json
    assert ([each["key"] for each in report["bad_samples"]], keys("out")) == (["1"], ["0", "2"])


@pytest.mark.parametrize("error", [KeyboardInterrupt(), OSError(errno.ENOSPC, "No space left")])
def test_ctrl_c_or_a_full_disk_leaves_no_shard(cli, pets, monkeypatch, error):
    add, visible = tarfile.TarFile.addfile, []

    def add_until_dogs(archive, member, file):
        if member.name.startswith("dogs"):
            visible.extend(Path("out").rglob("*.tar"))
            raise error
        add(archive, member, file)

    monkeypatch.setattr(tarfile.TarFile, "addfile", add_until_dogs)
    assert cli("pack", pets, "out", "--shard-size", 1).code
    assert visible == os.listdir("out") == []


@pytest.mark.parametrize("renames", [2, 6])  # The seventh and last is that of classes.json.
def test_a_pack_that_was_killed_among_its_renames_is_refused(cli, pets, monkeypatch, renames):
    rename, done = Path.rename, []

    def rename_and_photograph(path, target):
        if len(done) == renames:
            shutil.copytree("out", "killed")
        done.append(rename(path, target))

    monkeypatch.setattr(Path, "rename", rename_and_photograph)
    cli("pack", pets, "out", "--shard-size", "1")
    assert len(mmload.Dataset("out")) == 6
    for kind in (mmload.Dataset, mmload.Stream):
        for source in ("killed", "killed/shard-*.tar"):
            with pytest.raises(mmload.DatasetError, match=r"unfinished.* pack again"):
                kind(source)
