"""Whatever is typed as a local source gives its files, or an error of mmload's."""

import fnmatch
import itertools

import pytest
from hypothesis import given
from hypothesis import strategies as st

import mmload
from tests.making import write_files
from tests.properties.damage import examples

NAMES = ["a.txt", "b.txt", "ab.txt", "1.txt", "12.txt", "é.txt"]
SYNTAX = [*"*?[]{},!^-\\/~%# \n\0é\udce9\ud800ab1", "**", "{1..2}", "{a..b}", ".txt", "x" * 300]


def spelled(pieces, most):
    return st.lists(st.sampled_from(pieces), min_size=1, max_size=most).map("".join)


def contents(source):
    return sorted(sample["txt"].decode() for sample in mmload.Dataset(source))


@pytest.fixture
def folder(tmp_path):
    return write_files(tmp_path, {name: name for name in NAMES})


@pytest.mark.filterwarnings("ignore:Possible nested set")
@pytest.mark.parametrize("scheme", ["", "file://"])
@examples(60)
@given(pattern=spelled(SYNTAX, 7))
def test_any_text_gives_files_or_an_error(folder, scheme, pattern):
    try:
        found = contents(f"{scheme}{folder}/{pattern}")
    except mmload.Error:
        return
    assert set() < set(found) <= set(NAMES)


@examples(30)
@given(pattern=spelled([*"*?ab1", "[ab]", "[!a]", "[0-9]"], 3).filter(lambda p: "**" not in p))
def test_a_glob_finds_what_fnmatch_does(folder, pattern):
    if expected := sorted(fnmatch.filter(NAMES, f"{pattern}.txt")):
        assert contents(folder / f"{pattern}.txt") == expected
    else:
        with pytest.raises(mmload.DatasetError):
            contents(folder / f"{pattern}.txt")


@pytest.fixture
def fresh_folder(tmp_path):
    return (tmp_path / str(number) for number in itertools.count())


@examples(40)
@given(name=spelled([*"*?[]{},!\\~%# \né\udce9a", "{1..2}", "%20"], 5))
def test_a_name_that_exists_means_itself(fresh_folder, name):
    folder = write_files(next(fresh_folder), {f"{name}/{name}.txt": "it", "b/b.txt": "other"})
    for source in (folder / name, folder / name / f"{name}.txt", folder / name / "*.txt"):
        assert contents(source) == ["it"]


@pytest.mark.parametrize(
    "pattern",
    [
        "{0..99999999999}",
        "{0..99999999999..2}",
        "{{0..99999}{0..99999},a}",
        "{" + "{a..z}" * 9 + ",a}",
    ],
    ids=["range", "stepped", "nested", "letters"],
)
def test_too_many_names_are_refused_before_they_are_spelled(folder, pattern):
    with pytest.raises(mmload.DatasetError, match="Use a glob"):
        mmload.Dataset(f"{folder}/{pattern}.tar")


@pytest.mark.parametrize(
    "source",
    ["~\0", "~\ud800", "a\0/*", "{a," * 400 + "}" * 400, "{0.." + "9" * 5000 + "}"],
    ids=["nul", "surrogate", "glob", "deep", "digits"],
)
def test_a_name_that_no_file_can_have_is_an_error(folder, monkeypatch, source):
    monkeypatch.chdir(folder)
    with pytest.raises(mmload.Error):
        mmload.Dataset(source)
