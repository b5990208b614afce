"""Readers that load a chunk at once give what the loop over samples gives."""

import gzip

import pytest

import mmload
from tests.making import load_all, write_files, write_tar

FILES = [b"7", b" 007\r\n", b"\xef\xbb\xbf3", b"+2", b"1.0", b"4294967296", b"99999999999", b"0"]


def same(value):
    """As a transform, it changes nothing but sends each sample through the loop."""
    return value


@pytest.mark.parametrize("write", [write_files, write_tar])
@pytest.mark.parametrize("kind", [mmload.Label, mmload.Text])
def test_text_files(tmp_path, write, kind):
    files = {f"{number}.txt": file for number, file in enumerate(FILES)}
    path = write(tmp_path / "a.tar", files | {"8.txt.gz": gzip.compress(b"5")})
    source = mmload.Dataset(path, key="first_dot")
    fields = {"at once": kind("txt;txt.gz"), "in turn": kind("txt;txt.gz", transform=same)}
    batch = load_all(source, fields)
    assert list(batch["at once"]) == list(batch["in turn"])


@pytest.mark.parametrize(("classes", "labels"), [(["a", "b"], [1, 0]), (["1", "0"], [0, 1])])
def test_a_number_in_a_file_is_a_label_unless_it_could_be_a_name(tmp_path, classes, labels):
    folder = write_files(tmp_path, {"a.cls": "1", "b.cls": "0", "c.cls": "2"})
    batch = load_all(folder, {"label": mmload.Label(classes=classes)}, on_error="skip")
    assert batch["label"].tolist() == labels


def test_one_bad_text_file_fails_its_own_row_alone(tmp_path):
    folder = write_files(tmp_path, {"a.txt": "a", "b.txt": b"\xff", "c.txt": "c"})
    assert load_all(folder, {"txt": mmload.Text()}, on_error="skip")["txt"] == ["a", "c"]


def test_a_plugins_text_decoder_gets_every_file(tmp_path):
    class Plugin:
        @mmload.hookimpl
        def mmload_decoders(self):
            return [
                mmload.Decoder(name="x", modality="text", extensions="cls", decode=lambda _: "9")
            ]

    fields = {"text": mmload.Text("cls"), "label": mmload.Label()}
    batch = load_all(write_files(tmp_path, {"a.cls": "1"}), fields, plugins=[Plugin()])
    assert (batch["text"], batch["label"].tolist()) == (["9"], [9])


def test_a_batch_has_the_samples_that_indexing_gives(tmp_path):
    """Tables look a batch's samples up together, and one sample on its own."""
    texts = {f"{number:03}": f"text {number}" for number in range(300)}
    files = {f"{key}.{part}": text for key, text in texts.items() for part in ("txt", "cls")}
    (tmp_path / "rows.jsonl").write_text("\n".join(f'{{"txt": "{t}"}}' for t in texts.values()))
    sources = write_files(tmp_path / "folder", files), write_tar(tmp_path / "a.tar", files)
    members = [mmload.Dataset(source) for source in (*sources, tmp_path / "rows.jsonl")]
    for dataset in (*members, mmload.mix(members), mmload.mix(members).select([899, 0, 256, 256])):
        batch = load_all(dataset, {"key": mmload.Key(), "txt": mmload.Text()})
        expected = [(sample.key, sample["txt"]) for sample in dataset]
        texts = [text if isinstance(text, str) else text.decode() for _, text in expected]
        assert (batch["key"], batch["txt"]) == ([key for key, _ in expected], texts)


@pytest.mark.parametrize("write", [write_files, write_tar])
@pytest.mark.parametrize("batch_size", [1, 2, 4])
def test_each_sample_gets_its_own_file_whatever_the_others_have(tmp_path, write, batch_size):
    files = {"a.cls": "1", "a.txt": "a", "b.cls": "2", "b.md": "b", "c.txt": "c", "d.cls": "4"}
    fields = {"label": mmload.Label(optional=True), "text": mmload.Text("txt;md", optional=True)}
    dataset = mmload.Dataset(write(tmp_path / "a.tar", files))
    batches = list(mmload.Loader(dataset, fields, batch_size=batch_size))
    assert [label for batch in batches for label in batch["label"].tolist()] == [1, 2, 0, 4]
    assert [text for batch in batches for text in batch["text"]] == ["a", "b", "c", None]


def test_one_oversized_member_fails_its_own_row_alone(tmp_path):
    shard = write_tar(tmp_path / "a.tar", {"a.txt": "a", "b.txt": "b" * 200, "c.txt": "c"})
    dataset = mmload.Dataset(shard, limits=mmload.Limits(file_size=100))
    assert load_all(dataset, {"txt": mmload.Text()}, on_error="skip")["txt"] == ["a", "c"]
