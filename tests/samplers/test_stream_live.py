"""A loader over a live feed."""

import asyncio
import contextlib
import itertools
import queue
import threading

import pytest

import mmload
from tests.making import jpeg
from tests.watching import PATIENCE, Threads

FIELDS = {"n": mmload.Value("n"), "valid": mmload.Valid()}


def rows(count, bad=()):
    return ({"other" if n in bad else "n": n} for n in range(count))


async def async_rows(count, bad=()):
    for row in rows(count, bad):
        yield row


@pytest.fixture(params=[rows, async_rows])
def feed(request):
    return request.param


@pytest.fixture
def load():
    def make(source, **options):
        stream = source if isinstance(source, mmload.Stream) else mmload.Stream(source)
        return loaders.enter_context(mmload.Loader(stream, FIELDS, **options))

    with contextlib.ExitStack() as loaders:
        yield make


def flat(batches):
    return [n for batch in batches for n in batch["n"].tolist()]


def test_a_feed_comes_in_batches(load, feed, threads):
    loader = load(feed(5), batch_size=2, threads=threads)
    assert [batch["n"].tolist() for batch in loader] == [[0, 1], [2, 3], [4]]
    assert loader.epoch == 1


def test_media_may_be_bytes_or_paths_below_the_root(tmp_path):
    (tmp_path / "a.jpg").write_bytes(jpeg())
    stream = mmload.Stream([{"image": "a.jpg"}, {"image": jpeg()}], root=tmp_path)
    (batch,) = mmload.Loader(stream, {"image": mmload.Image(size=8)}, batch_size=2)
    assert batch["image"][0].equal(batch["image"][1])


def test_a_full_batch_waits_for_no_further_sample(load, threads):
    inbox = queue.SimpleQueue()
    batches = iter(load(iter(inbox.get, None), batch_size=2, threads=threads))
    for n in (0, 2, 4):
        inbox.put({"n": n})
        inbox.put({"n": n + 1})
        assert flat([next(batches)]) == [n, n + 1]
    inbox.put(None)


@pytest.mark.parametrize("shuffle", [False, True])
def test_a_peek_takes_nothing(load, feed, threads, shuffle):
    loader = load(feed(30), batch_size=2, threads=threads, shuffle=shuffle)
    peeked, order = flat([next(iter(loader))]), flat(loader)
    assert (order[:2], sorted(order)) == (peeked, [*range(30)])


def test_a_peek_is_safe_while_the_feed_is_quiet(load):
    inbox = queue.SimpleQueue()
    inbox.put({"n": 7})
    loader = load(iter(inbox.get, None))
    assert [flat([next(iter(loader))]) for _ in range(2)] == [[7], [7]]
    inbox.put(None)


@pytest.mark.parametrize("shuffle", [False, True])
def test_after_a_break_an_iterator_gives_the_rest(load, feed, threads, shuffle):
    loader = load(feed(30), batch_size=2, threads=threads, shuffle=shuffle)
    assert sorted(flat(itertools.islice(loader, 3)) + flat(loader)) == [*range(30)]


def test_another_loader_gets_what_a_closed_one_read_ahead(load):
    stream = mmload.Stream(rows(30))
    with load(stream, batch_size=2) as loader:
        first = flat(itertools.islice(loader, 2))
    assert first + flat(load(stream)) == [*range(30)]


def test_an_async_feed_that_was_cancelled_does_not_pass_for_ended(load):
    stream = mmload.Stream(async_rows(1000))
    with load(stream) as loader:
        next(iter(loader))
    with pytest.raises(mmload.Error, match="was cancelled"):
        flat(load(stream))


def test_a_list_starts_again_after_a_break_and_in_each_epoch(load, threads):
    loader = load([*rows(8)], batch_size=2, threads=threads)
    flat(itertools.islice(loader, 3))
    assert flat(loader) == flat(loader) == [*range(8)]


def test_a_feed_of_one_full_batch_is_given_once(load, threads):
    loader = load(rows(2), batch_size=2, threads=threads)
    assert flat(loader) == [0, 1]
    with pytest.warns(UserWarning, match="no batch"):
        assert flat(loader) == []


@pytest.mark.parametrize("steps", [1, 2])
def test_steps_per_epoch_goes_on_through_an_iterator(load, feed, threads, steps):
    loader = load(feed(100), batch_size=2, steps_per_epoch=steps, threads=threads)
    assert flat(loader) + flat(loader) + flat(loader) == [*range(6 * steps)]


def test_steps_per_epoch_repeats_a_list(load, threads):
    loader = load([*rows(3)], batch_size=2, steps_per_epoch=2, threads=threads)
    assert [flat(loader) for _ in range(3)] == [[0, 1, 2, 0], [1, 2, 0, 1], [2, 0, 1, 2]]


def test_a_list_that_is_filtered_to_nothing_is_not_repeated_for_ever(load):
    with pytest.raises(mmload.DatasetError, match="no sample"):
        flat(load(mmload.Stream([*rows(3)]).filter(lambda _: False), steps_per_epoch=2))


def test_a_shuffle_is_the_same_on_any_threads(load):
    def order(threads):
        stream = mmload.Stream([*rows(10)], shuffle_buffer=4)
        loader = load(stream, batch_size=2, shuffle=True, steps_per_epoch=3, threads=threads)
        return [flat(loader) for _ in range(4)]

    assert order(0) == order(3)


def test_drop_last_counts_what_it_cuts(load, threads):
    loader = load(rows(5), batch_size=3, drop_last=True, threads=threads)
    assert (flat(loader), loader.stats().dropped) == ([0, 1, 2], 2)


def test_pad_last_fills_the_last_batch(load):
    *_, last = load(rows(4), batch_size=3, pad_last=True)
    assert last["valid"].tolist() == [True, False, False]


def test_a_stand_in_is_an_earlier_sample_or_else_a_later_one(load, feed, threads):
    loader = load(feed(5, bad={0, 1, 4}), on_error="replace", threads=threads)
    assert flat(loader) == [2, 2, 2, 3, 3]


def test_the_feeds_exception_comes_as_itself_after_the_batches_before_it(load, threads):
    batches = iter(load(({"n": 2 // (2 - n)} for n in range(3)), batch_size=2, threads=threads))
    assert flat([next(batches)]) == [1, 2]
    with pytest.raises(ZeroDivisionError):
        next(batches)


def test_a_feed_is_not_split_over_ranks(load):
    with pytest.raises(ValueError, match="cannot be split over 2 ranks"):
        flat(load(rows(4), rank=0, world_size=2, steps_per_epoch=1))


def test_closing_ends_a_loop_whose_feed_stalls(load):
    released = threading.Event()

    def stalling():
        threading.Thread(target=loader.close).start()
        released.wait(PATIENCE)
        yield {"n": 0}

    loader = load(stalling())
    with pytest.raises(mmload.Error, match="closed"):
        flat(loader)
    released.set()


def test_closing_cancels_an_async_feed(load):
    async def stalling():
        threading.Thread(target=loader.close).start()
        await asyncio.Event().wait()
        yield {"n": 0}

    threads, loader = Threads(), load(stalling())
    with pytest.raises(mmload.Error, match="closed"):
        flat(loader)
    assert threads.end()
