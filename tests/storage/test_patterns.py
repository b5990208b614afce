"""Globs, brace patterns, and names that only look like them."""

import pytest

import mmload
from tests.making import write_files, write_tar

ODD_NAMES = ["[v2]", "a b", "{0..1}", "{a,b}", "{", "données", "what?", "a*", "50%20", "#1"]


def keys(source):
    return [sample.key for sample in mmload.Dataset(source)]


@pytest.mark.parametrize(
    ("pattern", "expected"),
    [
        ("*.jpg", ["top"]),
        ("*/*.jpg", ["a/1", "b/3"]),
        ("**/*.jpg", ["a/1", "a/deep/4", "b/3", "top"]),
        ("a/?.*", ["1", "2"]),
        ("[b-z]/*", ["b/3"]),
        ("{a,b}/*.{jpg,png,gif}", ["a/1", "a/2", "b/3"]),
    ],
)
def test_a_pattern_finds_its_files(tmp_path, pattern, expected):
    names = ["top.jpg", "a/1.jpg", "a/2.png", "b/3.jpg", "a/deep/4.jpg"]
    assert keys(write_files(tmp_path, dict.fromkeys(names, "")) / pattern) == expected


def test_a_brace_range_keeps_its_order(tmp_path):
    for number in range(8, 12):
        write_tar(tmp_path / f"{number}.tar", {f"{number}.txt": ""})
    assert keys(tmp_path / "{8..11}.tar") == ["8", "9", "10", "11"]


def test_the_gaps_of_a_brace_range_are_listed_at_once(tmp_path):
    write_tar(tmp_path / "00.tar", {})
    write_tar(tmp_path / "02.tar", {})
    with pytest.raises(mmload.DatasetError, match=r"2 files do not exist: \S*01.tar, \S*03.tar"):
        mmload.Dataset(tmp_path / "{00..03}.tar")


def test_a_gap_before_a_wildcard_is_an_error(tmp_path):
    write_files(tmp_path, {"part0/a.jpg": "", "part2/a.jpg": ""})
    with pytest.raises(mmload.DatasetError, match=r"not exist: \S*part1/\*\.jpg"):
        mmload.Dataset(tmp_path / "part{0..2}/*.jpg")


@pytest.mark.parametrize("name", ["absent", "absent/*.jpg", "*.png", "a.jpg/b", "nul\0", "a**b"])
def test_a_source_that_matches_nothing_is_an_error(tmp_path, name):
    with pytest.raises(mmload.DatasetError, match=tmp_path.name):
        mmload.Dataset(write_files(tmp_path, {"a.jpg": ""}) / name)


@pytest.mark.parametrize("name", ODD_NAMES)
@pytest.mark.parametrize("rest", ["", "*.txt", "{a,b}.txt"])
def test_a_folder_that_exists_is_never_a_pattern(tmp_path, name, rest):
    write_files(tmp_path, {f"{name}/a.txt": "", f"{name}/b.txt": "", "v/c.txt": "", "a/c.txt": ""})
    assert keys(tmp_path / name / rest) == ["a", "b"]


def test_listed_names_are_never_expanded(tmp_path):
    write_files(tmp_path, {f"{name}.txt": name for name in ODD_NAMES})
    for source in (tmp_path, list(tmp_path.iterdir())):
        found = {sample.key: sample["txt"].decode() for sample in mmload.Dataset(source)}
        assert found == {name: name for name in ODD_NAMES}


def test_a_file_url_is_unquoted(tmp_path):
    assert keys(write_files(tmp_path / "a b", {"a.txt": ""}).as_uri()) == ["a"]


def test_a_tilde_is_the_home_folder(tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(write_files(tmp_path, {"data/a.txt": ""})))
    assert keys("~/data") == ["a"]
