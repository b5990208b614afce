"""Each limit names itself, and the input that it refused loads once it is raised."""

import gzip
import io
import json
import types

import PIL.Image
import pytest

import mmload
from mmload.testing import http_server, make_audio, make_image
from tests.making import load_all, write_files, write_tar
from tests.making_video import video

TEXT = b"text\n" + b"x" * 50_000
DEEP = b'{"x":' + b"[" * 149 + b"]" * 149 + b"}"
LONG_NAME = "n" * 5000 + ".txt"


def loaded(source, field, limits, **options):
    return load_all(mmload.Dataset(source, limits=limits), {"x": field}, **options)["x"]


@pytest.mark.parametrize("is_packed", [False, True])
@pytest.mark.parametrize(
    ("name", "data", "field", "option", "low", "enough"),
    [
        ("a.txt", TEXT, mmload.Text(), "file_size", "50KB", len(TEXT)),
        ("a.txt.gz", gzip.compress(TEXT), mmload.Text(), "file_size", "50KB", len(TEXT)),
        ("a.png", make_image(format="png"), mmload.Image(), "decoded_size", "1KB", "1MB"),
        ("a.wav", make_audio(), mmload.Audio(), "decoded_size", 63_999, 64_000),
        ("a.mp4", video(4), mmload.Video(size=10), "decoded_size", 1199, 1200),
        ("a.json", DEEP, mmload.Value(), "json_depth", 149, 150),
    ],
    ids=["file", "gzip", "image", "audio", "video", "json"],
)
def test_a_samples_limit(tmp_path, is_packed, name, data, field, option, low, enough):
    files = {name: data, "a.cls": b"0"}
    write_tar(tmp_path / "a.tar", files) if is_packed else write_files(tmp_path, files)

    def load(limit):
        limits = mmload.Limits(**{option: limit})
        return load_all(mmload.Dataset(tmp_path, key="first_dot", limits=limits), {"x": field})

    with pytest.raises(mmload.SampleError, match=rf"'a'.*mmload.Limits\({option}="):
        load(low)
    assert len(load(enough)["x"]) == 1


@pytest.mark.parametrize("kind", [mmload.Dataset, mmload.Stream])
@pytest.mark.parametrize("option", ["header_size", "name_length"])
def test_a_shards_limit(tmp_path, kind, option):
    write_tar(tmp_path / "a.tar", {LONG_NAME: b"hi"})
    enough = {"header_size": 6000, "name_length": 6000}
    with pytest.raises(mmload.DatasetError, match=rf"a.tar.*mmload.Limits\({option}="):
        list(kind(tmp_path, limits=mmload.Limits(**enough | {option: 5000})))
    assert [sample["txt"] for sample in kind(tmp_path, limits=mmload.Limits(**enough))] == [b"hi"]


def test_a_streams_shard_past_a_limit_can_be_skipped(tmp_path):
    write_tar(tmp_path / "a.tar", {"a.txt": TEXT})
    write_tar(tmp_path / "b.tar", {"b.txt": b"hi"})
    stream = mmload.Stream(tmp_path, limits=mmload.Limits(file_size="1KB"), on_bad_shard="skip")
    assert [sample.key for sample in stream] == ["b"]


@pytest.mark.parametrize(
    ("name", "data", "option", "enough"),
    [
        ("m.csv", TEXT, "manifest_size", len(TEXT)),
        ("m.csv.gz", gzip.compress(TEXT), "manifest_size", len(TEXT)),
        ("m.jsonl", DEEP, "json_depth", 150),
    ],
    ids=["plain", "gzip", "json"],
)
def test_a_manifests_limit(tmp_path, name, data, option, enough):
    write_files(tmp_path, {name: data})
    with pytest.raises(mmload.DatasetError, match=rf"{name}.*mmload.Limits\({option}="):
        mmload.Dataset(tmp_path / name, limits=mmload.Limits(**{option: enough - 1}))
    assert len(mmload.Dataset(tmp_path / name, limits=mmload.Limits(**{option: enough}))) == 1


def test_a_remote_files_limit(tmp_path):
    write_files(tmp_path, {"a.bin": TEXT})
    with http_server(tmp_path) as server:
        rows = [{"x": f"{server.url}/a.bin"}]
        with pytest.raises(mmload.SampleError, match=r"a.bin.*file_size=1_000"):
            loaded(rows, mmload.Bytes(), mmload.Limits(file_size="1KB"))
        assert loaded(rows, mmload.Bytes(), mmload.Limits(file_size="1MB")) == [TEXT]


