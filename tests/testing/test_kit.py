"""What the kit exports, what it costs a project that does not use it, and its manual page."""

import re
from pathlib import Path

import pytest

from mmload import testing
from tests.making import run_script

MANUAL = Path(__file__).parents[2] / "docs" / "testing.md"


def test_the_public_names_are_these():
    makers = {f"make_{kind}" for kind in ("image", "audio", "video", "text", "folder", "shards")}
    checks = {"check_adapter", "check_decoder", "check_resume"}
    assert set(testing.__all__) == {"http_server", "s3_server", *checks, *makers}


@pytest.mark.parametrize("name", testing.__all__)
def test_each_name_is_a_fixture(request, name):
    assert callable(request.getfixturevalue(name))


def test_the_plugin_imports_no_heavy_or_optional_library():
    result = run_script("import sys, mmload.testing.fixtures; print(*sys.modules)", check=True)
    heavy = {"torch", "moto", "botocore", "werkzeug", "aiohttp", "PIL", "av", "soundfile"}
    assert heavy & set(result.stdout.split()) == set()


def test_the_manual_s_example_passes(s3_server, make_shards, tmp_path):
    names = {}
    exec(re.search(r"```python\n(.*?)```", MANUAL.read_text(), re.DOTALL)[1], names)
    names["test_an_epoch_survives_a_bad_night"](s3_server, make_shards, tmp_path)
