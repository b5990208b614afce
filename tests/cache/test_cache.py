"""The options, and what both caches promise."""

import pickle

import pytest
import torch

import mmload
from tests.cache.epochs import PART, epochs, hits_in_an_epoch, loader_of, write_shard
from tests.making import jpeg, write_files

both = pytest.mark.parametrize("kind", ["memory", "disk"])


@pytest.mark.parametrize("options", [{"memory": "much"}, {"disk": -1}, {"directory": "s3://a/b"}])
def test_a_bad_option_is_named(options):
    with pytest.raises(ValueError, match=f"{next(iter(options))}="):
        mmload.Cache(**options)


def test_a_loader_refuses_a_size_in_place_of_a_cache():
    with pytest.raises(TypeError, match=r"mmload\.Cache"):
        loader_of([{"bin": b""}], "8GB")


def test_a_pickled_cache_keeps_its_options(tmp_path):
    cache = mmload.Cache(memory="1MB", disk="2MB", directory=tmp_path)
    assert repr(pickle.loads(pickle.dumps(cache))) == repr(cache)


def test_stats_count_each_cache_by_part(shard):
    _, stats = epochs(shard, mmload.Cache(memory="9MB", disk="9MB"), 2)
    expected = {"memory_hits": 200, "memory_misses": 200, "disk_hits": 0, "disk_misses": 200}
    assert stats.as_dict().items() >= (expected | {"cache_hits": 200}).items()
    assert "200 cache hits" in str(stats)


@both
@pytest.mark.parametrize("threads", [0, 2])
def test_each_byte_is_fetched_once(shard, server, kind, threads):
    with loader_of(shard, mmload.Cache(**{kind: "9MB"}), threads=threads, window_size=50_000) as it:
        list(it)
        server.clear()
        list(it)
        list(it)
    assert not server.requests


@both
@pytest.mark.parametrize("window_size", ["100KB", "9MB"])
def test_a_quarter_of_the_data_hits_a_fifth_or_more(shard, kind, window_size):
    with loader_of(shard, mmload.Cache(**{kind: 50 * PART}), window_size=window_size) as loader:
        hits = [hits_in_an_epoch(loader) for _ in range(5)]
    assert all(40 <= count <= 50 for count in hits[1:])


@both
def test_short_epochs_keep_the_hit_rate(shard, kind):
    with loader_of(shard, mmload.Cache(**{kind: 50 * PART}), steps_per_epoch=4) as loader:
        hits = [hits_in_an_epoch(loader) for _ in range(15)]
    assert sum(hits[5:]) >= 80


@both
def test_other_data_takes_the_place_of_what_is_no_longer_used(shard, served, server, kind):
    cache = mmload.Cache(**{kind: 50 * PART})
    epochs(shard, cache)
    write_shard(served / "b.tar", seed=1)
    hits = [epochs(f"{server.url}/b.tar", cache, seed=run)[1].cache_hits for run in range(3)]
    assert hits[-1] >= 40


@both
def test_validation_between_epochs_does_not_evict_the_training_data(shard, served, server, kind):
    cache = mmload.Cache(**{kind: 50 * PART})
    write_shard(served / "b.tar", samples=60, seed=1)
    with loader_of(shard, cache) as train, loader_of(f"{server.url}/b.tar", cache) as validation:
        hits = [(hits_in_an_epoch(train), hits_in_an_epoch(validation)) for _ in range(4)]
    assert sum(hits[-1]) >= 40


@both
def test_an_overwritten_shard_gives_fresh_bytes(shard, served, kind):
    cache = mmload.Cache(**{kind: "9MB"})
    epochs(shard, cache)
    write_shard(served / "a.tar", seed=1)
    assert epochs(shard, cache)[0] == epochs(shard, None)[0]


@both
def test_stand_ins_come_from_the_cache_too(served, server, kind):
    (served / "good.bin").write_bytes(b"good")
    rows = [{"bin": f"{server.url}/good.bin"}, {"other": 1}]
    with loader_of(rows, mmload.Cache(**{kind: "1MB"}), on_error="replace") as loader:
        with pytest.warns(UserWarning, match="stand-ins"):
            list(loader)
        server.clear()
        assert [batch["data"] for batch in loader] == [[b"good", b"good"]]
    assert not server.requests


def picture_behind_a_maintenance_page(served, server, cache, **options):
    """Return a loader of four pictures, which has met a page in place of one, once."""
    write_files(served, {f"{n}.jpg": jpeg(n) for n in range(4)} | {"2.jpg": "<p>Back soon</p>"})
    dataset = mmload.Dataset([{"path": f"{server.url}/{n}.jpg"} for n in range(4)])
    fields = {"image": mmload.Image("path", size=16, crop="random_resized"), "ok": mmload.Valid()}
    (batch,) = mmload.Loader(dataset, fields, batch_size=4, cache=cache, on_error="skip")
    assert len(batch["image"]) == 3
    return mmload.Loader(dataset, fields, batch_size=4, cache=cache, **options)


@pytest.mark.parametrize(
    ("sizes", "options"),
    [
        ({"disk": "9MB"}, {}),
        ({"disk": "9MB"}, {"threads": 0, "on_error": "replace"}),
        ({"disk": "9MB"}, {"processes": 1}),
        ({"memory": "9MB"}, {}),
        ({"memory": "9MB", "disk": "9MB"}, {"on_error": "skip"}),
    ],
)
def test_a_maintenance_page_does_not_stay(served, server, sizes, options):
    cache = mmload.Cache(**sizes)
    with picture_behind_a_maintenance_page(served, server, cache, **options) as loader:
        write_files(served, {"2.jpg": jpeg(2)})
        fields = {"image": mmload.Image("path", size=16, crop="random_resized")}
        (expected,), (batch,) = mmload.Loader(loader.dataset, fields, batch_size=4), loader
        assert torch.equal(batch["image"], expected["image"])
        assert batch["ok"].all()
        requests = len(server.requests)
        list(loader)
        assert len(server.requests) == requests


def test_a_file_that_stays_bad_costs_one_request_an_epoch(served, server):
    cache = mmload.Cache(disk="9MB")
    with picture_behind_a_maintenance_page(served, server, cache, on_error="skip") as loader:
        assert len(server.requests) == 4
        assert [len(batch["image"]) for batch in loader] == [3]
        assert len(server.requests) == 5
