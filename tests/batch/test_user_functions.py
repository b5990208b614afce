"""`transform`, `collate`, `batch_transform`, and where and in what form they run."""

import threading

import numpy as np
import pytest
import torch

import mmload
from tests.making import jpeg, load_all
from tests.watching import Threads


def test_transform_may_change_add_and_remove_entries(numbers, threads):
    def transform(sample):
        return {"n": -sample["n"], "twice": 2 * sample["n"]}

    fields = {"key": mmload.Key()}
    (batch,) = numbers(2, fields=fields, batch_size=2, transform=transform, threads=threads)
    assert {name: each.tolist() for name, each in batch.items()} == {"n": [0, -1], "twice": [0, 2]}


def test_a_transform_that_returns_nothing_is_told_so(numbers):
    with pytest.raises(TypeError, match="must return the sample"):
        list(numbers(1, transform=lambda sample: None))


def test_the_three_run_in_order(numbers, threads):
    (batch,) = numbers(
        3,
        batch_size=3,
        threads=threads,
        transform=lambda sample, rng: sample["n"] + 1,
        collate=lambda samples: samples[::-1],
        batch_transform=lambda batch, rng: tuple(batch),
    )
    assert batch == (3, 2, 1)


def test_collate_gets_images_as_tensors():
    samples = load_all([{"image": jpeg()}], {"image": mmload.Image(size=8)}, collate=list)
    assert (samples[0]["image"].dtype, samples[0]["image"].shape) == (torch.uint8, (3, 8, 8))


def test_numpy_output_holds_the_same_values():
    rows = [{"image": jpeg(seed)} for seed in range(2)]
    fields = {"stacked": mmload.Image("image", size=8), "listed": mmload.Image("image")}
    arrays, tensors = load_all(rows, fields, output="numpy"), load_all(rows, fields)
    assert type(arrays["stacked"]) is type(arrays["listed"][0]) is np.ndarray
    assert np.array_equal(arrays["stacked"], tensors["stacked"].numpy())


def test_no_threads_means_the_callers_own(numbers):
    started = Threads()
    loader = numbers(2, threads=0, transform=lambda _: {"thread": threading.get_ident()})
    assert {batch["thread"].item() for batch in loader} == {threading.get_ident()}
    assert not started.alive()


@pytest.fixture
def three_torch_threads():
    before = torch.get_num_threads()
    torch.set_num_threads(3)
    yield
    torch.set_num_threads(before)


@pytest.mark.usefixtures("three_torch_threads")
def test_torch_has_one_thread_in_a_transform_and_all_of_them_outside(numbers, threads):
    loader = numbers(8, threads=threads, transform=lambda _: {"team": torch.get_num_threads()})
    assert {(batch["team"].item(), torch.get_num_threads()) for batch in loader} == {(1, 3)}


@pytest.mark.usefixtures("three_torch_threads")
def test_the_users_later_threads_get_all_of_torchs(numbers, threads):
    with numbers(8, threads=threads) as loader:
        list(loader)
    assert list(mmload.Pipeline([0]).map(lambda _: torch.get_num_threads())) == [3]


@pytest.mark.parametrize("value", [0.9, torch.ones(3)], ids=["number", "tensor"])
def test_labels_and_texts_that_the_transform_replaces_are_stacked_as_they_are(value):
    dataset = mmload.Dataset([{"label": 1, "text": "a"}] * 2)
    fields = {"label": mmload.Label(), "text": mmload.Text()}
    batch = load_all(dataset, fields, transform=lambda sample: dict.fromkeys(sample, value))
    expected = np.stack([value, value]).tolist()
    assert batch["label"].tolist() == batch["text"].tolist() == expected
