import pytest

import mmload
from tests.making import jpeg, load_all, write_tar

META = '{"ann": {"class": 3, "tags": ["a", "b"]}, "a.b": 4}'


@pytest.fixture
def pick(tmp_path):
    """Return what a field called `caption` reads from one sample with the given parts."""

    def pick(field, parts):
        shard = write_tar(tmp_path / "a.tar", {f"0.{name}": data for name, data in parts.items()})
        return load_all(shard, {"caption": field})["caption"][0]

    return pick


@pytest.mark.parametrize(
    ("source", "expected"),
    [("txt", "a"), ("TXT", "a"), (".txt", "a"), ("de.txt", "b"), ("no; de.txt;txt", "b")],
)
def test_a_source_names_the_part(pick, source, expected):
    assert pick(mmload.Text(source), {"txt": "a", "de.txt": "b"}) == expected


@pytest.mark.parametrize(
    ("source", "expected"),
    [("json:ann.class", 3), ("json:a.b", 4), ("json:ann.tags.1", "b"), ("json:no;json:a.b", 4)],
)
def test_a_source_reaches_into_json(pick, source, expected):
    assert pick(mmload.Value(source), {"json": META}) == expected


def test_an_alternative_follows_a_json_path_that_is_absent(pick):
    assert pick(mmload.Text("json:caption;txt"), {"json": META, "txt": "a"}) == "a"


@pytest.mark.parametrize("cell", [META, META.encode(), {"ann": {"class": 3}}])
def test_a_path_reaches_into_a_cell(cell):
    assert load_all([{"meta": cell}], {"y": mmload.Label("meta:ann.class")})["y"].tolist() == [3]


def test_a_missing_json_path_lists_the_keys(pick):
    with pytest.raises(mmload.SampleError, match=r"nothing at 'class'.*ann, a\.b"):
        pick(mmload.Label("json:class"), {"json": META})


def test_the_part_named_like_the_field_comes_first(pick):
    assert pick(mmload.Text(), {"txt": "a", "caption": "b"}) == "b"


def test_otherwise_it_is_the_only_part_of_the_modality(pick):
    assert pick(mmload.Text(), {"jpg": "not decoded", "en.txt": "a", "json": "{"}) == "a"


def test_two_candidates_are_listed(pick):
    with pytest.raises(mmload.DatasetError, match=r"a\.tar.*jpg, png.*Image\('jpg'\)"):
        pick(mmload.Image(), {"jpg": jpeg(), "png": jpeg()})


def test_a_missing_part_lists_those_present_and_suggests_one(pick):
    with pytest.raises(mmload.SampleError, match=r"a\.tar.*'jpg'.*png, txt.*Image\('png'\)"):
        pick(mmload.Image("jpg"), {"png": jpeg(), "txt": "a"})


def test_the_suggestion_for_a_plugins_field_keeps_its_modality(pick):
    with pytest.raises(mmload.SampleError, match=r"Field\('image', 'png'\)"):
        pick(mmload.Field("image", "jpg"), {"png": jpeg()})


def test_dots_in_names_suggest_last_dot(pick):
    with pytest.raises(mmload.SampleError, match='key="last_dot"'):
        pick(mmload.Image("jpg"), {"1.jpg": jpeg()})


@pytest.mark.parametrize(("source", "expected"), [(None, ["a", "b"]), ("de.txt;no", ["b"])])
def test_many_takes_all_matching_parts(pick, source, expected):
    assert pick(mmload.Text(source, many=True), {"txt": "a", "de.txt": "b"}) == expected


def test_many_takes_a_list_in_json(pick):
    assert pick(mmload.Text("json:ann.tags", many=True), {"json": META}) == ["a", "b"]


def test_an_optional_json_path_may_be_absent(pick):
    assert pick(mmload.Text("json:caption", optional=True), {"json": META}) is None


def test_text_in_json_never_opens_a_file(pick, tmp_path):
    (tmp_path / "secret").write_text("secret")
    with pytest.raises(mmload.SampleError):
        pick(mmload.Bytes("json:path"), {"json": f'{{"path": "{tmp_path}/secret"}}'})
