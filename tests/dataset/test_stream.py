"""A stream of shards, iterated on its own."""

import bz2
import gzip
import io
import lzma
import pickle
import random
import sys
import tarfile
import threading
import tracemalloc

import pytest

import mmload
from mmload.testing import http_server
from tests.making import write_tar
from tests.storage.serving import HASTY
from tests.watching import PATIENCE, Threads

if sys.version_info >= (3, 14):
    from compression import zstd
else:
    from backports import zstd

CODECS = {"plain": bytes, "gzip": gzip.compress, "bzip2": bz2.compress, "xz": lzma.compress}
CODECS["zstd"] = zstd.compress
QUICK = mmload.Retry(attempts=3, backoff=0)


def shard(path, numbers, compress=gzip.compress, size=8):
    rng = random.Random(path.name)
    members = [(f"{n}.{part}", rng.randbytes(size)) for n in numbers for part in ("bin", "txt")]
    return packed(path, members, compress)


def packed(path, members, compress=gzip.compress):
    path.write_bytes(compress(write_tar(path, members).read_bytes()))
    return path


def numbers(stream):
    return [int(sample.key) for sample in stream]


@pytest.fixture
def folder(tmp_path):
    for n in range(3):
        shard(tmp_path / f"{n}.tar.gz", range(4 * n, 4 * n + 4))
    return tmp_path


@pytest.mark.parametrize("codec", CODECS)
def test_content_decides_the_compression_and_samples_are_a_data_sets(tmp_path, codec):
    plain = shard(tmp_path / "a.tar", range(5), bytes)
    (tmp_path / "b.tar").write_bytes(CODECS[codec](plain.read_bytes()))
    streamed = [(sample.key, dict(sample)) for sample in mmload.Stream(tmp_path / "b.tar")]
    assert streamed == [(sample.key, dict(sample)) for sample in mmload.Dataset(plain)]


@pytest.mark.parametrize("codec", sorted(CODECS.keys() - {"plain"}))
def test_compressed_streams_in_a_row_are_one_shard(tmp_path, codec):
    def in_two(data):
        return CODECS[codec](data[:3000]) + CODECS[codec](data[3000:]) + bytes(512)

    assert numbers(mmload.Stream(shard(tmp_path / "a", range(5), in_two))) == [*range(5)]


def test_a_codec_that_python_lacks_is_never_skipped(tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, zstd.__name__, None)
    (tmp_path / "a.tar.zst").write_bytes(b"\x28\xb5\x2f\xfd" + bytes(20))
    with pytest.raises(mmload.DatasetError, match="zstd, which needs a Python built with it"):
        list(mmload.Stream(tmp_path, on_bad_shard="skip"))


@pytest.mark.corpus("tar/wds_sample.tgz")
def test_a_real_compressed_shard(facts):
    samples = list(mmload.Stream(facts["file"]))
    assert [sorted(sample) for sample in samples] == [facts["fields"]] * facts["samples"]
    assert sum(len(part) for sample in samples for part in sample.values()) == facts["total_bytes"]


@pytest.mark.parametrize("pattern", ["", "*.tar.gz", "{0..2}.tar.gz"])
def test_folders_globs_and_braces_give_the_shards_in_order(folder, pattern):
    (folder / "._0.tar.gz").write_bytes(b"litter")
    assert numbers(mmload.Stream(folder / pattern)) == [*range(12)]


def test_a_list_keeps_its_order(folder):
    assert numbers(mmload.Stream([folder / "2.tar.gz", folder / "0.tar.gz"]))[::4] == [8, 0]


@pytest.mark.parametrize(
    ("pattern", "message"), [("*.tgz", "matches no shards"), ("{0..3}.tar.gz", "3.tar.gz")]
)
def test_what_is_not_there_is_an_error_at_once(folder, pattern, message):
    with pytest.raises(mmload.DatasetError, match=message):
        mmload.Stream(folder / pattern)


def test_filters_add_up_and_leave_the_original_alone(folder):
    stream = mmload.Stream(folder)
    some = stream.filter(lambda s: int(s.key) % 2).filter(lambda s: int(s.key) > 6)
    assert (numbers(some), len(numbers(stream))) == ([7, 9, 11], 12)


def test_a_filters_exception_is_not_taken_for_a_bad_shard(folder):
    with pytest.raises(ZeroDivisionError) as caught:
        list(mmload.Stream(folder, on_bad_shard="skip").filter(lambda sample: 1 / 0))
    assert "'0'" in caught.value.__notes__[0]


def test_the_key_can_end_at_the_last_dot(tmp_path):
    path = packed(tmp_path / "a.tgz", {"cat.0.JPG": "a", "._cat.0.jpg": "", "cat.1.jpg": "b"})
    samples = {sample.key: dict(sample) for sample in mmload.Stream(path, key="last_dot")}
    assert samples == {"cat.0": {"jpg": b"a"}, "cat.1": {"jpg": b"b"}}


def test_a_stream_can_be_pickled(folder):
    assert numbers(pickle.loads(pickle.dumps(mmload.Stream(folder)))) == [*range(12)]


@pytest.mark.parametrize("codec", CODECS)
@pytest.mark.parametrize("share", [0, 0.1, 0.5])
def test_a_cut_shard_is_an_error(tmp_path, codec, share):
    path = shard(tmp_path / "a.tar", range(20), CODECS[codec], size=600)
    path.write_bytes(path.read_bytes()[: int(share * path.stat().st_size)])
    with pytest.raises(mmload.DatasetError, match=r"a\.tar: .*cut short"):
        list(mmload.Stream(path))


