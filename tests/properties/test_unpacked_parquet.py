"""A damaged file of unpacked Parquet cells is made again, and never believed."""

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from hypothesis import given
from hypothesis import strategies as st

import mmload
from tests.properties.damage import changed, damaged, examples

CELLS = [{"bytes": b"%d" % n * 50, "path": f"{n}.bin"} for n in range(3)] + [None]


@pytest.fixture
def in_use(tmp_path, cache_folder):
    """A dataset that has been read, with the path and the bytes of its unpacked file."""
    pq.write_table(pa.table({"x": CELLS}), tmp_path / "m.parquet")
    dataset = mmload.Dataset(tmp_path / "m.parquet")
    assert dataset[0]["x"]
    (path,) = cache_folder.rglob("*.cells")
    return dataset, path, path.read_bytes()


@examples(120)
@given(data=st.data())
def test_a_damaged_unpacked_file_is_made_again(in_use, data):
    dataset, path, whole = in_use
    in_entries = changed(whole, range(len(whole) - 32 * len(CELLS), len(whole)))
    path.write_bytes(data.draw(damaged(whole) | in_entries))
    assert ([row["x"] for row in dataset], path.read_bytes()) == (CELLS, whole)
