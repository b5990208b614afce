"""What an earlier `mmload pack` wrote. Never write `packed-1` anew."""

from pathlib import Path
from urllib.parse import unquote

import mmload
from tests.dataset.indexed import NoScans
from tests.making import load_all, write_files

PACKED = Path(__file__).with_name("packed-1")


def test_shards_of_format_1_still_open():
    fields = {"key": mmload.Key(), "txt": mmload.Text(), "label": mmload.Label()}
    batch = load_all(mmload.Dataset(PACKED, plugins=[NoScans()]), fields)
    assert [*map(unquote, batch["key"])] == ["cats/cat.0", "dogs/dog.0"]
    assert (batch["txt"], batch["label"].tolist()) == (["a cat", "a dog"], [0, 1])


def test_class_names_of_format_1_still_number_a_split(cli, tmp_path):
    dogs = write_files(tmp_path / "dogs_only", {"dogs/a.txt": "a dog"})
    cli("pack", dogs, "val", "--classes", PACKED / "classes.json")
    assert load_all("val", {"label": mmload.Label()})["label"].tolist() == [1]
