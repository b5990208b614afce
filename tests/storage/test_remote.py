"""Changing a path to a URL changes nothing else."""

import pytest

import mmload
from tests.making import load_all, write_files
from tests.storage.serving import LAYOUTS, content, contents, epoch, remote, rows_of, write_loose


@pytest.mark.parametrize("layout", LAYOUTS)
def test_samples_are_those_on_disk(serve, tmp_path, layout):
    name = LAYOUTS[layout](tmp_path)
    assert epoch(remote(serve(tmp_path), name)) == epoch(mmload.Dataset(tmp_path / name))


@pytest.mark.parametrize("layout", ["shards", "csv"])
def test_no_threads_are_needed(http_server, tmp_path, layout):
    name = LAYOUTS[layout](tmp_path)
    dataset = remote(http_server(tmp_path), name)
    assert epoch(dataset, threads=0, shuffle=True) == epoch(dataset, shuffle=True)


@pytest.mark.parametrize("layout", ["loose", "parquet"])
def test_gzip_encoded_files_come_whole(serve, tmp_path, layout):
    name = LAYOUTS[layout](tmp_path)
    server = serve(tmp_path)
    server.inject("gzip")
    assert epoch(remote(server, name)) == epoch(mmload.Dataset(tmp_path / name))


def test_a_gzip_encoded_shard_is_sent_to_stream(http_server, tmp_path):
    server = http_server(tmp_path)
    server.inject("gzip")
    with pytest.raises(mmload.DatasetError, match="Stream"):
        remote(server, LAYOUTS["shards"](tmp_path))


def test_a_range_answered_with_a_whole_encoded_shard_is_cut_out_of_it(http_server, tmp_path):
    server, name = http_server(tmp_path), LAYOUTS["shards"](tmp_path)
    dataset = remote(server, name)
    server.inject("gzip")
    assert epoch(dataset) == epoch(mmload.Dataset(tmp_path / name))


def test_a_manifest_on_s3_may_name_web_urls(http_server, s3_server, tmp_path):
    write_loose(tmp_path, 1)
    web, bucket = http_server(tmp_path), s3_server(tmp_path)
    bucket.upload("rows.csv", f"bin\n{web.url}/files/00.bin\n{bucket.url}/files/00.bin\n")
    assert contents(remote(bucket, "rows.csv", headers={"A": "b"})) == [content(0)] * 2


def test_rows_name_files_as_on_disk(serve, tmp_path):
    names = ["a b é.bin", "50%20+#?.bin", "../up.bin", "./x/../empty.bin"]
    files = {"set/a b é.bin": b"0", "set/50%20+#?.bin": b"1", "up.bin": b"2", "set/empty.bin": b""}
    write_files(tmp_path, files | {"set/rows.csv": "\n".join(["bin", *names])})
    assert contents(remote(serve(tmp_path), "set/rows.csv")) == [b"0", b"1", b"2", b""]


def test_a_rows_url_may_have_spaces_and_accents(serve, tmp_path):
    server = serve(write_files(tmp_path, {"a b é.bin": b"x"}))
    assert contents(rows_of([f"{server.url}/a b é.bin"], **server.storage_options)) == [b"x"]


@pytest.mark.parametrize("start", ["", "file://", "FILE://", "local://", "simplecache::file://"])
def test_a_remote_manifest_opens_no_local_file(http_server, tmp_path, start):
    files = {"private.bin": b"x", "public/rows.csv": f"bin\n{start}{tmp_path}/private.bin\n"}
    server = http_server(write_files(tmp_path, files) / "public")
    with pytest.raises(mmload.SampleError):
        epoch(remote(server, "rows.csv"))


def test_a_missing_shard_is_a_dataset_error(serve, tmp_path):
    LAYOUTS["shards"](tmp_path)
    with pytest.raises(mmload.DatasetError, match=r"2\.tar"):
        remote(serve(tmp_path), "{0..2}.tar")


@pytest.mark.parametrize(
    "path", ["../private.txt", "{folder}/private.txt", "file://{folder}/private.txt"]
)
def test_a_remote_manifest_reaches_no_local_file_outside_the_root(tmp_path, http_server, path):
    manifest = f"file,n\na.txt,0\n{path.format(folder=tmp_path)},1\n"
    write_files(tmp_path, {"served/m.csv": manifest, "root/a.txt": "A", "private.txt": "no"})
    server = http_server(tmp_path / "served")
    dataset = mmload.Dataset(f"{server.url}/m.csv", root=tmp_path / "root")
    assert load_all(dataset, {"file": mmload.Bytes()}, on_error="skip") == {"file": [b"A"]}
