"""What all manifests share."""

import gc
import pickle
import sys

import pytest

import mmload
from tests.making import load_all, write_files

TWO = {"0/m.csv": "id,file\n x ,f.bin\n", "0/f.bin": "A", "1/m.csv": "file,id\nf.bin,y\n"}
TWO["1/f.bin"] = "B"
FIELDS = {"key": mmload.Key(), "file": mmload.Bytes()}


@pytest.mark.parametrize("source", ["*/m.csv", "{0..1}/m.csv", ["0/m.csv", "1/m.csv"]])
def test_several_are_numbered_through_and_each_has_its_own_root(tmp_path, monkeypatch, source):
    monkeypatch.chdir(write_files(tmp_path, TWO))
    assert load_all(source, FIELDS) == {"key": ["0", "1"], "file": [b"A", b"B"]}


def test_root_and_key_can_be_given(tmp_path):
    dataset = mmload.Dataset(write_files(tmp_path, TWO) / "*/m.csv", root=tmp_path / "1", key="ID")
    assert load_all(dataset, FIELDS) == {"key": ["x", "y"], "file": [b"B", b"B"]}


def test_a_missing_key_column_names_the_manifest(tmp_path):
    with pytest.raises(mmload.DatasetError, match=r"m\.csv: row 0 has no column key='name'"):
        mmload.Dataset(write_files(tmp_path, TWO) / "0/m.csv", key="name")


def test_kinds_cannot_be_mixed(tmp_path):
    write_files(tmp_path, {"a.csv": "n\n1", "b.jsonl": "{}"})
    with pytest.raises(mmload.DatasetError, match="mixes kinds of manifest"):
        mmload.Dataset(tmp_path / "*")


@pytest.mark.parametrize(("pattern", "key"), [("", None), ("*.csv", "last_dot")])
def test_a_folder_or_a_key_rule_makes_each_file_a_sample(tmp_path, pattern, key):
    write_files(tmp_path, {"a.csv": "1,2", "b.csv": "3,4"})
    assert mmload.Dataset(tmp_path / pattern, key=key)[1]["csv"] == b"3,4"


@pytest.mark.parametrize(("name", "text"), [("m.csv", "n;m\n1,5;2\n"), ("m.json", '[{"n": 1.5}]')])
def test_a_manifest_pickles(tmp_path, name, text):
    copy = pickle.loads(pickle.dumps(mmload.Dataset(write_files(tmp_path, {name: text}) / name)))
    assert load_all(copy, {"n": mmload.Value()})["n"].tolist() == [1.5]


@pytest.mark.parametrize(
    ("name", "text"),
    [("m.csv", "n,m\n" + "one,two\n" * 30_000), ("m.jsonl", '{"n": "one"}\n' * 30_000)],
    ids=["csv", "jsonl"],
)
def test_rows_are_not_kept_as_objects(tmp_path, name, text):
    path = write_files(tmp_path, {name: text}) / name
    mmload.Dataset(path)  # Imports.
    before = sys.getallocatedblocks()
    dataset = mmload.Dataset(path)
    gc.collect()
    assert sys.getallocatedblocks() - before < len(dataset) / 10
