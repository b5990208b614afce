"""Input past a limit is refused before the memory is taken."""

import importlib
import multiprocessing
import pathlib
import resource

import pytest

from tests.limits.bombs import BOMBS

SPARE_MEMORY = 2**27
SECONDS = 30
LARGE_MODULES = ("mmload.loader.loader", "torch", "aiohttp", "av", "soundfile", "PIL.Image")

pytestmark = pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")


def cap():
    """Allow this process little more memory than it has."""
    used = int(pathlib.Path("/proc/self/statm").read_text().split()[5]) * resource.getpagesize()
    resource.setrlimit(resource.RLIMIT_DATA, (used + SPARE_MEMORY,) * 2)


def outcome(name, folder):
    try:
        BOMBS[name][0](folder)
    except Exception as error:
        return type(error).__name__, str(error)
    return "no error", ""


@pytest.fixture
def capped():
    """A process for one bomb. Neither imports nor earlier bombs may use up its spare memory."""
    for name in LARGE_MODULES:
        importlib.import_module(name)
    with multiprocessing.get_context("fork").Pool(1, cap) as pool:
        yield pool


@pytest.mark.parametrize("name", BOMBS)
def test_a_bomb_is_refused_under_a_cap_on_memory_and_time(capped, tmp_path, name):
    _, expected, option = BOMBS[name]
    error, message = capped.apply_async(outcome, (name, tmp_path)).get(SECONDS)
    assert error == expected, message
    assert option in message
