"""Batches of only text, labels and values are made by one thread, and nothing else changes."""

import itertools

import pytest

import mmload
from tests.making import write_files

ROWS = [{"n": number, "text": f"row {number}"} for number in range(3000)]


def loader_of(dataset=None, fields=None, **options):
    fields = fields or {"n": mmload.Value(), "text": mmload.Text()}
    options = {"batch_size": 16, "shuffle": True} | options
    return mmload.Loader(dataset or mmload.Dataset(ROWS), fields, **options)


def numbers_in(batches):
    return [batch["n"].tolist() for batch in batches]


def made_by(loader):
    return {stage.name: stage.items for stage in loader.stats().stages}


@pytest.mark.parametrize("options", [{}, {"drop_last": True}, {"steps_per_epoch": 150}], ids=str)
def test_the_batches_are_the_same_and_each_is_made_once(options):
    with loader_of(**options) as loader, loader_of(threads=0, **options) as plain:
        assert numbers_in([*loader, *loader]) == numbers_in([*plain, *plain])
        assert loader.stats().dropped == plain.stats().dropped
        assert made_by(loader) == {"solo": loader.stats().samples}
        assert loader.stats().bottleneck == "solo"


def test_a_paused_loop_loses_nothing_to_another():
    with loader_of() as loader:
        paused = iter(loader)
        batches = [next(paused)]
        list(itertools.islice(loader, 150))
        batches += paused
    assert sorted(itertools.chain(*numbers_in(batches))) == list(range(3000))


@pytest.mark.parametrize("error", [KeyError, StopIteration])
def test_an_error_comes_after_the_batches_before_it(error):
    def fail(row):
        if row["n"] == 2500:
            raise error
        return row

    batches = []
    with loader_of(mmload.Dataset(ROWS).map(fail), shuffle=False) as loader:
        with pytest.raises((KeyError, RuntimeError)):
            batches.extend(loader)
        assert len(batches) == 2500 // 16


@pytest.mark.parametrize(
    "options",
    [
        {"threads": 2},
        {"transform": lambda sample: sample},
        {"batch_transform": lambda batch: batch},
        {"fields": {"n": mmload.Value(transform=abs)}},
        {"fields": {"text": mmload.Text(tokenizer=lambda text: [1])}},
    ],
    ids=["a number of threads", "transform", "batch_transform", "field's transform", "tokenizer"],
)
def test_the_users_code_and_choice_keep_their_threads(options):
    with loader_of(**options) as loader:
        next(iter(loader))
        assert "solo" not in made_by(loader)


def test_local_text_files_are_tiny_and_remote_ones_keep_their_stages(http_server, tmp_path):
    folder = write_files(tmp_path, {"0.txt": "a", "1.txt": "b"})
    for source, is_solo in ((folder, True), (f"{http_server(folder).url}/{{0..1}}.txt", False)):
        with loader_of(mmload.Dataset(source), {"txt": mmload.Text()}) as loader:
            assert sorted(next(iter(loader))["txt"]) == ["a", "b"]
            assert ("solo" in made_by(loader)) == is_solo
