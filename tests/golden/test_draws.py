import json
from pathlib import Path

import pytest

from tests.golden.recording import CASES

RELEASED = json.loads(Path(__file__).with_name("draws-1.json").read_text())


@pytest.mark.parametrize("name", RELEASED)
def test_a_seed_gives_what_it_gave_in_the_first_release(name):
    assert CASES[name]() == RELEASED[name]
