"""Checkpoints of a loader over a stream."""

import itertools

import pytest

import mmload
from mmload.testing import check_resume, http_server, make_shards

KEYS = {"key": mmload.Key(), "valid": mmload.Valid()}


@pytest.fixture(scope="module")
def shards(tmp_path_factory):
    return make_shards(tmp_path_factory.mktemp("shards"), samples=18, shards=3)


def loader_of(source, fields=KEYS, **options):
    stream = mmload.Stream(source, shuffle_buffer=5)
    return mmload.Loader(stream, fields, **{"batch_size": 4, "shuffle": True} | options)


def keys(batches):
    return [key for batch in batches for key in batch["key"]]


def interrupted(source, steps, **options):
    """Return the keys of the first steps, and the state after them."""
    with loader_of(source, **options) as loader:
        return keys(itertools.islice(loader, steps)), loader.state_dict()


def resumed(source, state, **options):
    with loader_of(source, **options) as loader:
        loader.load_state_dict(state)
        return keys(loader)


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"drop_last": True},
        {"pad_last": True},
        {"steps_per_epoch": 3},
        {"steps_per_epoch": 3, "rank": 1, "world_size": 2},
        {"steps_per_epoch": 2, "rank": 4, "world_size": 5},
    ],
    ids=str,
)
def test_every_step_resumes_exactly(shards, options):
    fields = KEYS | {"image": mmload.Image(size=4, crop="random_resized")}
    check_resume(lambda: loader_of(shards, fields, **options))


def test_the_first_ranks_state_serves_every_rank(shards):
    ranks = [{"rank": rank, "world_size": 2, "steps_per_epoch": 4} for rank in range(2)]
    _, state = interrupted(shards, 2, **ranks[0])
    for rank in ranks:
        whole, _ = interrupted(shards, 4, **rank)
        assert resumed(shards, state, **rank) == whole[8:]


def test_another_batch_size_gets_the_rest_once(shards):
    before, state = interrupted(shards, 2)
    assert sorted(before + resumed(shards, state, batch_size=3)) == [f"{n:06}" for n in range(18)]


def test_a_copy_on_a_server_without_ranges_resumes(shards):
    _, state = interrupted(shards, 2)
    with http_server(shards, ranges=False) as server:
        assert resumed(f"{server.url}/shard-{{000..002}}.tar", state) == resumed(shards, state)


def test_delivered_samples_are_not_decoded_again(shards):
    _, state = interrupted(shards, 3)
    decoded = []
    rest = resumed(shards, state, fields=KEYS | {"text": mmload.Text(transform=decoded.append)})
    assert len(decoded) == len(rest) == 6


def test_another_world_size_is_refused(shards):
    _, state = interrupted(shards, 1, steps_per_epoch=2)
    with pytest.raises(mmload.StateError, match="same world size only"):
        resumed(shards, state, steps_per_epoch=2, rank=0, world_size=2)


def test_a_live_feed_is_refused():
    _, state = interrupted([{"n": 0}] * 9, 1)
    with pytest.raises(mmload.StateError, match="live feed cannot be resumed"):
        resumed([{"n": 0}] * 9, state)
