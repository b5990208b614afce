"""Rows in memory."""

import pytest

import mmload
from tests.making import load_all, write_files


def test_a_row_is_a_sample_whose_key_is_its_number():
    sample = mmload.Dataset([{"n": 5}, {"n": 6}])[-1]
    assert (sample.key, dict(sample)) == ("1", {"n": 6})


def test_a_column_can_hold_the_keys():
    assert mmload.Dataset([{"ID": 7}], key="id")[0].key == "7"


def test_a_missing_key_column_is_reported_at_once():
    with pytest.raises(mmload.DatasetError, match=r"key='id' \(it has: n\)"):
        mmload.Dataset([{"n": 7}], key="id")


def test_paths_in_cells_are_relative_to_the_root(tmp_path):
    dataset = mmload.Dataset([{"file": "a.bin"}], root=write_files(tmp_path, {"a.bin": "A"}))
    assert load_all(dataset, {"file": mmload.Bytes()})["file"] == [b"A"]


def test_a_sequence_is_asked_only_for_the_rows_needed():
    class Squares:
        def __len__(self):
            return 10**12

        def __getitem__(self, number):
            return {"square": number**2}

    assert mmload.Dataset(Squares())[10**6]["square"] == 10**12


@pytest.mark.parametrize("index", [2, -3])
def test_an_index_outside_is_an_index_error(index):
    with pytest.raises(IndexError, match="outside a data set of 2"):
        mmload.Dataset([{}, {}])[index]


def test_a_row_that_is_no_mapping_is_named():
    with pytest.raises(mmload.DatasetError, match="Row 1 is a tuple"):
        list(mmload.Dataset([{"n": 1}, (2,)]))


def test_no_rows_are_an_error():
    with pytest.raises(mmload.DatasetError, match="empty"):
        mmload.Dataset([])


@pytest.mark.parametrize("source", [None, 5, b"path", {"column": [1, 2]}])
def test_other_kinds_of_source_are_refused(source):
    with pytest.raises(TypeError, match="A source is a path"):
        mmload.Dataset(source)


def test_a_data_frame_is_refused_with_the_remedy():
    class Frame(list):
        iloc = None

    with pytest.raises(TypeError, match="to_dict"):
        mmload.Dataset(Frame())
