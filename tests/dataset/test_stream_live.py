"""A live feed, iterated on its own."""

import pytest

import mmload


def rows():
    yield from ({"n": n} for n in range(4))


async def async_rows():
    for row in rows():
        yield row


@pytest.mark.parametrize(
    ("row", "key", "expected"),
    [({"__key__": "a"}, None, "a"), ({"__key__": "a", "id": 7}, "id", "7"), ({"n": 5}, None, "0")],
)
def test_the_key_is_the_named_entry_or_dunder_key_or_the_number(row, key, expected):
    assert [sample.key for sample in mmload.Stream([row], key=key)] == [expected]


@pytest.mark.parametrize("feed", [rows, async_rows])
def test_an_iterator_goes_on_where_the_last_loop_stopped(feed):
    stream = mmload.Stream(feed())
    assert [next(iter(stream))["n"], *(sample["n"] for sample in stream)] == [0, 1, 2, 3]


def test_a_list_starts_again():
    stream = mmload.Stream([*rows()]).filter(lambda sample: sample["n"] % 2)
    assert [[sample["n"] for sample in stream] for _ in range(2)] == [[1, 3], [1, 3]]


def test_a_feed_may_fill_the_same_dict_again():
    row = {}
    samples = list(mmload.Stream(row.update(n=n) or row for n in range(3)))
    assert [sample["n"] for sample in samples] == [0, 1, 2]


def test_an_iterator_of_paths_is_told_to_be_a_list(tmp_path):
    with pytest.raises(mmload.DatasetError, match="shards as a list"):
        list(mmload.Stream(iter([tmp_path])))


@pytest.mark.parametrize("source", [7, b"a.tar", {"n": 1}])
def test_other_sources_are_refused(source):
    with pytest.raises(TypeError, match="iterable of dicts"):
        mmload.Stream(source)
