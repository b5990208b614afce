"""Ray workers make the batches that the loader's own process would, and fetch for themselves.

A worker takes seconds to start, so each test covers several kinds of data at once.
"""

import itertools
import time
import zipfile
from unittest import mock

import numpy as np
import psutil
import pytest
import torch

import mmload
from mmload.testing import make_audio, make_folder, make_shards
from tests.integrations.on_ray.batches import assert_equal, local
from tests.making import write_files, write_tar

pytestmark = pytest.mark.ray


def test_all_modalities_from_s3_zips_and_disks_with_stand_ins(on_ray, s3_server, tmp_path):
    parts = ("jpg", "wav", "mp4", "txt", "cls")
    folder = make_folder(tmp_path / "loose", samples=6, parts=parts)
    (folder / "000002.jpg").write_bytes(b"no picture")
    make_shards(tmp_path / "shards", samples=12, parts=parts)
    with zipfile.ZipFile(tmp_path / "all.zip", "w", zipfile.ZIP_DEFLATED) as archive:
        for file in sorted(folder.iterdir()):
            archive.write(file, file.name)
    server = s3_server(tmp_path)
    urls = [f"{server.url}/{name}" for name in ("shards", "loose", "all.zip")]
    remote = [mmload.Dataset(url, storage_options=server.storage_options) for url in urls]
    data = mmload.mix([*remote, mmload.Dataset(folder), mmload.Dataset(tmp_path / "all.zip")])
    fields = {
        "image": mmload.Image("jpg", size=96, crop="random_resized", flip=True),
        "audio": mmload.Audio("wav", duration=0.5, crop="random"),
        "video": mmload.Video("mp4", frames=4, clip="random", size=48),
        "text": mmload.Text(),
        "label": mmload.Label(),
        "valid": mmload.Valid(),
    }
    options = {"batch_size": 5, "shuffle": True, "pad_last": True, "on_error": "replace"}
    loader = on_ray(data, fields, workers=2, **options)
    assert_equal(list(loader), local(data, fields, **options))
    assert loader.stats().skipped == 4


def test_packs_with_a_plugin_and_the_users_functions(on_ray, tmp_path):
    class Plugin:
        @mmload.hookimpl
        def mmload_decoders(self):
            def decode(data):
                return np.frombuffer(data, np.uint8).astype(np.int64)

            return [mmload.Decoder(name="u8", modality="array", extensions=["u8"], decode=decode)]

    files = {f"{n:02}.u8": bytes(range(n + 1)) for n in range(20)}
    data = mmload.Dataset(write_files(tmp_path, files), plugins=[Plugin()])
    fields = {"tokens": mmload.Array(packed=True)}
    options = {
        "batch_sampler": mmload.Packs(range(1, 21), max_total=32, rows=2),
        "transform": lambda sample, rng: {"tokens": sample["tokens"] + int(rng.integers(9))},
        "batch_transform": lambda batch, rng: batch | {"noise": torch.tensor(rng.random()).half()},
    }
    assert_equal(list(on_ray(data, fields, **options)), local(data, fields, **options))


def test_a_stream_with_collate(on_ray, tmp_path):
    data, fields = mmload.Stream(make_shards(tmp_path, samples=12)), {"image": mmload.Image()}
    options = {"batch_size": 5, "shuffle": True, "collate": tuple}
    assert_equal(list(on_ray(data, fields, **options)), local(data, fields, **options))


def test_long_recordings_are_read_by_ranges(on_ray, http_server, tmp_path):
    size = len(recording := make_audio(duration=600))
    server = http_server(write_files(tmp_path, {"long.wav": recording}))
    data = mmload.Dataset([{"audio": f"{server.url}/long.wav", "at": 100 * n} for n in range(4)])
    fields = {"audio": mmload.Audio("audio", start="at", length=1.0)}
    got = list(on_ray(data, fields, batch_size=2))
    assert server.bytes_sent < size / 4
    assert_equal(got, local(data, fields, batch_size=2))


def test_caches_spare_the_storage_in_later_epochs(on_ray, http_server, tmp_path):
    server = http_server(make_shards(tmp_path / "shards", samples=12, shards=1))
    data, fields = mmload.Dataset(f"{server.url}/shard-000.tar"), {"image": mmload.Image(size=32)}
    expected = local(data, fields, batch_size=4)
    for sizes in ({"memory": "8MB"}, {"disk": "8MB"}):
        loader = on_ray(data, fields, batch_size=4, cache=mmload.Cache(**sizes))
        assert_equal(list(loader), expected)
        server.clear()
        assert_equal(list(loader), expected)
        assert not server.requests


@pytest.fixture
def shards(http_server, tmp_path):
    """A server with 400 samples of 20 kB in shards, and their dataset."""
    rng = np.random.default_rng(0)
    for shard in range(4):
        members = {f"{shard}-{n:03}.bin": rng.bytes(20_000) for n in range(100)}
        write_tar(tmp_path / f"{shard}.tar", members)
    server = http_server(tmp_path)
    return server, mmload.Dataset(f"{server.url}/{{0..3}}.tar")


