"""Each trainer's example on two ranks. Starting one is slow, so a single job runs them all."""

import itertools

import pytest

import mmload
from tests.integrations.jobs import torchrun, write_shards
from tests.integrations.spying import recorded, samples
from tests.integrations.trainers_rank import STEPS, STORIES, is_installed

SHARDS = (20, 3, 14)


def case(name):
    library = STORIES[name].library
    missing = pytest.mark.skipif(not is_installed(library), reason=f"{library} is not installed")
    return pytest.param(name, marks=missing)


pytestmark = [pytest.mark.slow, pytest.mark.parametrize("name", list(map(case, STORIES)))]


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("trainers")
    write_shards(folder / "data", SHARDS)
    libraries = {story.library for story in STORIES.values() if is_installed(story.library)}
    preload = [f"with_{library}" for library in sorted(libraries)]
    status, output = torchrun(2, "tests/integrations/trainers_rank.py", folder, preload=preload)
    assert status == 0, output
    return folder


def history(folder, name):
    """Return each rank's batches up to the checkpoint, followed by those of the resumed run."""
    crashed, resumed = (recorded(folder / name / run, "trained") for run in ("crashed", "resumed"))
    assert list(map(len, crashed)) == [STORIES[name].crash_after] * 2
    saved = STORIES[name].saved_after
    return [before[:saved] + after for before, after in zip(crashed, resumed, strict=True)]


def test_each_epoch_has_every_sample_once(folder, name):
    ranks = history(folder, name)
    epochs = [samples(ranks, start, start + STEPS) for start in range(0, len(ranks[0]), STEPS)]
    assert epochs == [list(range(sum(SHARDS)))] * 3


def test_each_epoch_has_a_new_order(folder, name):
    assert len({tuple(batch) for batch in history(folder, name)[0][::STEPS]}) == 3


def test_the_batches_are_those_of_an_unbroken_loop(folder, name):
    dataset, fields = mmload.Dataset(folder / "data"), {"label": mmload.Label()}
    for rank, batches in enumerate(history(folder, name)):
        options = {"batch_size": 4, "shuffle": True, "rank": rank, "world_size": 2}
        with mmload.Loader(dataset, fields, **options) as loader:
            assert batches == [each["label"].tolist() for _ in range(3) for each in loader]


def test_a_resumed_run_decodes_only_what_it_trains_on(folder, name):
    trained, decoded = (recorded(folder / name / "resumed", k) for k in ("trained", "decoded"))
    assert sorted(itertools.chain(*decoded)) == samples(trained)
