"""Which samples each loop gives."""

import pytest

import mmload


def epoch_of(batches):
    return [batch["n"].tolist() for batch in batches]


def test_without_shuffle_samples_keep_their_order(numbers, threads):
    loader = numbers(5, batch_size=2, threads=threads)
    assert len(loader) == 3
    assert epoch_of(loader) == [[0, 1], [2, 3], [4]]


@pytest.mark.parametrize(("count", "batch_size"), [(1, 1), (7, 8), (100, 33), (4200, 1000)])
def test_a_shuffled_epoch_has_each_sample_once(numbers, count, batch_size):
    batches = epoch_of(numbers(count, batch_size=batch_size, shuffle=True))
    assert sorted(number for batch in batches for number in batch) == list(range(count))


def test_every_seed_and_epoch_has_its_own_order(numbers):
    loaders = [numbers(20, batch_size=20, shuffle=True, seed=seed) for seed in (-1, 0, 1)]
    assert len({str(epoch_of(loader)) for loader in loaders for _ in range(3)}) == 9


def test_the_epoch_advances_with_its_last_batch(numbers, threads):
    loader = numbers(3, threads=threads)
    assert [loader.epoch for _ in loader] == [0, 0, 1]


def test_a_peek_costs_nothing(numbers, threads):
    peeked, plain = (numbers(20, batch_size=4, shuffle=True, threads=threads) for _ in range(2))
    next(iter(peeked))
    assert epoch_of(peeked) == epoch_of(plain)


def test_a_peek_inside_a_loop_does_not_hold_the_epoch_back(numbers):
    loader = numbers(3)
    batches = iter(loader)
    next(batches)
    next(iter(loader))
    list(batches)
    assert loader.epoch == 1


def test_two_loops_side_by_side_are_one_epoch(numbers):
    loader = numbers(9, shuffle=True)
    assert all(a["n"] == b["n"] for a, b in zip(loader, loader, strict=True))
    assert loader.epoch == 1


def test_restarting_a_shuffled_epoch_again_and_again_warns(numbers):
    loader = numbers(9, shuffle=True)
    with pytest.warns(UserWarning, match="never finished"):
        for _ in range(5):
            next(iter(loader))


def test_set_epoch_gives_that_epochs_batches(numbers):
    walked, jumped = (numbers(20, batch_size=4, shuffle=True) for _ in range(2))
    list(walked), list(walked)
    jumped.sampler.set_epoch(2)
    assert epoch_of(jumped) == epoch_of(walked)


def test_set_epoch_takes_effect_until_the_first_batch(numbers):
    early, late = (numbers(20, batch_size=4, shuffle=True) for _ in range(2))
    early.set_epoch(5)
    batches = iter(late)
    late.set_epoch(5)
    assert epoch_of(batches) == epoch_of(early)
    assert late.epoch == 6


def test_set_epoch_during_a_loop_is_for_the_next(numbers):
    loader = numbers(3)
    batches = iter(loader)
    next(batches)
    loader.set_epoch(7)
    list(batches)
    assert loader.epoch == 7


def test_drop_last_cuts_the_tail_and_counts_it(numbers):
    loader = numbers(8, batch_size=3, drop_last=True)
    assert epoch_of(loader) == [[0, 1, 2], [3, 4, 5]]
    stats = loader.stats()
    assert (len(loader), stats.batches, stats.samples, stats.dropped) == (2, 2, 6, 2)


def test_an_epoch_without_a_batch_warns(numbers):
    loader = numbers(2, batch_size=3, drop_last=True)
    with pytest.warns(UserWarning, match="no batch"):
        assert list(loader) == []
    assert loader.stats().dropped == 2


def test_pad_last_fills_the_tail_with_marked_stand_ins(numbers, threads):
    fields = {"valid": mmload.Valid()}
    loader = numbers(5, fields=fields, batch_size=4, pad_last=True, threads=threads)
    assert [batch["valid"].tolist() for batch in loader] == [[1, 1, 1, 1], [1, 0, 0, 0]]
    assert loader.stats().samples == 5


def test_unmarked_stand_ins_warn_once(numbers):
    loader = numbers(3, batch_size=2, pad_last=True)
    with pytest.warns(UserWarning, match="Valid") as warned:
        list(loader), list(loader)
    assert len(warned) == 1