def test_a_missing_checksum_is_an_error(tmp_path):
    path = shard(tmp_path / "a.tgz", range(3), lambda data: gzip.compress(data)[:-4])
    with pytest.raises(mmload.DatasetError, match="gzip data is cut short"):
        list(mmload.Stream(path))


@pytest.mark.parametrize("codec", sorted(CODECS.keys() - {"plain", "zstd"}))
def test_a_flipped_bit_is_an_error(tmp_path, codec):
    path = shard(tmp_path / "a.tar", range(3), CODECS[codec], size=2000)
    data = bytearray(path.read_bytes())
    data[len(data) // 2] ^= 1
    path.write_bytes(data)
    with pytest.raises(mmload.DatasetError, match="damaged"):
        list(mmload.Stream(path))


def test_bad_and_missing_shards_can_be_skipped_and_count_once(folder, caplog):
    (folder / "1.tar.gz").write_bytes((folder / "1.tar.gz").read_bytes()[:-30])
    stream = mmload.Stream(folder / "{0..3}.tar.gz", on_bad_shard="skip")
    assert numbers(stream) == numbers(stream) == [0, 1, 2, 3, 8, 9, 10, 11]
    assert stream.skipped_shards == [str(folder / "1.tar.gz"), str(folder / "3.tar.gz")]
    assert all(name in caplog.text for name in stream.skipped_shards)


def test_members_that_are_not_adjacent_give_an_error_and_no_half_sample(tmp_path):
    path = packed(tmp_path / "a.tgz", dict.fromkeys(["a.jpg", "b.jpg", "a.txt", "b.txt"], "x"))
    with pytest.raises(mmload.DatasetError, match="sample 'a' are not adjacent"):
        next(iter(mmload.Stream(path)))


def test_a_key_may_recur_in_the_next_shard(tmp_path):
    assert numbers(mmload.Stream([shard(tmp_path / name, [7]) for name in "ab"])) == [7, 7]


def test_a_hard_link_has_its_targets_bytes(tmp_path):
    with tarfile.open(tmp_path / "a.tgz", "w:gz") as archive:
        file, link = tarfile.TarInfo("a.txt"), tarfile.TarInfo("b.txt")
        file.size, link.type, link.linkname = 2, tarfile.LNKTYPE, "a.txt"
        archive.addfile(file, io.BytesIO(b"hi"))
        archive.addfile(link)
    assert [sample["txt"] for sample in mmload.Stream(tmp_path)] == [b"hi", b"hi"]


def test_a_sample_past_the_limit_is_an_error(tmp_path):
    limits = mmload.Limits(file_size="1KB")
    with pytest.raises(mmload.DatasetError, match=r"its sample has .* file_size=1_000"):
        list(mmload.Stream(shard(tmp_path / "a.tgz", [0], size=600), limits=limits))


def test_what_is_passed_over_is_not_held_in_memory(tmp_path):
    large = tarfile.TarInfo(".hidden")
    large.size = 2**26
    rest = shard(tmp_path / "a.tgz", [0]).read_bytes()
    zeros = gzip.compress(bytes(2**22)) * 16
    (tmp_path / "a.tgz").write_bytes(gzip.compress(large.tobuf()) + zeros + rest)
    stream = mmload.Stream(tmp_path)
    tracemalloc.start()
    try:
        assert numbers(stream) == [0]
        assert tracemalloc.get_traced_memory()[1] < 2**24
    finally:
        tracemalloc.stop()


def test_an_abandoned_loop_leaves_no_thread(folder):
    threads = Threads()
    next(iter(mmload.Stream(folder)))
    assert threads.end()


@pytest.mark.parametrize("ranges", [True, False])
def test_a_faulty_server_gives_the_same_samples(folder, ranges):
    with http_server(folder, ranges=ranges) as server:
        stream = mmload.Stream(server.url + "/{0..2}.tar.gz", retry=HASTY)
        server.inject("cut", 503, "drop", "stall_body", times=5)
        assert [*map(dict, stream)] == [*map(dict, mmload.Stream(folder))]


def test_an_outage_is_never_a_skipped_shard(folder):
    with http_server(folder) as server:
        stream = mmload.Stream(
            server.url + "/0.tar.gz?sig=secret", retry=QUICK, on_bad_shard="skip"
        )
        server.inject(503)
        with pytest.raises(mmload.StorageError) as caught:
            list(stream)
    assert "secret" not in str(caught.value)


def test_the_next_shard_is_fetched_while_this_one_is_used(folder):
    asked = threading.Event()

    class Adapter(mmload.Adapter):
        schemes = ("mock",)
        list = None

        async def stat(self, url):
            return mmload.Entry(url, size=1)

        async def read(self, url, start, stop, version):
            if url.endswith("1.tar.gz"):
                asked.set()
            return (folder / url.rpartition("/")[2]).read_bytes()

    class Plugin:
        @mmload.hookimpl
        def mmload_adapters(self):
            return [Adapter]

    samples = iter(mmload.Stream(["mock://b/0.tar.gz", "mock://b/1.tar.gz"], plugins=[Plugin()]))
    next(samples)
    assert asked.wait(PATIENCE)
