import numpy as np
import pytest
import torch

import mmload
from tests.making import jpeg, load_all, write_files


def labels(cells, **options):
    return load_all([{"cls": cell} for cell in cells], {"y": mmload.Label(**options)})["y"]


@pytest.mark.parametrize(
    "cell",
    [7, 7.0, "7", " 07 ", "7.0", b"7", b"\xef\xbb\xbf7\r\n", np.uint8(7), torch.tensor(7)],
    ids=repr,
)
def test_a_whole_number_is_a_label(cell):
    torch.testing.assert_close(labels([cell]), torch.tensor([7]))


@pytest.mark.parametrize("cell", [7.5, float("nan"), "cat", b"", b"1\n2", "1_0", 2**70, [1], {}])
def test_anything_else_is_a_sample_error(cell):
    with pytest.raises(mmload.SampleError, match="label"):
        labels([cell])


def test_a_name_without_classes_asks_for_them():
    with pytest.raises(mmload.SampleError, match="classes="):
        labels(["cat"])


def test_classes_give_names_their_numbers():
    cells = ["cat", "Dog", b"\xef\xbb\xbfcat\n", 0]
    assert labels(cells, classes=["dog", "cat"]).tolist() == [1, 0, 1, 0]


@pytest.mark.parametrize("cell", ["cow", 2, -1])
def test_a_label_outside_the_classes_lists_them(cell):
    with pytest.raises(mmload.SampleError, match="dog, cat"):
        labels([cell], classes=["dog", "cat"])


def test_a_number_is_a_name_where_the_classes_are_numbers():
    assert labels([1, "90", "03"], classes=[1, 3, 90]).tolist() == [0, 2, 1]


def test_names_that_differ_only_in_case_are_not_guessed():
    with pytest.raises(mmload.SampleError):
        labels(["aB"], classes=["ab", "AB"])


def test_a_validation_folder_that_lacks_a_class_keeps_the_numbers(tmp_path):
    names = ["train/ant", "train/bee", "train/cat", "val/ant", "val/cat"]
    write_files(tmp_path, {f"{name}/0.jpg": jpeg() for name in names})
    field = mmload.Label(classes=mmload.Dataset(tmp_path / "train").classes)
    assert load_all(tmp_path / "val", {"y": field})["y"].tolist() == [0, 2]


def test_an_empty_list_of_classes_leaves_numbers_as_they_are():
    assert labels([3, "7"], classes=[]).tolist() == [3, 7]


def test_label_files_take_an_encoding():
    assert labels(["é".encode("cp1252")], classes=["e", "é"], encoding="cp1252").tolist() == [1]


@pytest.mark.parametrize("classes", ["cat", {"cat", "dog"}, ["cat", "cat"]])
def test_classes_must_be_distinct_and_ordered(classes):
    with pytest.raises((TypeError, ValueError), match="classes="):
        mmload.Label(classes=classes)


def test_classes_that_map_names_to_numbers_keep_those_numbers():
    assert labels(["cat", "dog"], classes={"dog": 1, "cat": 0}).tolist() == [0, 1]


def test_classes_that_map_numbers_to_names_keep_those_numbers():
    assert labels(["cat", "dog"], classes={1: "dog", 0: "cat"}).tolist() == [0, 1]


def test_classes_that_map_to_other_numbers_are_refused():
    with pytest.raises(ValueError, match="from 0"):
        mmload.Label(classes={"cat": 1, "dog": 2})
