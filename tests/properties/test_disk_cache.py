"""A damaged disk cache changes no batch."""

import itertools
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

import mmload
from tests.cache.epochs import echoes, epochs
from tests.properties.damage import changed, cut, examples

WHOLE = (Path(__file__).parents[1] / "cache" / "bytes-1.sqlite").read_bytes()
BATCHES = [{"data": [b"echo://bucket/a.bin at None", b"echo://bucket/b.bin at None"]}]


@pytest.fixture
def epoch_with(tmp_path):
    numbers, dataset = itertools.count(), echoes()

    def run(store):
        folder = tmp_path / str(next(numbers))
        (folder / "bytes-1").mkdir(parents=True)
        (folder / "bytes-1" / "store.sqlite").write_bytes(store)
        return epochs(dataset, mmload.Cache(disk="9MB", directory=folder), shuffle=False, threads=0)

    return run


@examples(40)
@given(store=changed(WHOLE, [n for n, byte in enumerate(WHOLE) if byte]) | cut(WHOLE))
def test_a_damaged_store_changes_no_batch(epoch_with, store):
    assert epoch_with(store)[0] == BATCHES


@examples(10)
@given(data=st.data())
def test_a_changed_value_is_fetched_again(epoch_with, data):
    start = WHOLE.index(value := BATCHES[0]["data"][0])
    batches, stats = epoch_with(data.draw(changed(WHOLE, range(start, start + len(value)))))
    assert (batches, stats.disk_hits, stats.disk_misses) == (BATCHES, 1, 1)
