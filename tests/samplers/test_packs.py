"""The order that `Packs` gives. How the rows are joined is tested in `tests/batch`."""

import collections
import itertools
import json
import random
from pathlib import Path

import numpy as np
import pytest

import mmload
from mmload.testing import check_resume
from tests.making import write_tar
from tests.storage.test_storage import in_memory

STORED = Path(__file__).with_name("states") / "packs-1.json"
SAMPLE = 1000  # Token `t` of sample `n` has the id `n * SAMPLE + t + 1`. Padding has 0.


def tokens_of(lengths, first=0):
    return [[(first + n) * SAMPLE + t + 1 for t in range(each)] for n, each in enumerate(lengths)]


def texts(lengths, first=0, **columns):
    rows = [{"txt": json.dumps(ids), "n": len(ids)} for ids in tokens_of(lengths, first)]
    return mmload.Dataset([row | columns for row in rows])


def shards(folder, lengths, log=None, size=0):
    members = {f"{n}.txt": json.dumps(ids).ljust(size) for n, ids in enumerate(tokens_of(lengths))}
    return in_memory(
        "mem://b", {"mem://b/0.tar": write_tar(folder / "0.tar", members).read_bytes()}, log
    )


def loader_of(dataset, packs, fields=(), **options):
    ids = mmload.Text("txt", tokenizer=json.loads, packed=True)
    fields = {"ids": ids, "key": mmload.Key(), "valid": mmload.Valid(), **dict(fields)}
    defaults = {"threads": 0, "shuffle": True, "run_size": 4096, "window_size": 16384}
    return mmload.Loader(dataset, fields, batch_sampler=packs, output="numpy", **defaults | options)


def run(dataset, packs, world_size=1, *, state=None, steps=None, **options):
    """Return each rank's batches, and the state afterwards, which all ranks must agree on."""
    batches, states = [], set()
    for rank in range(world_size):
        with loader_of(dataset, packs, rank=rank, world_size=world_size, **options) as loader:
            if state:
                loader.load_state_dict(state)
            batches.append(list(itertools.islice(loader, steps)))
            states.add(json.dumps(loader.state_dict()))
    (state,) = states
    return batches, json.loads(state)


def ids_in(batches):
    return [int(n) for own in batches for batch in own for n in batch["ids"].flat if n]


def keys_in(batches):
    return [[*itertools.compress(each["key"], each["valid"])] for own in batches for each in own]


def random_case(seed, folder):
    """Return lengths, their dataset and the options of `Packs`. Seeds take turns at each kind."""
    rng, split = random.Random(seed), bool(seed % 2)
    choices = rng.choice([[0, 1, 2, 3, 5, 8], [5, 7, 8], [0, 0, 1], [1, 2, 40 if split else 4]])
    lengths = rng.choices(choices, k=rng.choice([1, 3, 11, 40, 90]))
    dataset = shards(folder, lengths) if seed % 4 > 1 else texts(lengths)
    return lengths, dataset, {"max_total": 8, "rows": rng.randint(1, 3), "split": split}


@pytest.mark.filterwarnings("ignore:This epoch has no batch")
@pytest.mark.parametrize("seed", range(8))
def test_every_token_comes_once_however_the_world_size_changes(seed, tmp_path):
    lengths, dataset, options = random_case(seed, tmp_path)
    rng, packs, state, batches = random.Random(seed), mmload.Packs(lengths, **options), None, []
    for steps, drop_last in ((1, seed % 3 == 0), (2, False), (None, False)):
        if not (state and state["epoch"]):
            own = {"state": state, "steps": steps, "drop_last": drop_last, "shuffle": seed % 5 > 0}
            more, after = run(dataset, packs, rng.randint(1, 3), **own)
            if not (drop_last and after["epoch"]):  # Then the rest was cut, so do without it.
                state, batches = after, batches + more
    assert sorted(ids_in(batches)) == [n for ids in tokens_of(lengths) for n in ids]
    assert len({key for keys in keys_in(batches) for key in keys}) == len(lengths)


