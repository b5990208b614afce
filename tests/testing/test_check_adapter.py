"""`check_adapter` passes the built-in adapters, and each rule catches one that breaks it."""

import asyncio
import contextlib
import io
import traceback
import uuid

import fsspec
import pytest

import mmload
from mmload.testing import check_adapter
from mmload_adapters.any_fsspec import FsspecAdapter
from mmload_adapters.http import HttpAdapter
from mmload_adapters.local import LocalAdapter
from mmload_adapters.s3 import S3Adapter
from tests.making import write_files
from tests.storage.serving import content, isolate

FILES = {"a.bin": content(0), "b/c/deep.bin": b"1", "b/empty": b"", "z z.bin": content(1, 70_000)}


@pytest.fixture
def folder(tmp_path, monkeypatch, cache_folder):
    isolate(monkeypatch, cache_folder)
    return write_files(tmp_path, FILES)


@pytest.mark.parametrize("path", ["", "a.bin"])
def test_the_local_adapter_passes(folder, path):
    check_adapter(LocalAdapter, folder / path)


@pytest.mark.parametrize("ranges", [True, False])
def test_the_http_adapter_passes(folder, http_server, ranges):
    server = http_server(folder, ranges=ranges)
    check_adapter(HttpAdapter, f"{server.url}/a.bin?signature=1")
    assert {request.method for request in server.requests} == {"GET", "HEAD"}


def test_the_s3_adapter_passes(folder, s3_server):
    server = s3_server(folder)
    check_adapter(S3Adapter, server.url, storage_options=server.storage_options)


def test_the_fsspec_adapter_passes():
    memory, name = fsspec.filesystem("memory"), uuid.uuid4().hex
    memory.pipe({f"/{name}/{path}": data for path, data in FILES.items()})
    check_adapter(FsspecAdapter, f"memory://{name}")
    memory.rm(name, recursive=True)


class Toy(mmload.Adapter):
    """`FILES` below toy://all, listed one to a page."""

    schemes = ("toy",)

    async def stat(self, url):
        if url == "toy://all":
            return mmload.Entry(url, is_folder=True)
        return mmload.Entry(url, len(await Toy.read(self, url, 0, None, None)), "v1")

    async def list(self, url, depth, token):
        paths = sorted({"/".join(path.split("/")[:depth]) for path in FILES})
        path, *later = paths[token or 0 :]
        entry = mmload.Entry(f"{url}/{path}", is_folder=path not in FILES)
        return [entry], (token or 0) + 1 if later else None

    async def read(self, url, start, stop, version):
        await asyncio.sleep(0)
        if (path := url.removeprefix("toy://all/")) not in FILES:
            raise FileNotFoundError(url)
        if version not in (None, "v1"):
            raise mmload.StorageError(url)
        return FILES[path][start:stop]


async def without_a_size(self, url):
    return (await Toy.stat(self, url))._replace(size=None)


async def with_bare_names(self, url, depth, token):
    return [mmload.Entry(path) for path in FILES], None


async def ignoring_the_token(self, url, depth, token):
    return await Toy.list(self, url, depth, None)


async def ignoring_the_depth(self, url, depth, token):
    return await Toy.list(self, url, None, token)


async def ending_early(self, url, start, stop, version):
    yield (await self.read(url, start, stop, version))[:500]


async def including_the_stop(self, url, start, stop, version):
    return await Toy.read(self, url, start, stop and stop + 1, version)


async def ignoring_the_version(self, url, start, stop, version):
    return await Toy.read(self, url, start, stop, None)


async def with_a_key_error(self, url, start, stop, version):
    FILES[url.removeprefix("toy://all/")]
    return await Toy.read(self, url, start, stop, version)


async def with_one_position(self, url, start, stop, version):
    self.position = start
    return (await Toy.read(self, url, 0, None, version))[self.position : stop]


async def swallowing_a_cancel(self, url, start, stop, version):
    with contextlib.suppress(asyncio.CancelledError):
        await asyncio.sleep(0)
    return await Toy.read(self, url, start, stop, version)


async def leaving_a_task(self):
    self.task = asyncio.create_task(asyncio.Event().wait())


async def without_ranges(self, url, start, stop, version):
    if start or stop is not None:
        raise io.UnsupportedOperation
    return await Toy.read(self, url, start, stop, version)


def toy(**methods):
    return type("Toy", (Toy,), methods)


@pytest.mark.parametrize(
    ("rule", "seen", "methods"),
    [
        ("class", "tuple of names", {"schemes": "toy"}),
        ("class", "Add 'toy'", {"schemes": ("other",)}),
        ("stat", "gave a int", {"stat": lambda self, url: asyncio.sleep(0, 5)}),
        ("list", "no size", {"stat": without_a_size}),
        ("list", "not below", {"list": with_bare_names}),
        ("list", "twice", {"list": ignoring_the_token}),
        ("list", "depth=1, list left out b/", {"list": ignoring_the_depth}),
        ("whole files", "stream .* 500 bytes", {"stream": ending_early}),
        ("ranges", "2 bytes, not 1", {"read": including_the_stop}),
        ("versions", "raised nothing", {"read": ignoring_the_version}),
        ("missing files", "KeyError", {"read": with_a_key_error}),
        ("concurrency", "bytes", {"read": with_one_position}),
        ("cancellation", "CancelledError", {"read": swallowing_a_cancel}),
        ("close", "tasks run on", {"close": leaving_a_task}),
    ],
)
def test_a_mistake_breaks_its_rule(rule, seen, methods):
    with pytest.raises(AssertionError, match=f"breaks the rule '{rule}': .*{seen}"):
        check_adapter(toy(**methods), "toy://all")


@pytest.mark.parametrize("methods", [{}, {"read": without_ranges}])
def test_a_plain_adapter_passes_also_from_an_async_test(methods):
    async def test():
        check_adapter(toy(**methods), "toy://all/")

    asyncio.run(test())


def test_a_failure_shows_no_secret():
    async def stat(self, url):
        raise OSError(f"{self.options['token']} is refused")

    options = {"token": "dummy-token"}
    with pytest.raises(AssertionError, match=r"\*\*\* is refused") as caught:
        check_adapter(toy(stat=stat), "toy://all", storage_options=options)
    assert options["token"] not in "".join(traceback.format_exception(caught.value))
