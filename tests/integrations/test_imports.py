"""The integrations cost nothing until they are used."""

from tests.making import run_script


def test_importing_mmload_imports_no_integration():
    result = run_script("import sys, mmload; print(*sys.modules)")
    assert "mmload.dataset" in result.stdout
    assert "mmload.integrations" not in result.stdout