@pytest.mark.parametrize("seed", range(12, 20))
def test_all_ranks_get_whole_steps_with_no_row_needlessly_empty(seed, tmp_path):
    lengths, dataset, options = random_case(seed, tmp_path)
    batches, _ = run(dataset, packs := mmload.Packs(lengths, **options), 3)
    ids = np.array([[batch["ids"] for batch in own] for own in batches])
    assert ids.shape == (
        3,
        len(loader_of(dataset, packs, rank=0, world_size=3)),
        options["rows"],
        8,
    )
    pieces = sum(lengths) if options["split"] else np.count_nonzero(lengths)
    assert ids.any(axis=-1).sum() == min(pieces, ids[..., 0].size)
    assert not options["split"] or ids[:, :-2].all()


@pytest.mark.parametrize("split", [False, True])
@pytest.mark.parametrize("steps_per_epoch", [None, 3])
def test_packs_resume_exactly(split, steps_per_epoch):
    dataset, packs = texts([3, 5, 0, 8, 2] * 3), mmload.Packs("n", max_total=8, rows=2, split=split)
    options = {"rank": 1, "world_size": 2, "steps_per_epoch": steps_per_epoch}
    check_resume(lambda: loader_of(dataset, packs, **options))


@pytest.mark.parametrize("name", ["local", "remote", "split"])
def test_a_stored_state_is_followed_by_the_same_rows(name, tmp_path):
    """If this fails, checkpoints in the field resume wrongly. Never write the file anew."""
    stored = json.loads(STORED.read_text())[name]
    assert " ".join(stored_run(name, tmp_path, state=stored["state"])[0]) == stored["keys"]


def stored_run(name, folder, world_size=2, **options):
    lengths = [2 + n * n % 5 for n in range(150)]
    dataset = texts(lengths) if name == "local" else shards(folder, lengths)
    packs = mmload.Packs(lengths, max_total=24, rows=2, split=name == "split")
    batches, state = run(dataset, packs, world_size, seed=7, **options)
    return [*map(",".join, keys_in(batches))], state


@pytest.mark.parametrize(
    "change", [{"length": [3] * 9}, {"max_total": 5}, {"rows": 2}, {"split": True}]
)
def test_other_lengths_or_options_cannot_resume_in_mid_epoch(change):
    dataset, options = texts([2] * 9), {"length": "n", "max_total": 4}
    _, state = run(dataset, mmload.Packs(**options), steps=1)
    with pytest.raises(mmload.StateError, match="same lengths and options"):
        run(dataset, mmload.Packs(**options | change), state=state)


@pytest.mark.parametrize("split", [False, True])
def test_drop_last_cuts_what_fills_no_step_and_counts_it(split):
    packs = mmload.Packs("n", max_total=4, rows=2, split=split)
    loader = loader_of(texts([2] * 9), packs, drop_last=True)
    assert [batch["ids"].all() for batch in loader] == [True, True]
    assert loader.stats().dropped == 1


def test_unshuffled_split_samples_run_on_in_order():
    packs = mmload.Packs("n", max_total=4, split=True)
    batches, _ = run(texts([3, 10, 0, 2]), packs, shuffle=False)
    assert ids_in(batches) == [n for ids in tokens_of([3, 10, 0, 2]) for n in ids]
    assert keys_in(batches) == [["0", "1"], ["1"], ["1"], ["1", "2", "3"]]


def test_a_tail_of_one_token_leaves_no_row_empty():
    batches, _ = run(texts([17]), mmload.Packs("n", max_total=4, rows=2, split=True), 2)
    assert all(batch["ids"].any(axis=1).all() for own in batches for batch in own)


def test_all_pieces_of_a_sample_get_the_same_seed():
    def draw(sample, rng):
        return sample | {"draw": int(rng.integers(2**62))}

    batches, _ = run(texts([20]), mmload.Packs("n", max_total=4, split=True), 2, transform=draw)
    assert len({batch["draw"].item() for own in batches for batch in own}) == 1


