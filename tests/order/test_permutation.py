"""The shuffle, at sizes that a loader could not run through."""

import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st

from mmload.order.permutation import permute

seeded = settings(derandomize=True, deadline=None, database=None, max_examples=50)
seeds = st.integers(0, 2**64 - 1)


def shuffled(count, seed):
    return permute(np.arange(count), count, seed)


@seeded
@given(st.integers(0, 5000), seeds)
def test_every_sample_comes_once(count, seed):
    assert sorted(shuffled(count, seed)) == list(range(count))


@seeded
@given(st.integers(1, 5000), seeds, st.integers(1, 50))
def test_a_position_does_not_depend_on_the_others_asked_for(count, seed, stride):
    positions = np.arange(count)[::-stride]
    assert (permute(positions, count, seed) == shuffled(count, seed)[positions]).all()


@seeded
@given(st.integers(100, 2**62), seeds)
def test_a_huge_shuffle_stays_distinct_and_in_range(count, seed):
    samples = permute(np.arange(count - 100, count), count, seed).tolist()
    assert len(set(samples)) == 100
    assert all(0 <= sample < count for sample in samples)


def test_each_sample_is_as_likely_in_each_place():
    counts = np.zeros((10, 10))
    for seed in range(500):
        counts[np.arange(10), shuffled(10, seed)] += 1
    assert ((counts - 50) ** 2 / 50).sum() < 140  # Chi-squared: chance gives 90, give or take 14.


def test_neighbours_are_scattered():
    samples = shuffled(100_000, seed=0)
    assert abs(np.corrcoef(samples[:-1], samples[1:])[0, 1]) < 0.02


def test_the_shuffle_is_the_same_in_every_release():
    assert shuffled(10, seed=0).tolist() == [1, 7, 2, 5, 9, 8, 0, 4, 3, 6]
