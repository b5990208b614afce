"""The example plugin package, installed as a user would install it."""

import json
import os
import re
import shutil
import struct
import subprocess
import sys
from pathlib import Path

import pytest

import mmload
from tests.making import load_all, run_script, write_files

pytestmark = pytest.mark.slow

ROOT = Path(__file__).parents[2]
PACKAGE = ROOT / "examples" / "plugin"
ORANGE = b"farbfeld" + struct.pack(">II", 3, 2) + struct.pack(">4H", 65535, 32768, 0, 65535) * 6
SCANS = {"a.ff": ORANGE, "a.xyz": "1 2 3 9\n4 5 6 9\n", "b.ff": ORANGE, "b.xyz": "7 8 9 9\n"}

# The README's example, and then the package's own tests, in one process.
AFTERWARDS = """
import json, sys, pytest
cloud = {name: value.tolist() for name, value in batch["cloud"].items()}
status = pytest.main([sys.argv[1], "-q", "-p", "no:hypothesispytest"])
print(json.dumps({"pixel": batch["image"][1, :, 0, 0].tolist()} | cloud))
sys.exit(status)
"""


def test_it_is_found_through_its_entry_points_and_passes_its_own_tests(tmp_path):
    source, site = shutil.copytree(PACKAGE, tmp_path / "source"), tmp_path / "site"
    # torch brings setuptools, so the build needs nothing from an index.
    offline = ["--no-deps", "--no-index", "--no-build-isolation", "--quiet"]
    subprocess.run(
        [sys.executable, "-m", "pip", "install", *offline, "--target", site, source], check=True
    )
    write_files(tmp_path / "scans", SCANS)
    example = re.search(r"```python\n(.*?)```", (PACKAGE / "README.md").read_text(), re.DOTALL)[1]

    environment = os.environ | {"PYTHONPATH": str(site)}
    result = run_script(example + AFTERWARDS, source / "tests", cwd=tmp_path, env=environment)

    assert result.returncode == 0, result.stdout + result.stderr
    assert json.loads(result.stdout.splitlines()[-1]) == {
        "pixel": [255, 128, 0],
        "values": [[[1, 2, 3], [4, 5, 6]], [[7, 8, 9], [0, 0, 0]]],
        "mask": [[True, True], [True, False]],
    }


def test_without_it_mmload_cannot_read_the_format(tmp_path):
    with pytest.raises(mmload.SampleError, match="no image format that a decoder knows"):
        load_all(write_files(tmp_path, SCANS), {"image": mmload.Image("ff")})


@pytest.mark.parametrize("name", ["farbfeld.py", "points.py"])
def test_the_guide_quotes_its_modules(name):
    module = (PACKAGE / "mmload_example" / name).read_text()
    assert f"```python\n{module}```" in (ROOT / "docs" / "plugins.md").read_text()
