"""What `import mmload` gives, and what it costs."""

import difflib
import importlib.metadata
from pathlib import Path

import pytest

import mmload
from tests import public_api
from tests.making import run_script

HEAVY = {
    *("torch", "torchvision", "torchaudio", "torchcodec", "webdataset"),
    *("PIL", "simplejpeg", "av", "soundfile", "soxr"),
    *("aiohttp", "fsspec", "s3fs", "botocore", "pyarrow"),
}
OPTIONAL = {
    *("av", "soundfile", "soxr", "torchaudio", "torchcodec"),
    *("aiobotocore", "botocore", "s3fs", "pyarrow", "moto", "pytest"),
}


def test_the_public_api_is_the_recorded_one():
    recorded = Path(public_api.__file__).with_suffix(".txt").read_text().splitlines()
    found = public_api.described().splitlines()
    changes = "\n".join(difflib.unified_diff(recorded, found, "recorded", "found", lineterm=""))
    assert not changes, (
        "The public API is frozen: only additions are allowed. Undo whatever removes or changes a "
        "name, an argument or a default. To record an addition, run "
        f"`python -m tests.public_api > tests/public_api.txt`.\n{changes}"
    )


def test_dir_shows_the_public_names_alone():
    assert dir(mmload) == sorted(mmload.__all__)


@pytest.mark.parametrize("name", mmload.__all__)
def test_each_public_name_exists_and_is_documented(name):
    assert getattr(mmload, name).__doc__


def test_the_testing_kit_needs_no_import_of_its_own():
    assert run_script("import mmload; mmload.testing.s3_server").returncode == 0


def test_the_version_is_the_installed_one():
    assert mmload.__version__ == importlib.metadata.version("mmload")


def test_an_unknown_name_is_an_attribute_error():
    assert not hasattr(mmload, "Picture")


def test_importing_and_running_a_pipeline_needs_no_heavy_library():
    result = run_script("import sys, mmload; list(mmload.Pipeline([1])); print(*sys.modules)")
    assert HEAVY & set(result.stdout.split()) == set()
    assert result.returncode == 0


def test_the_demo_needs_no_extra_and_names_those_that_it_lacks():
    script = """
        import sys
        sys.modules.update(dict.fromkeys(sys.argv[1:]))
        from mmload.cli import app
        app(["demo"])
    """
    result = run_script(script, *OPTIONAL)
    assert result.returncode == 0, result.stderr
    assert "uint8 (8, 3, 224, 224)" in result.stdout
    assert "caption" in result.stdout
    assert 'pip install ".[video,audio]"' in result.stdout
