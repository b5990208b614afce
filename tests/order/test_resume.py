"""Resuming gives the same batches at the same sizes, and the rest of the epoch at any others."""

import itertools

import pytest

import mmload
from mmload.testing import check_resume
from tests.making import jpeg
from tests.ranks import Job, keys_of, loader_of, remote, rows, write_shards

pytestmark = pytest.mark.filterwarnings("ignore:This epoch has no batch")


def keys_in(batches):
    return [batch["key"] for batch in batches]


def state_after(loader, steps):
    list(itertools.islice(loader, steps))
    return loader.state_dict()


def test_the_same_sizes_give_the_same_batches(any_data, rng):
    for dataset in any_data(bad={2, 9}):
        options = {"batch_size": rng.randint(1, 5), "on_error": "replace", "max_error_rate": 1}
        options |= rng.choice([{}, {"pad_last": True}, {"steps_per_epoch": 7}, {"shuffle": False}])
        whole = Job(dataset, 2, **options)
        step = rng.randrange(whole.steps)
        rest = Job(dataset, 2, state=Job(dataset, 2, steps=step, **options).state, **options)
        assert rest.batches == [batches[step:] for batches in whole.batches]
        assert rest.state == whole.state


@pytest.mark.parametrize("drop_last", [False, True])
def test_any_sizes_give_the_rest_once(any_data, rng, drop_last):
    for dataset in any_data():
        state, keys, dropped = None, [], 0
        while not (state and state["epoch"]):
            sizes = {"world_size": rng.randint(1, 4), "batch_size": rng.randint(1, 5)}
            job = Job(dataset, state=state, steps=rng.randint(1, 4), drop_last=drop_last, **sizes)
            state, keys, dropped = job.state, keys + job.keys, dropped + job.total("dropped")
        assert len(keys) == len(set(keys)) == len(dataset) - dropped


def test_a_run_resumed_on_other_sizes_resumes_exactly_in_its_turn(tmp_path):
    dataset = remote(write_shards(tmp_path, [25, 0, 15]))
    state = Job(dataset, 3, batch_size=2, steps=2).state

    def make_loader():
        loader = loader_of(dataset, batch_size=3, rank=1, world_size=2)
        loader.load_state_dict(state)
        return loader

    check_resume(make_loader)


def test_augmentation_does_not_depend_on_the_sizes():
    first = Job(rows(20), 3, batch_size=2, steps=2)
    rest = Job(rows(20), 2, batch_size=4, state=first.state)
    assert sorted(first.rows + rest.rows) == sorted(Job(rows(20)).rows)


def test_steps_per_epoch_keeps_each_pass_whole_on_other_sizes():
    first = Job(rows(20), 2, batch_size=2, steps_per_epoch=2)
    rest = Job(rows(20), 3, batch_size=2, steps_per_epoch=2, state=first.state)
    assert sorted(first.keys + rest.keys) == keys_of(rows(20))


def test_a_rest_too_short_for_a_step_is_counted_under_steps_per_epoch():
    options = {"batch_size": 2, "steps_per_epoch": 5, "drop_last": True}
    rest = Job(rows(12), 4, state=Job(rows(12), steps=4, **options).state, **options)
    assert (rest.steps, rest.total("dropped")) == (1, 4 + 4)


def test_random_crops_resume_exactly_on_threads():
    dataset = mmload.Dataset([{"image": jpeg(n)} for n in range(7)])
    fields = {"image": mmload.Image(size=16, crop="random_resized", flip=True)}
    check_resume(lambda: mmload.Loader(dataset, fields, batch_size=2, shuffle=True, threads=2))


def test_remote_windows_resume_exactly_on_threads(tmp_path):
    dataset = remote(write_shards(tmp_path, [25, 0, 15]))
    check_resume(lambda: loader_of(dataset, batch_size=5, threads=2))


@pytest.mark.parametrize("batch_size", [3, 4])
def test_no_delivered_sample_is_decoded_again(tmp_path, batch_size):
    def note(sample, rng):
        decoded.append(sample["key"])
        return sample

    dataset, decoded = remote(write_shards(tmp_path, [40])), []
    first, loader = (
        Job(dataset, batch_size=3, steps=5),
        loader_of(dataset, batch_size=batch_size, transform=note),
    )
    loader.load_state_dict(first.state)
    list(loader)
    assert sorted(first.keys + decoded) == keys_of(dataset)


@pytest.mark.parametrize("direction", [1, -1])
def test_a_state_serves_a_copy_of_the_data_elsewhere(tmp_path, direction):
    folder = write_shards(tmp_path, [25, 15])
    original, copy = [remote(folder), mmload.Dataset(folder)][::direction]
    rest = Job(copy, batch_size=3, state=Job(original, batch_size=3, steps=5).state)
    assert rest.batches[0] == Job(original, batch_size=3).batches[0][5:]


def test_a_state_at_an_epochs_end_resumes_at_the_next():
    walked, resumed = (loader_of(rows(9), batch_size=2) for _ in range(2))
    resumed.load_state_dict(state_after(walked, len(walked)))
    assert (resumed.epoch, keys_in(resumed)) == (1, keys_in(walked))


def test_the_epoch_after_a_resumed_one_is_whole():
    loader = loader_of(rows(9), batch_size=2)
    loader.load_state_dict(Job(rows(9), 2, steps=2).state)
    assert [len(loader), len(list(loader)), len(list(loader))] == [5, 3, 5]


@pytest.mark.parametrize(("epoch", "steps"), [(0, 6), (1, 9)])
def test_set_epoch_keeps_a_loaded_position_in_that_epoch_only(epoch, steps):
    loader = loader_of(rows(9))
    loader.load_state_dict(Job(rows(9), steps=3).state)
    loader.set_epoch(epoch)
    assert len(list(loader)) == steps


def test_a_state_takes_effect_on_an_iterator_that_has_given_no_batch():
    batches = iter(loader := loader_of(rows(9)))
    loader.load_state_dict(Job(rows(9), steps=3).state)
    assert len(list(batches)) == 6


def test_a_peek_keeps_a_loaded_position():
    loader = loader_of(rows(9))
    loader.load_state_dict(Job(rows(9), steps=3).state)
    next(iter(loader))
    assert len(list(loader)) == 6


def test_after_a_break_the_state_counts_batches_handed_over():
    with loader_of(rows(30), threads=2) as loader:
        assert state_after(loader, 3) == Job(rows(30), steps=3).state
