"""`mix`."""

import collections
import pickle
from typing import ClassVar

import pytest

import mmload
from mmload_adapters.local import LocalAdapter
from tests.dataset.indexed import index, write_shards
from tests.making import load_all, write_files
from tests.ranks import Job, keys_of, loader_of, rows
from tests.storage.test_storage import in_memory


def members_of(keys):
    return collections.Counter(key[0] for key in keys)


def test_weights_become_exact_counts():
    mixed = mmload.mix([rows(50, "a"), rows(3, "b"), rows(9, "c")], weights=[7, 3, 0], length=40)
    assert members_of(Job(mixed, 3, batch_size=4).keys) == {"a": 28, "b": 12}


def test_members_are_interleaved_evenly_on_every_rank():
    job = Job(mmload.mix([rows(20, "a"), rows(20, "b")], weights=[3, 1]), 2, batch_size=4)
    batches = [batch for own in job.batches for batch in own]
    assert all(members_of(row[0] for row in batch) == {"a": 3, "b": 1} for batch in batches)


def test_a_large_member_goes_on_across_epochs():
    loader = loader_of(mmload.mix([rows(12, "a"), rows(2, "b")], weights=[1, 1], length=8))
    keys = [batch["key"][0] for _ in range(3) for batch in loader]
    assert sorted(key for key in keys if key[0] == "a") == keys_of(rows(12, "a"))


def test_a_small_member_repeats_evenly_with_new_augmentation():
    inner = mmload.mix([rows(2, "b"), rows(2, "c")], weights=[3, 1])
    job = Job(mmload.mix([rows(16, "a"), inner], weights=[1, 1], length=32))
    counts = collections.Counter(job.keys)
    assert [counts[key] for key in ("b0", "b1", "c0", "c1")] == [6, 6, 2, 2]
    assert len({draw for *_, draw in job.rows}) == 32


@pytest.mark.parametrize("threads", [0, 2])
def test_each_member_keeps_its_storage_options(threads):
    files = in_memory("mem://b", {"mem://b/a.txt": b"first"})
    plugins, options = (
        files._storage.registry.plugins,
        {"files": {"mem://b/a.txt": b"row"}, "log": []},
    )
    cells = mmload.Dataset([{"txt": "mem://b/a.txt"}], storage_options=options, plugins=plugins)
    inner = mmload.mix([in_memory("mem://b", {"mem://b/a.txt": b"second"}), cells])
    fields = {"txt": mmload.Bytes("txt")}
    batch = load_all(mmload.mix([files, inner]), fields, threads=threads)
    assert sorted(map(bytes, batch["txt"])) == [b"first", b"row", b"second"]


def test_labels_number_the_classes_of_all_members(tmp_path):
    write_files(tmp_path, {"x/cat/1.txt": "cat", "x/fox/1.txt": "fox", "y/dog/1.txt": "dog"})
    mixed = mmload.mix([mmload.Dataset(tmp_path / name) for name in "xy"])
    batch = load_all(mixed, {"txt": mmload.Text(), "label": mmload.Label()})
    assert mixed.classes == ["cat", "dog", "fox"]
    assert [mixed.classes[label] for label in batch["label"]] == batch["txt"]


def test_members_that_agree_on_their_classes_keep_their_labels():
    datasets = pytest.importorskip("datasets")
    features = datasets.Features({"label": datasets.ClassLabel(names=["yes", "no"])})
    member = mmload.Dataset(datasets.Dataset.from_dict({"label": [0]}, features))
    mixed = mmload.mix([member, member])
    assert mixed.classes == ["yes", "no"]
    assert load_all(mixed, {"label": mmload.Label()})["label"].tolist() == [0, 0]


def test_a_filter_applies_to_the_members_and_keeps_the_weights():
    mixed = mmload.mix([rows(9, "a"), rows(9, "b")], weights=[1, 1], length=8)
    kept = mixed.filter(lambda sample: sample.key[0] == "a" or sample.key == "b0")
    assert Job(kept).keys.count("b0") == 4


def test_a_split_stays_split_under_filter_and_map():
    part, _ = mmload.mix([rows(5, "a"), rows(5, "b")]).split(0.5, 0.5)
    assert keys_of(part.filter(lambda _: True)) == keys_of(part.map(dict)) == keys_of(part)


def test_a_selection_fetches_the_indexes_of_the_shards_that_it_reads(tmp_path, http_server):
    for name in "ab":
        index(write_shards(tmp_path / name))
    server = http_server(tmp_path)
    members = [mmload.Dataset(f"{server.url}/{name}/{{0..2}}.tar") for name in "ab"]
    chosen = mmload.mix(members).select([1, 3])  # Both are of the second member's first shard.
    before = len(server.requests)
    assert load_all(chosen, {"txt": mmload.Text()}, threads=0)["txt"] == ["00", "01"]
    folders = [each.path.strip("/")[0] for each in server.requests[before:] if "index" in each.path]
    assert len(folders) == 1


def test_a_mix_can_be_pickled():
    mixed = mmload.mix([rows(5, "a"), rows(2, "b")], weights=[1, 1])
    assert Job(pickle.loads(pickle.dumps(mixed))).rows == Job(mixed).rows


class CountedAdapter(LocalAdapter):
    made: ClassVar[list] = []

    def __init__(self, *arguments):
        super().__init__(*arguments)
        self.made.append(self)

    class Plugin:
        @mmload.hookimpl
        def mmload_adapters(self):
            return [CountedAdapter]


def test_pickled_copies_of_a_member_share_one_adapter(tmp_path):
    """Each job brings a helper process another copy of its rows' storage settings."""
    CountedAdapter.made.clear()
    member = mmload.Dataset(
        write_files(tmp_path, {"a.txt": "a"}), plugins=[CountedAdapter.Plugin()]
    )
    mixed = mmload.mix([pickle.loads(pickle.dumps(member)) for _ in range(3)])
    before = len(CountedAdapter.made)
    assert [sample["txt"] for sample in mixed] == [b"a"] * 3
    assert len(CountedAdapter.made) == before + 1


def test_other_weights_are_other_data():
    first, second = (mmload.mix([rows(5, "a"), rows(5, "b")], weights=[1, w]) for w in (1, 4))
    with pytest.raises(mmload.StateError, match="other data"):
        Job(second, state=Job(first, steps=1).state)


def test_an_empty_member_is_an_error():
    with pytest.raises(mmload.DatasetError, match="Member 1 of the mix is empty"):
        mmload.mix([rows(3), rows(3).select([])])


@pytest.mark.parametrize("weights", [[1], [0, 0], [1, -1], [1, float("inf")], [1, 1e-9]])
def test_bad_weights_are_refused(weights):
    with pytest.raises(ValueError, match="weight"):
        mmload.mix([rows(3), rows(3)], weights=weights)
