import pytest

from mmload.testing import http_server
from tests.cache.epochs import write_shard


@pytest.fixture
def served(tmp_path):
    (folder := tmp_path / "served").mkdir()
    return folder


@pytest.fixture
def server(served):
    with http_server(served) as server:
        yield server


@pytest.fixture
def shard(served, server):
    """The URL of a shard with 200 samples."""
    write_shard(served / "a.tar")
    return f"{server.url}/a.tar"
