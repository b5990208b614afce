"""`filter`, `select`, `split` and `map`."""

import numpy as np
import pytest

import mmload
from tests.making import load_all, write_files


def numbered(count):
    return mmload.Dataset([{"n": n} for n in range(count)])


def numbers(dataset):
    return [sample["n"] for sample in dataset]


@pytest.fixture
def pets(tmp_path):
    return mmload.Dataset(write_files(tmp_path, {"cat/a.txt": "A", "dog/b.txt": "B"}))


def test_filter_keeps_the_keys():
    assert [each.key for each in numbered(5).filter(lambda row: row["n"] % 2)] == ["1", "3"]


def test_filter_can_read_a_part(pets):
    assert [each.key for each in pets.filter(lambda each: each["txt"] == b"B")] == ["dog/b"]


def test_an_error_in_a_predicate_names_the_sample():
    with pytest.raises(ZeroDivisionError, match="sample '2'"):
        numbered(3).filter(lambda row: 1 / (row["n"] - 2))


@pytest.mark.parametrize(
    ("indices", "expected"),
    [
        ([299, 0, 0, -2], [299, 0, 0, 298]),
        (range(2), [0, 1]),
        (np.array([-1], np.int8), [299]),
        (np.arange(300) > 297, [298, 299]),
        ([], []),
    ],
)
def test_select_takes_numbers_or_a_mask(indices, expected):
    assert numbers(numbered(300).select(indices)) == expected


@pytest.mark.parametrize(
    ("indices", "error"),
    [([3], IndexError), ([-4], IndexError), ([0.5], TypeError), ([True], TypeError)],
)
def test_select_refuses_other_indices(indices, error):
    with pytest.raises(error):
        numbered(3).select(indices)


@pytest.mark.parametrize("count", [0, 1, 7, 100])
def test_split_deals_each_sample_once(count):
    parts = numbered(100).select(range(count)).split(0.7, 0.2, 0.1)
    assert sorted(n for part in parts for n in numbers(part)) == list(range(count))


def test_split_gives_each_its_share():
    assert [len(part) for part in numbered(100).split(0.7, 0.2, 0.1)] == [70, 20, 10]


def test_split_depends_on_the_seed_alone():
    one, again, other = (numbers(numbered(50).split(0.5, 0.5, seed=s)[0]) for s in (1, 1, 2))
    assert one == again != other


def test_fractions_must_add_up_to_one():
    with pytest.raises(ValueError, match="add up to 1"):
        numbered(3).split(0.5, 0.2)


def test_map_is_lazy_and_names_the_sample_in_an_error():
    mapped = numbered(3).map(lambda row: {"inverse": 1 / row["n"]})
    assert mapped[2]["inverse"] == 0.5
    with pytest.raises(ZeroDivisionError, match="sample '0'"):
        mapped[0]


def test_map_may_change_its_row_without_changing_the_source():
    def increment(row):
        row["n"] += 1
        return row

    mapped = numbered(2).map(increment)
    assert numbers(mapped) == numbers(mapped) == [1, 2]


def test_map_must_return_a_mapping():
    with pytest.raises(TypeError, match="mapping back, not NoneType"):
        numbered(1).map(lambda row: None)[0]


def test_map_may_return_another_sample(pets):
    assert [each["txt"] for each in pets.map(lambda each: pets[1])] == [b"B", b"B"]


def test_a_loader_takes_mapped_files(pets):
    mapped = pets.map(lambda each: {"y": each["label"] + 5, "txt": each["txt"]})
    batch = load_all(mapped, {"y": mmload.Label(), "txt": mmload.Text()})
    assert (batch["y"].tolist(), batch["txt"]) == ([5, 6], ["A", "B"])


def test_views_read_no_media_and_keep_the_classes(pets, tmp_path):
    for file in tmp_path.rglob("*.txt"):
        file.unlink()
    dogs = pets.map(lambda each: each).filter(lambda each: "txt" in each and each["label"] == 1)
    (view,) = dogs.select([0]).split(1.0)
    assert (view[0].key, view[0]["label"], view.classes) == ("dog/b", 1, ["cat", "dog"])
