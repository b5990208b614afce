import pytest


@pytest.fixture(autouse=True)
def one_core(monkeypatch):
    """Make the default one worker on any machine, since each fork of the tests takes a while."""
    monkeypatch.setenv("LOCAL_WORLD_SIZE", "10000")
