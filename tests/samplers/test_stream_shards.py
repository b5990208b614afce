"""A loader over a stream of shards."""

import contextlib
import gzip
import itertools

import numpy as np
import pytest

import mmload
from mmload.testing import http_server
from tests.making import jpeg, write_tar
from tests.watching import Threads, when_logged

FIELDS = {"n": mmload.Label("cls"), "valid": mmload.Valid()}


def write_shards(folder, counts, bad=()):
    numbers = itertools.count()
    for shard, count in enumerate(counts):
        own = itertools.islice(numbers, count)
        members = {f"{n}.{'txt' if n in bad else 'cls'}": str(n) for n in own}
        path = write_tar(folder / f"{shard}.tgz", members)
        path.write_bytes(gzip.compress(path.read_bytes()))
    return folder


@pytest.fixture
def load(tmp_path):
    """Makes loaders over shards with these counts of samples, which are numbered from 0."""

    def make(*counts, bad=(), buffer=5, source=None, **options):
        if not any(tmp_path.iterdir()):
            write_shards(tmp_path, counts, bad)
        stream = mmload.Stream(source or tmp_path, shuffle_buffer=buffer)
        return loaders.enter_context(mmload.Loader(stream, FIELDS, **options))

    with contextlib.ExitStack() as loaders:
        yield make


def epoch(loader):
    return [batch["n"].tolist() for batch in loader]


def flat(loader):
    return [n for batch in epoch(loader) for n in batch]


def test_batches_span_shards_and_empty_ones(load, threads):
    assert epoch(load(3, 0, 4, batch_size=3, threads=threads)) == [[0, 1, 2], [3, 4, 5], [6]]


@pytest.mark.parametrize(
    "field",
    [
        mmload.Image(size=8),
        mmload.Key(),
        mmload.Text(),
        mmload.Label(),
        mmload.Label("json:c"),
        mmload.Value("json"),
        mmload.Value("cls"),
    ],
    ids=repr,
)
def test_batches_are_a_data_sets(tmp_path, field):
    members = {"a.jpg": jpeg(), "a.json": '{"c": 3}', "a.txt": "one", "a.cls": "4"}
    path = write_tar(tmp_path / "a.tar", members)
    (streamed,), (indexed,) = (
        mmload.Loader(kind(path), {"x": field}, threads=0, output="numpy")
        for kind in (mmload.Stream, mmload.Dataset)
    )
    assert np.array_equal(streamed["x"], indexed["x"])


def test_each_epoch_is_another_shuffle_of_all_samples(load):
    loader = load(9, 9, 9, batch_size=4, shuffle=True)
    first, second = flat(loader), flat(loader)
    assert first != second
    assert sorted(first) == sorted(second) == [*range(27)]


def test_the_shards_are_reordered_for_each_epoch(load):
    loader = load(*[1] * 8, batch_size=8, shuffle=True, buffer=0)
    assert flat(loader) != flat(loader)


def test_the_order_depends_on_the_seed_and_not_on_threads(load):
    def order(**options):
        return flat(load(9, 9, batch_size=4, shuffle=True, **options))

    assert order(threads=0) == order(threads=3) != order(seed=1)


def test_the_buffer_is_bounded_in_bytes(load):
    order = flat(load(60, batch_size=60, shuffle=True, buffer=1000, window_size=8))
    assert order != sorted(order)
    assert all(n <= place + 8 for place, n in enumerate(order))


@pytest.mark.parametrize("options", [{}, {"drop_last": True}, {"steps_per_epoch": 2}])
def test_the_epoch_advances_with_its_last_batch(load, options):
    loader = load(4 + len(options), batch_size=2, **options)
    assert [loader.epoch for _ in loader] == [0, 1]


@pytest.mark.parametrize("steps", [None, 3])
def test_a_peek_changes_nothing(load, threads, steps):
    loader, twin = (
        load(7, 7, batch_size=2, shuffle=True, steps_per_epoch=steps, threads=threads)
        for _ in range(2)
    )
    for _ in range(2):
        next(iter(loader))
        assert epoch(loader) == epoch(twin)


def test_drop_last_counts_what_it_cuts(load):
    loader = load(8, batch_size=3, drop_last=True)
    assert (flat(loader), loader.stats().dropped) == ([*range(6)], 2)


def test_drop_last_counts_a_stream_too_short_for_a_batch(load):
    loader = load(2, batch_size=3, drop_last=True)
    with pytest.warns(UserWarning, match="no batch"):
        assert (flat(loader), loader.stats().dropped) == ([], 2)


def test_pad_last_fills_the_last_batch(load):
    *_, last = load(4, batch_size=3, pad_last=True)
    assert last["valid"].tolist() == [True, False, False]


def test_a_bad_sample_is_named_with_its_shard(load):
    with pytest.raises(mmload.SampleError, match=r"1\.tgz: sample '3'"):
        epoch(load(2, 2, bad={3}))


