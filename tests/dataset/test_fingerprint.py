"""The digest that tells a saved state whether it is on the same data."""

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import mmload
from tests.making import write_files, write_tar


def parquet(folder, names):
    pq.write_table(pa.table({"id": list(names)}), folder / "m.parquet")
    return folder / "m.parquet"


SOURCES = {
    "files": lambda folder, names: write_files(folder, {f"{name}.txt": "" for name in names}),
    "shard": lambda folder, names: write_tar(folder / "0.tar", {f"{n}.txt": "" for n in names}),
    "csv": lambda folder, names: (
        write_files(folder, {"m.csv": "\n".join(["id", *names])}) / "m.csv"
    ),
    "parquet": parquet,
    "rows": lambda folder, names: [{"id": name, "path": folder / name} for name in names],
}


def fingerprint(dataset):
    return dataset._table.fingerprint()


@pytest.mark.parametrize("kind", SOURCES)
def test_it_follows_the_names_and_not_the_place(tmp_path_factory, kind):
    def of(names):
        source = SOURCES[kind](tmp_path_factory.mktemp("copy"), names)
        return fingerprint(mmload.Dataset(source, key="id" if kind == "rows" else None))

    assert of("ab") == of("ab")
    assert len({of("ab"), of("ac"), of("abc")}) == 3


def test_it_follows_the_selection_and_not_a_map():
    dataset = mmload.Dataset([{"n": 0}, {"n": 1}])
    views = [dataset, dataset.select([0]), dataset.select([1]), dataset.select([1, 0])]
    assert len({fingerprint(view) for view in views}) == 4
    assert fingerprint(dataset.map(dict)) == fingerprint(dataset)


def test_rows_without_keys_are_told_apart_by_their_cells_but_not_their_folders():
    def of(path, label):
        return fingerprint(mmload.Dataset([{"image": path, "label": label}]))

    assert of("/here/a.jpg", 0) == of("s3://there/a.jpg", 0)
    assert of("/here/b.jpg", 0) != of("/here/a.jpg", 0) != of("/here/a.jpg", 1)
