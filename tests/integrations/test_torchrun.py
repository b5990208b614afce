"""A job of three ranks is killed in mid-epoch, and resumed on two."""

import pytest

from tests.integrations.jobs import torchrun, write_shards
from tests.integrations.spying import recorded, samples

pytestmark = pytest.mark.slow

RANK = "tests/integrations/plain_rank.py"
PRELOAD = ("torch._dynamo",)  # An optimizer imports it.
SHARDS = (37, 0, 3, 21)
CORRUPT = (5, 44)
GOOD = [number for number in range(sum(SHARDS)) if number not in CORRUPT]
SAVED_AFTER, KILLED_AFTER = 2, 3
STEPS_LEFT = 5  # 61 - 2 * 3 * 4 samples, in steps of 2 * 4.


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("torchrun")
    write_shards(folder / "data", SHARDS, CORRUPT)
    write_shards(folder / "validation", (9,), corrupt=range(4))  # Rank 0's whole share.
    status, output = torchrun(3, RANK, folder, "killed", str(KILLED_AFTER), preload=PRELOAD)
    assert status != 0 and "sending SIGKILL" in output, output
    status, output = torchrun(2, RANK, folder, "resumed", preload=PRELOAD)
    assert status == 0, output
    return folder


def test_from_the_checkpoint_on_each_good_sample_arrives_once(folder):
    killed, resumed = (recorded(folder / run, "trained") for run in ("killed", "resumed"))
    assert (len(killed), len(resumed), len(killed[1])) == (3, 2, KILLED_AFTER)
    assert sorted(samples(killed, 0, SAVED_AFTER) + samples(resumed, 0, STEPS_LEFT)) == GOOD


def test_the_next_epoch_is_whole(folder):
    assert samples(recorded(folder / "resumed", "trained"), STEPS_LEFT) == GOOD


def test_the_ranks_take_as_many_steps(folder):
    assert list(map(len, recorded(folder / "resumed", "trained"))) == [STEPS_LEFT + 8] * 2


def test_validation_counts_neither_corrupt_samples_nor_their_stand_ins(folder):
    assert (folder / "output.txt").read_text().count("of 5 right") == 2
