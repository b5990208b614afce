"""Shards: which there are, and how their members group."""

import os
import random

import pytest
from webdataset import tariterators

import mmload
from tests.making import jpeg, load_all, write_files, write_tar


def samples(source, **options):
    return [(sample.key, dict(sample)) for sample in mmload.Dataset(source, **options)]


def samples_of_webdataset(path):
    with open(path, "rb") as stream:
        files = tariterators.tar_file_expander([{"url": str(path), "stream": stream}])
        return [
            (sample["__key__"], {k: v for k, v in sample.items() if not k.startswith("__")})
            for sample in tariterators.group_by_keys(files)
        ]


@pytest.mark.parametrize("seed", range(10))
def test_members_group_as_in_webdataset(tmp_path, seed):
    rng = random.Random(seed)
    folders = ["", "./", "a/", "v1.2/b/", "é ü/", "long" * 40 + "/", "__meta__/"]
    members = {}
    for number in range(30):
        key = f"{rng.choice(folders)}{number}"
        for part in rng.sample(["jpg", "TXT", "seg.png", "0.json.gz"], rng.randint(1, 4)):
            members[f"{key}.{part}"] = rng.randbytes(rng.choice([0, 1, 511, 512, 513]))
    path = write_tar(tmp_path / "a.tar", members)
    assert samples(path) == samples_of_webdataset(path)


@pytest.mark.corpus("tar/wds_")
def test_real_shards_group_as_in_webdataset(facts):
    if facts["file"].suffix != ".tar":
        pytest.skip("compressed")
    found = samples(facts["file"])
    assert found == samples_of_webdataset(facts["file"])
    assert len(found) == facts["samples"]
    assert {part for _, parts in found for part in parts} == set(facts["fields"])


def test_members_of_a_sample_need_not_be_adjacent(tmp_path):
    path = write_tar(tmp_path / "a.tar", {"b.txt": "b", "a.txt": "a", "a.jpg": "A", "b.jpg": "B"})
    assert samples(path) == [("b", {"txt": b"b", "jpg": b"B"}), ("a", {"txt": b"a", "jpg": b"A"})]


def test_a_key_may_recur_in_other_shards_around_empty_ones(tmp_path):
    for number, members in enumerate([{}, {"a.txt": "1"}, {}, {}, {"a.txt": "2"}, {}]):
        write_tar(tmp_path / f"{number}.tar", members)
    assert samples(tmp_path) == [("a", {"txt": b"1"}), ("a", {"txt": b"2"})]


def test_an_empty_shard_has_no_samples(tmp_path):
    assert len(mmload.Dataset(write_tar(tmp_path / "a.tar", {}))) == 0


@pytest.mark.parametrize(("kind", "order"), [(list, "dbeacf"), (set, "abcdef")])
def test_a_list_of_shards_keeps_its_order_and_a_set_is_sorted(tmp_path, kind, order):
    paths = kind(write_tar(tmp_path / f"{key}.tar", {f"{key}.txt": ""}) for key in "dbeacf")
    assert [key for key, _ in samples(paths)] == list(order)


def test_a_listed_shard_in_a_hidden_folder_is_kept(tmp_path):
    (tmp_path / ".cache").mkdir()
    paths = [write_tar(tmp_path / name, {"a.txt": ""}) for name in ("a.tar", ".cache/b.tar")]
    assert len(mmload.Dataset(paths)) == 2


def test_other_files_in_a_folder_of_shards_are_ignored(tmp_path):
    write_tar(tmp_path / "a.tar", {"a.txt": "A"})
    write_files(tmp_path, {"a_stats.json": "{}", "._a.tar": "litter"})
    assert samples(tmp_path) == [("a", {"txt": b"A"})]


def test_a_glob_of_shards_and_other_files_is_refused(tmp_path):
    write_tar(write_files(tmp_path, {"a.json": ""}) / "a.tar", {})
    with pytest.raises(mmload.DatasetError, match=r"mixes shards.*\*\.tar"):
        mmload.Dataset(tmp_path / "*")


def test_a_compressed_shard_is_refused(tmp_path):
    with pytest.raises(mmload.DatasetError, match=r"a\.tgz is compressed.*Decompress.*Stream"):
        mmload.Dataset(write_files(tmp_path, {"a.tgz": ""}))


def test_litter_in_a_shard_is_ignored(tmp_path):
    members = dict.fromkeys(["._a.txt", "a.txt", "x/.DS_Store", "__MACOSX/b.txt"], "")
    assert samples(write_tar(tmp_path / "a.tar", members)) == [("a", {"txt": b""})]


@pytest.mark.parametrize("again", ["a.txt", "a.TXT"])
def test_one_name_twice_is_an_error(tmp_path, again):
    path = write_tar(tmp_path / "a.tar", [("a.txt", ""), ("b.txt", ""), (again, "")])
    with pytest.raises(mmload.DatasetError, match=rf"a\.tar: '{again}' occurs twice"):
        mmload.Dataset(path)


def test_dots_in_names_lead_to_the_last_dot_rule(tmp_path):
    path = write_tar(tmp_path / "a.tar", {"cat.0.jpg": jpeg(), "cat.1.jpg": jpeg()})
    with pytest.raises(mmload.Error, match='key="last_dot"'):
        load_all(path, {"image": mmload.Image()})
    assert [key for key, _ in samples(path, key="last_dot")] == ["cat.0", "cat.1"]


def test_a_part_that_no_sample_has_is_an_error_that_lists_those_present(tmp_path):
    path = write_tar(tmp_path / "a.tar", {"a.png": "", "a.txt": ""})
    with pytest.raises(mmload.SampleError, match=r"a\.tar.*it has: png, txt"):
        load_all(path, {"image": mmload.Image("jpg")})


def test_member_names_never_become_paths(tmp_path):
    write_files(tmp_path, {"x.txt": "on disk", "shards/.keep": ""})
    names = ["../x.txt", f"{tmp_path}/x.txt", "../new.txt"]
    path = write_tar(tmp_path / "shards/a.tar", dict.fromkeys(names, "in the shard"))
    before = sorted(tmp_path.rglob("*"))
    assert load_all(path, {"txt": mmload.Text()})["txt"] == ["in the shard"] * 3
    assert (sorted(tmp_path.rglob("*")), (tmp_path / "x.txt").read_text()) == (before, "on disk")


@pytest.mark.parametrize(
    "change",
    [lambda path: write_tar(path, {"b.txt": "B"}), lambda path: os.truncate(path, 600), os.remove],
    ids=["rewritten", "cut", "removed"],
)
def test_a_shard_that_changes_after_indexing_is_never_skipped(tmp_path, change):
    path = write_tar(tmp_path / "a.tar", {"a.txt": "A"})
    os.utime(path, (1, 1))
    dataset = mmload.Dataset(path)
    change(path)
    with pytest.raises(mmload.StorageError, match=r"a\.tar"):
        load_all(dataset, {"txt": mmload.Text()}, on_error="skip")
