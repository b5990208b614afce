"""What a disk has beside plain files."""

import os

import pytest

import mmload
from tests.making import load_all, write_files, write_tar


def test_links_to_files_and_folders_are_followed(tmp_path):
    write_files(tmp_path, {"store/a.txt": "A", "data/own/b.txt": "B"})
    (tmp_path / "data/linked").symlink_to("../store")
    (tmp_path / "data/own/c.txt").symlink_to("b.txt")
    found = {sample.key: sample["txt"] for sample in mmload.Dataset(tmp_path / "data")}
    assert found == {"linked/a": b"A", "own/b": b"B", "own/c": b"B"}


def test_a_link_to_a_folder_above_repeats_no_sample(tmp_path):
    write_files(tmp_path, {"cat/a.txt": ""})
    (tmp_path / "cat/up").symlink_to("..")
    assert len(mmload.Dataset(tmp_path)) == 1


@pytest.mark.parametrize(
    "make",
    [os.mkfifo, lambda path: path.symlink_to("absent")],
    ids=["named pipe", "broken link"],
)
def test_what_is_no_file_is_a_sample_error(tmp_path, make):
    make(tmp_path / "a.txt")
    dataset = mmload.Dataset(tmp_path)
    with pytest.raises(mmload.SampleError, match=r"a\.txt"):
        load_all(dataset, {"txt": mmload.Text()})


def test_a_broken_link_among_shards_is_an_error(tmp_path):
    write_tar(tmp_path / "a.tar", {"a.txt": ""})
    (tmp_path / "b.tar").symlink_to("absent")
    with pytest.raises(mmload.DatasetError, match=r"b\.tar is a broken link"):
        mmload.Dataset(tmp_path)


def test_no_file_stays_open(tmp_path):
    for number in range(20):
        write_tar(tmp_path / f"{number}.tar", {"a.txt": "A"})
    before = len(os.listdir("/dev/fd"))
    dataset = mmload.Dataset(tmp_path)
    assert [sample["txt"] for sample in dataset] == [b"A"] * 20
    assert len(os.listdir("/dev/fd")) <= before
