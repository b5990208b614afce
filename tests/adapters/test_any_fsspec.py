import asyncio
import uuid

import fsspec
import fsspec.asyn
import pytest

import mmload
from tests.making import write_tar
from tests.storage.serving import LAYOUTS, PATIENT, QUICK, content, contents, epoch, rows_of

MEMORY = fsspec.filesystem("memory")


class AsyncMemory(fsspec.asyn.AsyncFileSystem):
    """The files of `memory://`, after the `failures` of its options."""

    protocol = "asyncmemory"

    async def _info(self, path):
        return MEMORY.info(path)

    async def _ls(self, path, detail):
        return MEMORY.ls(path, detail)

    async def _cat_file(self, path, start=None, end=None):
        await asyncio.sleep(0)
        if failures := self.storage_options.get("failures"):
            raise failures.pop()
        if start is not None and not MEMORY.size(path):  # As Google Cloud Storage does.
            raise RuntimeError("416 Request range not satisfiable")
        return MEMORY.cat_file(path, start, end)


fsspec.register_implementation("asyncmemory", AsyncMemory, clobber=True)


@pytest.fixture(params=["memory", "asyncmemory"])
def url(request):
    name = uuid.uuid4().hex
    MEMORY.mkdir(name)
    yield f"{request.param}://{name}"
    MEMORY.rm(name, recursive=True)


def put(url, data):
    MEMORY.pipe(url.partition("://")[2], data)


@pytest.mark.parametrize("layout", LAYOUTS)
def test_samples_are_those_on_disk(url, tmp_path, layout):
    name = LAYOUTS[layout](tmp_path)
    for path in tmp_path.rglob("*.*"):
        put(f"{url}/{path.relative_to(tmp_path)}", path.read_bytes())
    assert epoch(mmload.Dataset(f"{url}/{name}")) == epoch(mmload.Dataset(tmp_path / name))


@pytest.mark.parametrize("pattern", ["", "/*/*", "/**/*.bin"])
def test_folders_are_listed(url, pattern):
    put(f"{url}/cat/a.bin", b"a")
    put(f"{url}/dog/deep/b.bin", b"")
    assert epoch(mmload.Dataset(url + pattern)) == [("cat/a", b"a"), ("dog/deep/b", b"")]


def test_a_large_file_comes_whole(url):
    put(f"{url}/a.bin", data := content(0, 9_000_000))
    assert contents(mmload.Dataset(url)) == [data]


def test_an_overwritten_shard_is_a_storage_error(url, tmp_path):
    put(f"{url}/0.tar", write_tar(tmp_path / "0.tar", {"a.bin": b"old"}).read_bytes())
    dataset = mmload.Dataset(url)
    put(f"{url}/0.tar", write_tar(tmp_path / "0.tar", {"a.bin": b"new"}).read_bytes())
    with pytest.raises(mmload.StorageError, match="has changed"):
        epoch(dataset, on_error="skip")


def test_a_missing_file_is_a_sample_error(url):
    with pytest.raises(mmload.SampleError, match=r"gone\.bin"):
        epoch(rows_of([f"{url}/gone.bin"]))


@pytest.mark.parametrize("url", ["asyncmemory"], indirect=True)
def test_a_librarys_own_error_is_retried(url):
    put(f"{url}/a.bin", b"a")
    assert contents(rows_of([f"{url}/a.bin"], failures=[RuntimeError()])) == [b"a"]


@pytest.mark.parametrize("url", ["asyncmemory"], indirect=True)
def test_a_librarys_own_429_is_no_dead_link(url):
    put(f"{url}/a.bin", b"a")
    (busy := RuntimeError()).code = 429
    assert contents(rows_of([f"{url}/a.bin"], PATIENT, failures=[busy] * 5)) == [b"a"]


@pytest.mark.parametrize("url", ["asyncmemory"], indirect=True)
def test_a_secret_option_stays_out_of_a_librarys_message(url):
    put(f"{url}/a.bin", b"a")
    options = {"token": "hush-hush", "failures": [PermissionError("bad token hush-hush")] * 2}
    with pytest.raises(mmload.StorageError, match=r"bad token \*\*\*"):
        epoch(mmload.Dataset(url, storage_options=options, retry=QUICK))


def test_an_unknown_scheme_in_a_row_is_a_sample_error():
    with pytest.raises(mmload.SampleError, match="No adapter reads htps://"):
        epoch(rows_of(["htps://127.0.0.1/a.bin"]))