def test_skip_shortens_the_batch(load):
    assert epoch(load(6, bad={1}, batch_size=3, on_error="skip")) == [[0, 2], [3, 4, 5]]


@pytest.mark.parametrize("batch_size", [1, 3])
def test_stand_ins_are_the_same_on_any_threads_even_before_any_good_sample(load, batch_size):
    options = {"bad": {0, 1, 2, 4}, "batch_size": batch_size, "on_error": "replace"}
    loader = load(3, 3, threads=3, **options)
    order = flat(loader)
    assert order == flat(load(threads=0, **options))
    assert (len(order), set(order), loader.stats().skipped) == (6, {3, 5}, 4)


def test_a_stream_with_no_good_sample_raises(load):
    with pytest.raises(mmload.SampleError, match="No good sample"):
        epoch(load(3, bad=range(3), on_error="skip"))


def test_a_cut_shard_is_no_sample_error(load, tmp_path):
    (write_shards(tmp_path, [3, 3]) / "1.tgz").write_bytes(gzip.compress(bytes(2048))[:20])
    with pytest.raises(mmload.DatasetError, match="cut short"):
        epoch(load(on_error="skip"))


def test_the_length_is_steps_per_epoch_or_unknown(load):
    assert len(load(3, steps_per_epoch=7)) == 7
    with pytest.raises(TypeError, match="steps_per_epoch"):
        len(load())


def test_steps_per_epoch_goes_on_through_the_data_and_repeats_it(load, threads):
    loader = load(2, 3, batch_size=2, steps_per_epoch=2, threads=threads)
    assert [flat(loader) for _ in range(3)] == [[0, 1, 2, 3], [4, 0, 1, 2], [3, 4, 0, 1]]


def test_the_next_epoch_does_not_read_from_the_start(load, tmp_path, threads):
    with http_server(write_shards(tmp_path, [40, 40]), ranges=False) as server:
        loader = load(source=server.url + "/{0,1}.tgz", steps_per_epoch=5, threads=threads)
        assert [n for _ in range(4) for n in flat(loader)] == [*range(20)]
        assert [r.method for r in server.requests if r.path == "/0.tgz"].count("GET") == 1


@pytest.mark.parametrize("steps", [None, 4])
def test_set_epoch_gives_the_batches_of_a_run_that_got_there(load, steps):
    options = {"batch_size": 3, "shuffle": True, "steps_per_epoch": steps, "threads": 0}
    options |= {"bad": {2, 7}, "on_error": "replace"}
    straight, jumping = load(4, 6, **options), load(**options)
    epochs = [epoch(straight) for _ in range(7)]
    for number in (5, 1, 6, 0, 3):
        jumping.set_epoch(number)
        assert epoch(jumping) == epochs[number]


def test_a_far_epoch_is_reached_without_reading_each_lap(load):
    loader = load(7, steps_per_epoch=1)
    loader.set_epoch(7 * 10**9 + 3)
    assert flat(loader) == [3]


@pytest.mark.parametrize("counts", [(5, 2, 4, 0, 3, 1, 1), (6, 5), (9,)])
@pytest.mark.parametrize("shuffle", [False, True])
def test_ranks_share_out_all_samples_in_equal_full_steps(load, counts, shuffle):
    options = {"batch_size": 4, "steps_per_epoch": 3, "shuffle": shuffle, "world_size": 3}
    ranks = [flat(load(*counts, rank=rank, threads=0, **options)) for rank in range(3)]
    assert [*map(len, ranks)] == [12] * 3
    assert sorted(n for own in ranks for n in set(own)) == [*range(sum(counts))]


def test_a_rank_with_no_sample_says_so(load):
    with pytest.raises(mmload.DatasetError, match=r"Rank 1 of 2 has no sample.*1\.tgz"):
        epoch(load(3, 0, rank=1, world_size=2, steps_per_epoch=2))


def test_several_ranks_need_steps_per_epoch(load):
    with pytest.raises(ValueError, match="needs steps_per_epoch"):
        epoch(load(3, 3, rank=0, world_size=2))


@pytest.mark.parametrize("fault", ["stall", "stall_body"])
def test_closing_ends_a_loop_whose_server_stalls(load, tmp_path, fault):
    with http_server(write_shards(tmp_path, [3])) as server:
        loader = load(source=server.url + "/0.tgz", stall_warning=0.01)
        server.inject(fault)
        threads = Threads()
        with when_logged(loader.close), pytest.raises(mmload.Error, match="closed"):
            epoch(loader)
        assert threads.end()


def test_dots_in_names_suggest_last_dot(tmp_path):
    stream = mmload.Stream(write_tar(tmp_path / "a.tar", {"cat.0.jpg": jpeg()}))
    with (
        mmload.Loader(stream, {"image": mmload.Image("jpg")}) as loader,
        pytest.raises(mmload.SampleError, match='key="last_dot" to Stream'),
    ):
        next(iter(loader))
