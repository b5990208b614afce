import pytest

from tests.storage.serving import isolate


@pytest.fixture(autouse=True)
def isolated(monkeypatch, cache_folder):
    isolate(monkeypatch, cache_folder)


@pytest.fixture(params=["http", "s3"])
def serve(request):
    """Start a server of each kind for a folder."""
    return request.getfixturevalue(f"{request.param}_server")
