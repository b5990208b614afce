"""Small samples are made by one thread, and nothing else changes."""

import itertools
import time

import pytest

import mmload
from mmload.loader import solo

ROWS = [{"n": number, "text": f"row {number}"} for number in range(3000)]


@pytest.fixture(autouse=True)
def at_once(monkeypatch):
    """Take the machine's speed out of the decision."""
    monkeypatch.setattr("mmload.pipeline.machine.has_gil", lambda: True)
    for name, value in ("_FIRST_STRETCH", 0), ("_WORTH_A_TRY", 10), ("_FEWEST_SAMPLES", 64):
        monkeypatch.setattr(solo, name, value)


def loader_of(dataset=None, *, transform=None, **options):
    fields = {"n": mmload.Value(transform=transform), "text": mmload.Text()}
    options = {"batch_size": 16, "shuffle": True, "processes": 0} | options
    return mmload.Loader(dataset or mmload.Dataset(ROWS), fields, **options)


def numbers_in(batches):
    return [batch["n"].tolist() for batch in batches]


def made_by(loader):
    return {stage.name: stage.items for stage in loader.stats().stages}


@pytest.mark.parametrize("slowest", [10, 0], ids=["for good", "back and forth"])
@pytest.mark.parametrize("options", [{}, {"drop_last": True}, {"steps_per_epoch": 150}], ids=str)
def test_the_batches_are_the_same_and_each_is_made_once(slowest, options, monkeypatch):
    monkeypatch.setattr(solo, "_SLOWEST", slowest)
    with loader_of(**options) as loader, loader_of(threads=0, **options) as plain:
        assert numbers_in([*loader, *loader]) == numbers_in([*plain, *plain])
        assert loader.stats().dropped == plain.stats().dropped
        made = made_by(loader)
        assert made["solo"] and made["solo"] + made["decode"] == loader.stats().samples
        assert (loader.stats().bottleneck == "solo") == (made["solo"] > made["decode"])


def test_a_paused_loop_loses_nothing_when_another_changes_the_way(monkeypatch):
    monkeypatch.setattr(solo, "_SLOWEST", 0)
    with loader_of() as loader:
        paused = iter(loader)
        batches = [next(paused)]
        list(itertools.islice(loader, 150))
        batches += paused
    assert sorted(itertools.chain(*numbers_in(batches))) == list(range(3000))


def test_work_that_begins_to_wait_gets_its_threads_back(monkeypatch):
    def wait_later(value):
        time.sleep(0.003 * (value >= 1600))
        return value

    monkeypatch.setattr(solo, "_WORTH_A_TRY", 0.003)
    with loader_of(transform=wait_later, shuffle=False) as loader:
        list(itertools.islice(loader, 150))
        assert 0 < made_by(loader)["solo"] < 1600 + 20 * 16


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


def test_remote_files_keep_their_stages(http_server, tmp_path):
    (tmp_path / "a.txt").write_text("a")
    rows = [{"file": f"{http_server(tmp_path).url}/a.txt"}] * 600
    with mmload.Loader(mmload.Dataset(rows), {"file": mmload.Bytes()}, batch_size=16) as loader:
        list(loader)
        assert "solo" not in made_by(loader)
