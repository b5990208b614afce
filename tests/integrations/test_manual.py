"""The manual's recipes are lines of the examples, which the other tests run."""

import re

from tests.integrations.jobs import ROOT
from tests.making import run_script


def test_each_recipe_is_taken_from_its_example():
    page = (ROOT / "docs" / "trainers.md").read_text()
    recipes = re.findall(r"\(\.\./(examples/\w+\.py)\):\n\n```python\n(.*?)```", page, re.DOTALL)
    assert len(recipes) == 4
    for example, recipe in recipes:
        lines = {line.strip() for line in (ROOT / example).read_text().splitlines()}
        assert {line.strip() for line in recipe.splitlines()} - lines <= {"..."}


def test_importing_mmload_imports_no_integration():
    result = run_script("import sys, mmload; print(*sys.modules)")
    assert "mmload.dataset" in result.stdout
    assert "mmload.integrations" not in result.stdout
