"""Same seed, same batches."""

import pickle
import random

import numpy as np
import pytest
import torch
from torchvision.transforms import v2

import mmload
from tests.making import jpeg

ROWS = [{"image": b"corrupt" if seed == 4 else jpeg(seed)} for seed in range(13)]
RANDOM_V2 = v2.Compose([v2.RandomCrop(12), v2.ColorJitter(0.4, 0.4), v2.RandomErasing()])


def two_epochs(image, **options):
    fields = {"image": image, "key": mmload.Key(), "valid": mmload.Valid()}
    options |= {"batch_size": 5, "shuffle": True, "pad_last": True, "on_error": "replace"}
    with mmload.Loader(mmload.Dataset(ROWS), fields, **options) as loader:
        return [(batch["key"], batch["image"].tolist()) for _ in range(2) for batch in loader]


def with_noise(sample, rng):
    return sample | {"image": sample["image"] + rng.random() + torch.rand(())}


@pytest.mark.parametrize(
    ("image", "options"),
    [
        (mmload.Image(size=16, crop="random_resized", flip=True), {}),
        (mmload.Image(size=16, transform=RANDOM_V2), {}),
        (mmload.Image(size=16), {"transform": with_noise, "batch_transform": with_noise}),
    ],
    ids=["built-in", "v2", "rng"],
)
def test_batches_are_identical_for_any_number_of_threads(image, options):
    expected = two_epochs(image, threads=0, **options)
    for threads in (1, 2, 7):
        assert two_epochs(image, threads=threads, **options) == expected


def draws(numbers, **options):
    """Return each sample's random numbers, for two epochs."""
    loader = numbers(6, transform=lambda s, rng: s | {"x": rng.random()}, collate=list, **options)
    return [{s["n"]: s["x"] for batch in loader for s in batch} for _ in range(2)]


def test_each_sample_epoch_and_seed_draws_its_own_numbers(numbers):
    epochs = draws(numbers, seed=0) + draws(numbers, seed=1)
    assert len({draw for epoch in epochs for draw in epoch.values()}) == 24


def test_a_samples_draws_do_not_depend_on_its_place(numbers):
    assert draws(numbers, batch_size=4, shuffle=True) == draws(numbers)


def test_the_global_generators_are_left_alone(threads):
    def states():
        return (
            torch.get_rng_state().tolist(),
            pickle.dumps(np.random.get_state()),
            random.getstate(),
        )

    before = states()
    two_epochs(mmload.Image(size=16, crop="random", transform=RANDOM_V2), threads=threads)
    assert states() == before
