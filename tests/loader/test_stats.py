"""What a loader says about its speed, and how it tunes its threads."""

import json
import logging
import time

import pytest
import torch

import mmload
from mmload.pipeline import machine
from tests.watching import PATIENCE, pause


def dawdle(value, *_):
    pause(0.005)
    return value


def loader_of(rows=40, *, field=None, **options):
    dataset = mmload.Dataset([{"n": number} for number in range(rows)])
    return mmload.Loader(dataset, {"n": mmload.Value(transform=field)}, batch_size=4, **options)


def test_every_stage_counts_samples():
    with loader_of(42) as loader:
        list(loader)
        assert {stage.items for stage in loader.stats().stages} == {42}


@pytest.mark.parametrize(
    ("options", "bottleneck", "advice"),
    [
        ({"field": dawdle, "processes": 0}, "decode", "your transform"),
        ({"batch_transform": dawdle, "threads": 2, "processes": 0}, "collate", "batch_transform="),
        ({"threads": 0}, None, 'threads="auto"'),
    ],
)
@pytest.mark.usefixtures("long_pauses")
def test_the_advice_follows_the_bottleneck(options, bottleneck, advice):
    with loader_of(160, **options) as loader:
        list(loader)
        stats = loader.stats()
    assert stats.bottleneck == bottleneck
    assert advice in str(stats).splitlines()[-1]
    assert json.loads(json.dumps(stats.as_dict()))["advice"] == stats.advice


def test_a_slow_server_is_named(http_server, make_folder, tmp_path):
    server = http_server(make_folder(tmp_path, samples=2, parts=["txt"]), latency=0.3)
    rows = [{"file": f"{server.url}/{number:06}.txt"} for number in range(2)]
    with mmload.Loader(mmload.Dataset(rows), {"file": mmload.Bytes()}) as loader:
        list(loader)
        assert loader.stats().advice.startswith("The network")


def test_each_epochs_stats_are_logged_and_nothing_is_printed(caplog, capsys):
    with loader_of() as loader, caplog.at_level(logging.INFO, "mmload"):
        list(loader), list(loader)
    assert ["bottleneck" in message for message in caplog.messages] == [True, True]
    assert capsys.readouterr() == ("", "")


def test_tuning_changes_no_batch(monkeypatch):
    def decoders():
        return next(s.concurrency for s in tuned.stats().stages if s.name == "decode")

    def noise(value, rng):
        return value + rng.random()

    monkeypatch.setattr(machine, "usable_cores", lambda: 64)  # Other tests use the real ones.
    options = {"shuffle": True, "processes": 0, "steps_per_epoch": 10**6}
    seen, deadline = [], time.monotonic() + PATIENCE
    with (
        loader_of(field=lambda value, rng: dawdle(noise(value, rng)), **options) as tuned,
        loader_of(field=noise, threads=0, **options) as plain,
    ):
        for batch, expected in zip(tuned, plain, strict=False):
            assert torch.equal(batch["n"], expected["n"])
            assert time.monotonic() < deadline
            seen.append(decoders())
            if len(seen) - seen.count(seen[0]) > 30:
                break