def test_gzip_that_swells_greatly_loads_whole():
    cell = {"path": "a.txt.gz", "bytes": gzip.compress(b"x" * 2**20) * 24}
    assert loaded([{"x": cell}], mmload.Text(), None) == ["x" * 24 * 2**20]


def test_brackets_in_strings_and_side_by_side_are_no_nesting(tmp_path):
    row = {"a": "\\", "b": '"[{' * 600_000, "c": [[1]] * 500}
    write_files(tmp_path, {"m.jsonl": json.dumps(row).encode()})
    assert dict(mmload.Dataset(tmp_path / "m.jsonl", limits=mmload.Limits(json_depth=3))[0]) == row


@pytest.mark.parametrize(
    "options", [{"cache": mmload.Cache(memory="1MB")}, {"processes": 1}], ids=["cache", "helper"]
)
def test_each_member_of_a_mix_keeps_its_limits(options):
    def member(key, size):
        rows = [{"id": key, "x": make_audio()}]
        return mmload.Dataset(rows, key="id", limits=mmload.Limits(decoded_size=size))

    mixed = mmload.mix([member("low", "1KB"), member("high", "1MB"), member("lower", 10)])
    fields = {"x": mmload.Audio(), "key": mmload.Key()}
    assert load_all(mixed, fields, on_error="skip", **options)["key"] == ["high"]


def test_a_decoder_is_given_the_limits():
    def decode(data, request):
        request.limits.check("decoded_size", 2000, "the cloud")

    decoders = mmload.hookimpl(lambda: [mmload.Decoder(name="p", modality="p", decode=decode)])
    plugins = [types.SimpleNamespace(mmload_decoders=decoders)]
    with pytest.raises(mmload.SampleError, match=r"the cloud has at least 2,000 bytes"):
        loaded([{"x": b"p"}], mmload.Field("p"), mmload.Limits(decoded_size=10), plugins=plugins)


@pytest.mark.parametrize("options", [{"file_size": "big"}, {"json_depth": 0}])
def test_a_wrong_limit_is_named(options):
    with pytest.raises(ValueError, match=next(iter(options))):
        mmload.Limits(**options)


def test_a_stream_of_a_manifest_says_what_to_do(tmp_path):
    write_files(tmp_path, {"x.jsonl": b'{"a": 1}\n'})
    with pytest.raises(mmload.DatasetError, match=r"x.jsonl is a manifest.*mmload.Dataset"):
        mmload.Stream(tmp_path / "x.jsonl")


@pytest.mark.parametrize(
    "options",
    [{"resize": 256}, {"size": 224, "crop": "stretch"}, {"size": 224, "crop": "pad"}],
    ids=str,
)
@pytest.mark.parametrize("shape", [(1, 6000), (6000, 1)], ids=str)
def test_a_thin_picture_counts_as_what_resizing_it_takes(shape, options):
    rows = [{"x": make_image(height=shape[0], width=shape[1], format="png")}]
    with pytest.raises(mmload.SampleError, match=r"resized picture.*decoded_size="):
        loaded(rows, mmload.Image(**options), mmload.Limits(decoded_size="1MB"))


def test_pillows_own_limit_is_named_and_can_be_lifted(monkeypatch):
    PIL.Image.new("L", (64, 64)).save(file := io.BytesIO(), "TIFF", compression="tiff_lzw")
    rows = [{"x": file.getvalue()}]
    monkeypatch.setattr(PIL.Image, "MAX_IMAGE_PIXELS", 100)
    with pytest.raises(mmload.SampleError, match="MAX_IMAGE_PIXELS = None"):
        loaded(rows, mmload.Image(), None)
    monkeypatch.setattr(PIL.Image, "MAX_IMAGE_PIXELS", None)
    assert loaded(rows, mmload.Image(), None)[0].shape == (3, 64, 64)


@pytest.mark.parametrize(
    ("text", "size"),
    [
        ("8GB", 8 * 10**9),
        (" 1.5 kib ", 1536),
        ("2m", 2 * 10**6),
        ("7_000", 7000),
        ("3 Kilobytes", 3000),
    ],
)
def test_a_size_as_people_type_it(text, size):
    assert mmload.Limits(file_size=text).file_size == size


@pytest.mark.parametrize("text", ["8 pages", "1,5GB", "GB", "", "-1MB", "8 Gbit"])
def test_what_is_no_size(text):
    with pytest.raises(ValueError, match=r"file_size=.* is not a size"):
        mmload.Limits(file_size=text)
