import pytest

from tests.watching import Threads


@pytest.fixture(autouse=True)
def threads():
    """The threads that a test starts, all of which must end with it."""
    started = Threads()
    yield started
    assert started.end()
