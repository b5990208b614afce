import gzip

import pytest

import mmload
from tests.making import jpeg, load_all, write_files


def text(cell, name="txt", **options):
    (value,) = load_all([{name: cell}], {"caption": mmload.Text(name, **options)})["caption"]
    return value


@pytest.mark.parametrize(
    ("file", "expected"),
    [("\ufeffun café\r\n", "un café"), ("a\r\nb\rc\n\n", "a\nb\nc"), (" 007 ", " 007 "), ("", "")],
)
def test_a_file_loses_only_its_bom_and_final_line_ends(file, expected):
    assert text(file.encode()) == expected


@pytest.mark.parametrize("encoding", ["utf-16", "cp1252"])
def test_another_encoding_is_read_when_named(encoding):
    assert text("café\r\n".encode(encoding), encoding=encoding) == "café"


@pytest.mark.parametrize("encoding", ["utf-16", "cp1252"])
def test_another_encoding_is_not_guessed(encoding):
    with pytest.raises(mmload.SampleError, match="encoding="):
        text("café".encode(encoding))


def test_an_unknown_encoding_is_refused_at_construction():
    with pytest.raises(ValueError, match="utf-99"):
        mmload.Text(encoding="utf-99")


def test_a_gzipped_file_is_unpacked():
    assert text(gzip.compress(b"a cat\n"), "txt.gz") == "a cat"


@pytest.mark.parametrize(("cell", "expected"), [("a.jpg\n", "a.jpg\n"), (12, "12")])
def test_a_cell_is_its_own_text(cell, expected):
    assert text(cell) == expected


@pytest.mark.parametrize(("cell", "remedy"), [(["a"], "many=True"), (float("nan"), "optional")])
def test_a_cell_that_is_not_text_gives_the_remedy(cell, remedy):
    with pytest.raises(mmload.SampleError, match=remedy):
        text(cell)


def test_a_class_folder_gives_its_name(tmp_path):
    write_files(tmp_path, {"ant/0.jpg": jpeg(), "bee/0.jpg": jpeg()})
    assert load_all(tmp_path, {"name": mmload.Text("label")})["name"] == ["ant", "bee"]
