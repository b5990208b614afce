"""An archive format from a plugin."""

import types

import pytest

import mmload
from tests.making import load_all, write_files


def scan_lines(file):
    """Read a format in which each line is `name=content`."""
    while line := file.readline():
        name, content = line.split(b"=")
        yield mmload.Member(name.decode(), file.tell() - len(content), len(content) - 1)


def dataset_of(folder, text, scan=scan_lines):
    container = mmload.Container(name="lines", extensions=["lines"], scan=scan)
    plugin = types.SimpleNamespace(mmload_containers=mmload.hookimpl(lambda: [container]))
    return mmload.Dataset(write_files(folder, {"0.lines": text}), plugins=[plugin])


def test_its_members_become_samples(tmp_path):
    dataset = dataset_of(tmp_path, "a.txt=one\nb.txt=two\na.cls=1\nb.cls=2\n")
    batch = load_all(dataset, {"txt": mmload.Text(), "y": mmload.Label()})
    assert (batch["txt"], batch["y"].tolist()) == (["one", "two"], [1, 2])


def test_raising_makes_a_dataset_error_that_names_the_shard(tmp_path):
    with pytest.raises(mmload.DatasetError, match=r"0\.lines") as caught:
        dataset_of(tmp_path, "a.txt=one\nbroken\n")
    assert isinstance(caught.value.__cause__, ValueError)


def test_an_impossible_member_is_a_dataset_error(tmp_path):
    with pytest.raises(mmload.DatasetError, match=r"0\.lines"):
        dataset_of(tmp_path, "", lambda file: [mmload.Member("a.txt", -1, 1)])
