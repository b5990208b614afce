"""Limits hold for what a Parquet file unpacks to."""

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import mmload
from tests.making import load_all

SMALL = mmload.Limits(file_size=100_000, manifest_size="1MB")
CELLS = [b"a", bytes(100_001), bytes(100_000)]
POOLS = []  # A pool must outlive whatever was made in it.


def write(folder, cells, **options):
    path = folder / "m.parquet"
    pq.write_table(pa.table({"x": cells}), path, compression="zstd", store_schema=False, **options)
    return path


def repeated(value):
    return pa.DictionaryArray.from_arrays(pa.array([0] * 3000, pa.int32()), [value])


def on_disk(folder):
    return sum(path.stat().st_size for path in folder.rglob("*") if path.is_file())


@pytest.fixture
def pool():
    """Arrow's memory from here on."""
    usual = pa.default_memory_pool()
    POOLS.append(pa.proxy_memory_pool(usual))
    pa.set_memory_pool(POOLS[-1])
    yield POOLS[-1]
    pa.set_memory_pool(usual)


@pytest.mark.parametrize("value", ["y" * 90_000, b"y" * 90_000], ids=["text", "bytes"])
def test_repeats_are_refused_before_they_are_all_made(tmp_path, cache_folder, pool, value):
    dataset = mmload.Dataset(write(tmp_path, repeated(value)), limits=SMALL)
    with pytest.raises(mmload.DatasetError, match=r"column 'x'.*manifest_size"):
        dataset[0]["x"]
    assert 0 < pool.max_memory() < 10_000_000
    assert on_disk(cache_folder) == 0


def test_media_that_is_stored_in_full_is_not_bound_by_manifest_size(tmp_path):
    cells = [bytes([n]) * 90_000 for n in range(20)]
    assert [row["x"] for row in mmload.Dataset(write(tmp_path, cells), limits=SMALL)] == cells


@pytest.mark.parametrize("cell", [bytes, lambda data: {"bytes": data, "path": "a.bin"}])
def test_a_cell_over_file_size_costs_only_its_sample(tmp_path, cache_folder, cell):
    dataset = mmload.Dataset(write(tmp_path, list(map(cell, CELLS))), limits=SMALL)
    assert load_all(dataset, {"x": mmload.Bytes()}, on_error="skip", threads=0)["x"] == [
        CELLS[0],
        CELLS[2],
    ]
    assert on_disk(cache_folder) < 110_000


def test_a_cell_over_file_size_is_named(tmp_path):
    dataset = mmload.Dataset(write(tmp_path, CELLS), limits=SMALL)
    with pytest.raises(mmload.SampleError, match=r"m\.parquet: sample '1'.*'x'.*file_size"):
        load_all(dataset, {"x": mmload.Bytes()})


def test_a_lone_cell_is_refused_unread(tmp_path, pool):
    dataset = mmload.Dataset(write(tmp_path, [bytes(10**6)]), limits=SMALL)
    before = pool.total_bytes_allocated()
    with pytest.raises(mmload.SampleError, match="file_size"):
        dataset[0]["x"]
    assert pool.total_bytes_allocated() == before


def test_data_sets_that_share_unpacked_cells_keep_their_own_limits(tmp_path):
    strict = mmload.Dataset(path := write(tmp_path, CELLS), limits=SMALL)
    assert strict[0]["x"] == CELLS[0]
    assert mmload.Dataset(path)[1]["x"] == CELLS[1]
    with pytest.raises(mmload.SampleError, match="file_size"):
        strict[1]["x"]