@pytest.mark.parametrize("size", ["batch_size", "global_batch_size"])
def test_workers_fetch_each_run_once_and_the_loader_none(on_ray, shards, size):
    (server, data), fields = shards, {"data": mmload.Bytes("bin")}
    options = {size: 16, "shuffle": True, "run_size": "400kB"}
    expected = local(data, fields, **options)
    loader = on_ray(data, fields, workers=2, **options)
    server.clear()
    local(data, fields, **options)
    requests, size = len(server.requests), server.bytes_sent
    server.clear()
    assert_equal(list(loader), expected)
    assert (len(server.requests), server.bytes_sent) == (requests, size)
    port = int(server.url.rpartition(":")[2])
    assert not [c for c in psutil.Process().net_connections() if c.raddr and c.raddr.port == port]


@pytest.mark.parametrize("window_size", ["8kB", "1MB"])  # Reads that serve one batch, and many.
def test_workers_skip_the_tiny_samples_of_other_ranks(on_ray, http_server, tmp_path, window_size):
    write_tar(tmp_path / "a.tar", {f"{n:03}.bin": bytes([n % 256] * 100) for n in range(640)})
    server = http_server(tmp_path)
    data, fields = mmload.Dataset(f"{server.url}/a.tar"), {"data": mmload.Bytes("bin")}
    options = {"global_batch_size": 32, "rank": 1, "world_size": 4, "shuffle": True}
    options |= {"window_size": window_size}
    expected = local(data, fields, **options)
    server.clear()
    assert_equal(list(on_ray(data, fields, **options)), expected)
    assert server.bytes_sent < 1.3 * (tmp_path / "a.tar").stat().st_size / 4


def test_small_batches_share_calls_and_keep_their_own_stand_ins(on_ray):
    from mmload.integrations.ray import executor

    data = mmload.Dataset([{"n": n} if n % 13 else {"other": n} for n in range(400)])
    fields = {"n": mmload.Value("n"), "valid": mmload.Valid()}
    options = {"batch_size": 2, "on_error": "replace", "max_error_rate": 0.5}
    with mock.patch.object(executor, "call", wraps=executor.call) as call:
        got = list(on_ray(data, fields, **options))
    assert_equal(got, local(data, fields, **options))
    assert sum(isinstance(each.args[-1], list) for each in call.call_args_list) < len(got) / 2


@pytest.mark.parametrize("place", ["worker", "loader"])
def test_an_error_comes_after_the_batches_that_share_its_call(on_ray, place):
    def fail(sample, rng=None):
        return sample if sample["n"] != 37 else {}["wrong"]

    data, got = mmload.Dataset([{"n": n} for n in range(200)]), []
    data, options = (data, {"transform": fail}) if place == "worker" else (data.map(fail), {})
    with pytest.raises(KeyError, match="wrong"):
        got.extend(on_ray(data, {"n": mmload.Value()}, **options))
    assert [batch["n"].item() for batch in got] == [*range(37)]


def test_batches_are_the_users_to_keep_and_change(on_ray, tmp_path):
    data, fields = mmload.Dataset(make_folder(tmp_path, samples=40)), {"x": mmload.Image(size=256)}
    with on_ray(data, fields, batch_size=2) as loader:
        got = [batch["x"].bitwise_not_() for batch in loader]
    assert_equal(got, [~batch["x"] for batch in local(data, fields, batch_size=2)])


def test_a_state_from_mid_epoch_resumes(on_ray):
    data, fields = mmload.Dataset([{"n": n} for n in range(200)]), {"n": mmload.Value()}
    options = {"global_batch_size": 4, "accumulate": 2, "shuffle": True}
    loader = on_ray(data, fields, **options)
    got = list(itertools.islice(loader, 30))
    loader.load_state_dict(loader.state_dict())
    assert_equal([*got, *loader], local(data, fields, **options))


def test_the_advice_blames_no_stage_for_the_workers_start(on_ray):
    list(loader := on_ray(mmload.Dataset([{"n": 1}]), {"n": mmload.Value()}))
    assert "waited for workers to start" in loader.stats().advice


def comes_to_advise(loader, words):
    """Run epochs until the advice has these words. On a busy machine, the start hides the rest."""
    return any(list(loader) and words in loader.stats().advice for _ in range(20))


def test_the_advice_says_whether_more_workers_would_help(on_ray, shards):
    def loader(pause):
        def slow(sample, rng):
            time.sleep(pause)
            return sample

        options = {"batch_size": 100, "steps_per_epoch": 3, "transform": slow}
        return on_ray(data, {"data": mmload.Bytes("bin")}, **options)

    server, data = shards
    assert comes_to_advise(loader(pause=0.005), "More workers would help")
    server.latency = 0.5
    assert comes_to_advise(loader(pause=0), "The storage or its network sets the pace")


def test_the_advice_says_when_the_loaders_own_process_is_slow(on_ray):
    data = mmload.Dataset([{"n": n} for n in range(40)]).map(lambda row: time.sleep(0.1) or row)
    loader = on_ray(data, {"n": mmload.Value()}, batch_size=4)
    assert comes_to_advise(loader, "More workers would not help.")


def test_a_storage_error_comes_as_itself(on_ray, shards, tmp_path):
    loader = on_ray(shards[1], {"data": mmload.Bytes("bin")}, batch_size=16, on_error="skip")
    (tmp_path / "0.tar").write_bytes(b"changed")
    with pytest.raises(mmload.StorageError, match=r"0\.tar"):
        list(loader)
