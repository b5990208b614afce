"""A damaged index is made again or refused, and never believed."""

import gzip
import json
import shutil
import zlib

import pytest
from hypothesis import given
from hypothesis import strategies as st

import mmload
from tests.dataset.indexed import index, texts, texts_of, write_shards
from tests.properties.damage import changed, damaged, examples

ALL = texts_of(0, 1)


@pytest.fixture
def folder(tmp_path):
    return write_shards(tmp_path / "data", 2)


@pytest.fixture
def kept(folder, cache_folder):
    """The path and the bytes of the first shard's kept index."""
    texts(folder / "0.tar")
    (path,) = [path for path in cache_folder.glob("*/*") if not path.suffix]
    return path, path.read_bytes()


@pytest.fixture
def shared(folder, cache_folder):
    """The path and the bytes of each file of a shareable index, by its extension."""
    index(folder)
    shutil.rmtree(cache_folder)
    return {path.suffix: (path, path.read_bytes()) for path in folder.glob("mmload-index.*")}


@examples(30)
@given(data=st.data())
def test_a_damaged_kept_index_is_made_again(folder, kept, data):
    path, whole = kept
    path.write_bytes(data.draw(damaged(whole)))
    assert (texts(folder / "0.tar"), path.read_bytes()) == (texts_of(0), whole)


@examples(40)
@given(data=st.data())
def test_a_wrong_index_with_a_right_checksum_raises_nothing_foreign(folder, kept, data):
    path, whole = kept
    body = data.draw(changed(whole[:-4]))
    path.write_bytes(body + zlib.crc32(path.name.encode() + body).to_bytes(4, "little"))
    try:
        samples = [dict(sample) for sample in mmload.Dataset(folder / "0.tar")]
    except mmload.Error:
        return
    assert len(samples) == 3


@pytest.mark.parametrize("extension", [".catalogue", ".tables"])
@examples(40)
@given(data=st.data())
def test_a_damaged_shareable_index_changes_no_sample(folder, shared, extension, data):
    path, whole = shared[extension]
    path.write_bytes(data.draw(damaged(whole)))
    assert texts(folder) == ALL


@examples(40)
@given(data=st.data())
def test_a_catalogue_with_a_senseless_value_is_refused_or_harmless(folder, shared, data):
    path, whole = shared[".catalogue"]
    rows = json.loads(gzip.decompress(whole[12:]))
    values = st.sampled_from([None, -1, 1.5, 10**30, "text", [], [[1]], [[9, 2]], {}])
    rows[0][data.draw(st.sampled_from(sorted(rows[0])))] = data.draw(values)
    path.write_bytes(whole[:12] + gzip.compress(json.dumps(rows).encode()))
    assert texts(folder) == ALL


@pytest.mark.parametrize("samples", [2, 4])
def test_a_catalogue_that_miscounts_a_table_is_refused(folder, shared, samples):
    path, whole = shared[".catalogue"]
    text = gzip.decompress(whole[12:]).replace(b'"samples":3', b'"samples":%d' % samples)
    path.write_bytes(whole[:12] + gzip.compress(text))
    with pytest.raises(mmload.DatasetError, match="Run `mmload index` again"):
        texts(folder)


def test_a_catalogue_that_calls_a_shard_empty_is_not_believed(folder, shared):
    path, whole = shared[".catalogue"]
    text = gzip.decompress(whole[12:]).replace(b'"samples":3', b'"samples":0', 1)
    path.write_bytes(whole[:12] + gzip.compress(text))
    assert texts(folder) == ALL
