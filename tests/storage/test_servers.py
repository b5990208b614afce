"""One URL may mean several servers, and a shard's index belongs to one of them."""

import fsspec
import pytest

import mmload
from tests.making import write_tar


class Store(mmload.Adapter):
    """Stands in for S3. Every server has the same shard, of the same version."""

    schemes = ("s3",)
    shard = b""

    async def stat(self, url):
        if not url.endswith(".tar"):
            raise FileNotFoundError(url)
        return mmload.Entry(url, len(self.shard), "v1")

    async def list(self, url, depth, token):
        return [], None

    async def read(self, url, start, stop, version):
        return self.shard[start:stop]


class StorePlugin:
    @mmload.hookimpl
    def mmload_adapters(self):
        return [Store]


@pytest.fixture
def indexes_after(tmp_path, cache_folder, monkeypatch):
    """Opens the shard with some options, and returns how many indexes are kept by then."""
    monkeypatch.setattr(Store, "shard", write_tar(tmp_path / "a.tar", {"a.txt": ""}).read_bytes())

    def count(options):
        mmload.Dataset("s3://bucket/a.tar", storage_options=options, plugins=[StorePlugin()])
        return sum(not path.suffix for path in cache_folder.glob("index-*/*"))

    return count


@pytest.mark.parametrize(
    ("options", "indexes"),
    [
        ({"endpoint_url": "http://127.0.0.1:2"}, 2),
        ({"s3": {"endpoint_url": "http://127.0.0.1:2"}}, 2),
        ({"s3": {"endpoint_url": "http://127.0.0.1:1"}, "gs": {"project": "a"}}, 1),
        ({"client_kwargs": {"endpoint_url": "http://127.0.0.1:1/"}}, 1),
        ({"endpoint_url": "http://127.0.0.1:1", "secret": "a", "ssl": object()}, 1),
    ],
)
def test_options_choose_a_server_however_they_are_given(indexes_after, options, indexes):
    indexes_after({"endpoint_url": "http://127.0.0.1:1"})
    assert indexes_after(options) == indexes


def test_fsspecs_configuration_chooses_a_server(indexes_after, monkeypatch):
    indexes_after({})
    monkeypatch.setitem(fsspec.config.conf, "s3", {"endpoint_url": "http://127.0.0.1:2"})
    assert indexes_after({}) == 2


@pytest.mark.parametrize("variable", ["AWS_ENDPOINT_URL", "FSSPEC_S3_ENDPOINT_URL"])
def test_a_variable_chooses_a_server(indexes_after, monkeypatch, variable):
    indexes_after({})
    monkeypatch.setenv(variable, "http://127.0.0.1:2")
    assert indexes_after({}) == 2
