"""Reading through an async adapter from a plugin."""

import errno
import types

import pytest

import mmload
from tests.making import load_all, write_tar


class Memory(mmload.Adapter):
    """Serves the `files` of the storage options. An exception among them is raised when read."""

    schemes = ("mem",)

    async def stat(self, url):
        if isinstance(data := self.options["files"].get(url), bytes):
            return mmload.Entry(url, len(data), str(hash(data)))
        if (await self.list(url, None, None))[0]:
            return mmload.Entry(url, is_folder=True)
        raise FileNotFoundError(url)

    async def list(self, url, depth, token):
        """Give one file a page."""
        names = [name for name in self.options["files"] if name.startswith(url + "/")][token:]
        return [*map(mmload.Entry, names[:1])], (token or 0) + 1 if names else None

    async def read(self, url, start, stop, version):
        self.options["log"].append("read")
        if isinstance(data := self.options["files"][url], Exception):
            raise data
        return data[start:stop]

    async def close(self):
        self.options["log"].append("close")


def in_memory(source, files, log=None, adapter=Memory):
    plugin = types.SimpleNamespace(mmload_adapters=mmload.hookimpl(lambda: [adapter]))
    options = {"files": files, "log": [] if log is None else log}
    return mmload.Dataset(
        source, storage_options=options, retry=mmload.Retry(backoff=0), plugins=[plugin]
    )


@pytest.fixture
def shard(tmp_path):
    members = {"a.txt": "A", "a.cls": "1", "b.txt": "", "b.cls": "2"}
    return {"mem://b/0.tar": write_tar(tmp_path / "0.tar", members).read_bytes()}


@pytest.mark.parametrize("threads", [0, 2])
@pytest.mark.parametrize("source", ["mem://b", "mem://b/", "mem://b/*.txt", "mem://b/{a,b}.txt"])
def test_loose_files_load(source, threads):
    dataset = in_memory(source, {"mem://b/b.txt": b"B", "mem://b/a.txt": b"A"})
    assert load_all(dataset, {"txt": mmload.Text()}, threads=threads)["txt"] == ["A", "B"]


def test_a_shard_loads(shard):
    batch = load_all(in_memory("mem://b", shard), {"txt": mmload.Text(), "y": mmload.Label()})
    assert (batch["txt"], batch["y"].tolist()) == (["A", ""], [1, 2])


def test_neighbouring_members_take_one_read(shard):
    dataset = in_memory("mem://b", shard, log := []).select([0])
    log.clear()
    load_all(dataset, {"txt": mmload.Text(), "y": mmload.Label()})
    assert log.count("read") == 1


def test_the_adapter_that_indexed_is_closed():
    in_memory("mem://b", {"mem://b/a.txt": b""}, log := [])
    assert log == ["close"]


def test_a_short_read_is_a_storage_error(shard):
    dataset = in_memory("mem://b", shard)
    shard["mem://b/0.tar"] = b""
    with pytest.raises(mmload.StorageError, match="got 0 bytes"):
        dataset[0]["txt"]


def test_a_missing_file_is_a_sample_error():
    dataset = in_memory("mem://b", {"mem://b/a.txt": FileNotFoundError()})
    with pytest.raises(mmload.SampleError, match=r"mem://b/a\.txt"):
        load_all(dataset, {"txt": mmload.Text()})


def test_any_other_failure_is_never_skipped():
    dataset = in_memory("mem://b", {"mem://b/a.txt": PermissionError("denied")})
    with pytest.raises(mmload.StorageError, match=r"a\.txt cannot be read: denied") as caught:
        load_all(dataset, {"txt": mmload.Text()}, on_error="skip")
    assert isinstance(caught.value.__cause__, PermissionError)


def test_a_failed_listing_names_the_folder_at_fault():
    class Locked(Memory):
        blocking, read_blocking = True, bytes

        async def list(self, url, depth, token):
            raise PermissionError(errno.EACCES, "Permission denied", f"{url}/private")

    with pytest.raises(mmload.StorageError, match="mem://b/private cannot be read"):
        in_memory("mem://b", {}, adapter=Locked)


def test_credentials_stay_out_of_messages():
    with pytest.raises(mmload.DatasetError, match=r"mem://b/a\.tar") as caught:
        in_memory("mem://user:secret@b/a.tar", {})
    assert "secret" not in str(caught.value)


def test_an_unknown_scheme_is_named():
    with pytest.raises(mmload.DatasetError, match=r"No adapter reads other://"):
        in_memory("other://b", {})