@pytest.mark.parametrize("sigma", [0.25, 1])
def test_rows_are_nearly_full(sigma):
    lengths = np.random.default_rng(0).lognormal(np.log(256) - sigma**2 / 2, sigma, 4000)
    packs = mmload.Packs(lengths := lengths.clip(1, 2048).astype(int), max_total=2048)
    steps = len(loader_of(texts([0]).select([0] * 4000), packs, rank=0, world_size=4))
    assert lengths.sum() / (steps * 4 * 2048) > 0.98


def test_an_epoch_does_not_go_from_long_to_short():
    lengths = np.random.default_rng(0).integers(1, 16, 500)
    batches, _ = run(texts(lengths), mmload.Packs("n", max_total=64, rows=4))
    order = [int(key) for keys in keys_in(batches) for key in keys]
    assert abs(np.corrcoef(lengths[order], range(500))[0, 1]) < 0.15


def test_the_members_of_a_mix_go_on_and_may_have_other_columns():
    members = [texts([2] * 8), texts([4] * 2, first=8, caption="a cat")]
    mixed = mmload.mix(members, weights=[2, 1], length=6)
    fields = {"caption": mmload.Text(optional=True)}
    loader = loader_of(mixed, mmload.Packs("n", max_total=8), fields)
    counts = collections.Counter(n // SAMPLE for n in ids_in([loader, loader]))
    assert [counts[n] for n in range(10)] == [2] * 8 + [8] * 2


def test_a_list_of_lengths_goes_by_the_first_epoch_of_a_mix_and_says_so():
    mixed = mmload.mix([texts([2] * 8), texts([4] * 2, first=8)], weights=[2, 1], length=6)
    with pytest.warns(UserWarning, match="4 of one member's 8 samples .* never seen.*column"):
        loader = loader_of(mixed, mmload.Packs([sample["n"] for sample in mixed], max_total=8))
    assert sorted(ids_in([loader])) == sorted(ids_in([loader]))


@pytest.mark.parametrize("kind", ["packs", "split", "buckets"])
def test_remote_shards_are_read_in_runs(kind, tmp_path):
    lengths, log = np.random.default_rng(0).integers(1, 8, 200), []
    dataset = shards(tmp_path, lengths, log, size=2**14)  # So no read skips a sample.
    packs = mmload.Packs(lengths, max_total=8, rows=2, split=kind == "split")
    sampler = mmload.Buckets(lengths, max_total=16) if kind == "buckets" else packs
    reads, options = [], {"run_size": "200kB", "window_size": "1MB"}
    for own in (None, sampler):
        log.clear()
        fields = {} if own is packs else {"ids": mmload.Text("txt")}
        run(dataset, own, 2, fields=fields, **options)
        reads.append(log.count("read"))
    assert reads[1] <= 2 * reads[0] < 100


@pytest.mark.parametrize(
    ("lengths", "message"),
    [([1, 9, 5], r"'1' has 9 tokens.*max_total=4.*split=True"), ([1, 1.5, 1], "'1'.*whole")],
)
def test_a_length_that_cannot_be_packed_is_refused_before_the_first_batch(lengths, message):
    with pytest.raises(mmload.DatasetError, match=message):
        next(iter(loader_of(texts([1] * 3), mmload.Packs(lengths, max_total=4))))


@pytest.mark.parametrize(
    "options", [{"length": 2048}, {"rows": 1.5}, {"pad_values": ["a"]}, {"pad_values": {"a": "b"}}]
)
def test_a_bad_option_is_named(options):
    with pytest.raises(TypeError, match=next(iter(options))):
        mmload.Packs(max_total=8, **options)


def test_a_stream_is_refused(tmp_path):
    stream = mmload.Stream(write_tar(tmp_path / "0.tar", {"a.txt": "[1]"}))
    with pytest.raises(ValueError, match=r"Packs.*mmload\.Dataset"):
        loader_of(stream, mmload.Packs(max_total=8))
