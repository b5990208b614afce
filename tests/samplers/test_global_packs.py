"""`Packs` under `global_batch_size`, which counts rows."""

import json
import random

import numpy as np
import pytest

import mmload
from mmload.testing import check_resume
from tests.samplers.test_packs import (
    STORED,
    ids_in,
    keys_in,
    loader_of,
    run,
    shards,
    texts,
    tokens_of,
)

#: World sizes, each with an `accumulate`, that divide 6 rows.
SIZES = [(1, 1), (1, 3), (2, 1), (2, 3), (3, 2)]


@pytest.fixture(params=range(8))
def rng(request):
    return random.Random(request.param)


@pytest.fixture
def case(request, rng, tmp_path):
    """Lengths, their dataset and its `Packs`. Seeds take turns at each kind."""
    seed = request.node.callspec.params["rng"]
    split = bool(seed % 2)
    choices = rng.choice([[0, 1, 2, 3, 5, 8], [5, 7, 8], [0, 0, 1], [1, 2, 40 if split else 4]])
    lengths = rng.choices(choices, k=rng.choice([3, 11, 60, 90]))
    dataset = shards(tmp_path, lengths) if seed % 4 > 1 else texts(lengths)
    return lengths, dataset, mmload.Packs(lengths, max_total=8, split=split)


def steps_of(dataset, packs, world_size=1, accumulate=1, *, steps=None, **options):
    """Return each optimiser step's rows of all ranks, as ids and positions, and the state."""
    options |= {"global_batch_size": 6, "accumulate": accumulate}
    ranks, state = run(dataset, packs, world_size, steps=steps and steps * accumulate, **options)
    rows = np.array([[np.hstack([b["ids"], b["ids_positions"]]) for b in own] for own in ranks])
    by_step = rows.reshape(world_size, -1, 6 // world_size, 16).swapaxes(0, 1)
    return by_step.reshape(-1, 6, 16).tolist(), state


@pytest.mark.filterwarnings("ignore:This epoch has no batch")
@pytest.mark.parametrize("drop_last", [False, True])
def test_each_step_has_the_same_rows_on_any_sizes_also_after_a_resume(case, rng, drop_last):
    _, dataset, packs = case
    expected, _ = steps_of(dataset, packs, drop_last=drop_last)
    first, state = steps_of(dataset, packs, *rng.choice(SIZES), steps=1, drop_last=drop_last)
    if not state["epoch"]:
        first += steps_of(dataset, packs, *rng.choice(SIZES), state=state, drop_last=drop_last)[0]
    assert first == expected


def test_every_token_comes_once_through_changes_of_the_global_batch_size(case, rng):
    lengths, dataset, packs = case
    state, ids = None, []
    while not (state and state["epoch"]):
        options = {"global_batch_size": rng.choice([2, 4, 6]), "steps": rng.randint(1, 3)}
        batches, state = run(dataset, packs, rng.randint(1, 2), state=state, **options)
        ids += ids_in(batches)
    assert sorted(ids) == [n for own in tokens_of(lengths) for n in own]


def test_only_the_last_step_of_split_remote_samples_has_padding(tmp_path):
    dataset, packs = shards(tmp_path, [7] * 90), mmload.Packs([7] * 90, max_total=8, split=True)
    ids = np.array(steps_of(dataset, packs, 2)[0])[..., :8]
    assert ids[:-1].all()


def test_collate_gets_the_tokens_of_a_long_sample_that_lies_in_distant_rows(tmp_path):
    lengths = [1] * 20 + [400]
    packs = mmload.Packs(lengths, max_total=8, split=True)
    with loader_of(shards(tmp_path, lengths), packs, global_batch_size=4, collate=list) as loader:
        ids = [int(n) for batch in loader for sample in batch for n in sample["ids"]]
    assert sorted(ids) == [n for own in tokens_of(lengths) for n in own]


@pytest.mark.parametrize("name", ["packs", "split"])
def test_a_stored_state_is_followed_by_the_same_keys(name, tmp_path):
    """If this fails, checkpoints in the field resume wrongly. Never write the file anew."""
    stored = json.loads(STORED.with_name("global-1.json").read_text())[name]
    lengths = [1 + n * n % 7 for n in range(90)]
    packs = mmload.Packs(lengths, max_total=8, split=name == "split")
    options = {"global_batch_size": 6, "seed": 7, "state": stored["state"]}
    batches, _ = run(shards(tmp_path, lengths), packs, **options)
    assert " ".join(map(",".join, keys_in(batches))) == stored["keys"]


def test_packs_resume_exactly_within_a_step():
    dataset, packs = texts([3, 5, 0, 8, 2] * 3), mmload.Packs("n", max_total=8, split=True)
    options = {"global_batch_size": 4, "accumulate": 2, "rank": 1, "world_size": 2}
    check_resume(lambda: loader_of(dataset, packs, **options))
