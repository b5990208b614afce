"""Each sample once across the ranks, in equal steps. `Job` checks the steps and the states."""

import pytest

import mmload
from tests.ranks import Job, keys_of, loader_of, remote, rows, write_shards
from tests.storage.test_storage import Memory

pytestmark = pytest.mark.filterwarnings("ignore:This epoch has no batch")


def test_each_sample_comes_once(any_data, rng):
    for dataset in any_data():
        job = Job(dataset, rng.randint(1, 5), batch_size=rng.randint(1, 6), seed=rng.randrange(9))
        assert sorted(job.keys) == keys_of(dataset)
        assert set(job.lengths) == {job.steps}


@pytest.mark.parametrize("batch_size", [1, 2, 3])
def test_only_a_batch_that_must_be_empty_has_a_stand_in(batch_size):
    for count in range(1, 20):
        job = Job(rows(count), 3, batch_size=batch_size)
        assert job.steps == -(-count // (3 * batch_size))
        assert job.stand_ins == max(0, 3 * job.steps - count)
        assert 0 < min(job.sizes) <= max(job.sizes) <= batch_size


def test_drop_last_gives_whole_batches_and_counts_the_rest(any_data, rng):
    for dataset in any_data():
        world_size, size = rng.randint(1, 4), rng.randint(1, 4)
        job = Job(dataset, world_size, batch_size=size, drop_last=True)
        assert set(job.sizes) <= {size}
        assert job.total("dropped") == len(dataset) % (world_size * size)
        assert len(set(job.keys)) + job.total("dropped") == len(dataset)


def test_pad_last_fills_every_batch(any_data, rng):
    for dataset in any_data():
        job = Job(dataset, rng.randint(1, 4), batch_size=4, pad_last=True)
        assert (set(job.sizes), sorted(job.keys)) == ({4}, keys_of(dataset))


@pytest.mark.parametrize("on_error", ["skip", "replace"])
def test_corrupt_samples_move_no_other(any_data, rng, on_error):
    for dataset in any_data(bad={1, 4, 5, 6, 7, 8, 29}):
        options = {"batch_size": rng.randint(1, 4), "shuffle": rng.random() < 0.5}
        job = Job(dataset, rng.randint(1, 4), on_error=on_error, max_error_rate=1, **options)
        good = sorted(sample.key for sample in dataset if "txt" in sample)
        assert (sorted(job.keys), job.total("skipped")) == (good, len(dataset) - len(good))
        assert min(job.sizes) > 0
        assert set(job.lengths) == {job.steps}


def test_a_corrupt_sample_raises_on_its_own_rank_only():
    first, second = (
        loader_of(rows(8, bad={6}), shuffle=False, rank=n, world_size=2) for n in (0, 1)
    )
    assert len(list(first)) == 4
    with pytest.raises(mmload.SampleError, match="'6'"):
        list(second)


@pytest.mark.parametrize("options", [{}, {"steps_per_epoch": 3}, {"batch_sampler": lambda *_: []}])
def test_an_empty_data_set_has_no_batch(options):
    assert Job(rows(3).select([]), 2, **options).steps == 0


def test_steps_per_epoch_goes_on_through_the_data(any_data, rng):
    for dataset in any_data():
        options = {"batch_size": rng.randint(3, 6), "rank": 1, "world_size": 2}
        whole, cut = loader_of(dataset, **options), loader_of(dataset, steps_per_epoch=3, **options)
        wanted = [batch["key"] for _ in range(3) for batch in whole]
        assert [batch["key"] for _ in range(len(wanted) // 3) for batch in cut] == wanted


def test_set_epoch_finds_its_place_under_steps_per_epoch():
    walked, jumped = (loader_of(rows(10), batch_size=3, steps_per_epoch=7) for _ in range(2))
    list(walked), list(walked)
    jumped.set_epoch(2)
    assert [batch["key"] for batch in jumped] == [batch["key"] for batch in walked]


def test_a_loader_made_before_the_ranks_are_known_is_split(monkeypatch):
    loader = loader_of(rows(6), batch_size=3, shuffle=False)
    monkeypatch.setenv("RANK", "1")
    monkeypatch.setenv("WORLD_SIZE", "2")
    assert [batch["key"] for batch in loader] == [["3", "4", "5"]]


def test_given_ranks_go_before_the_environment(monkeypatch):
    monkeypatch.setenv("RANK", "3")
    monkeypatch.setenv("WORLD_SIZE", "4")
    assert len(list(loader_of(rows(6), world_size=1))) == 6


def test_a_rank_outside_the_world_is_refused():
    with pytest.raises(ValueError, match="Rank 2 does not exist in a world of 2"):
        loader_of(rows(6), rank=2, world_size=2)


@pytest.mark.parametrize("threads", [0, 2])
def test_each_rank_reads_about_its_share_of_remote_bytes(tmp_path, threads):
    class Counting(Memory):
        async def read(self, url, start, stop, version):
            self.options["log"].append(stop - start)
            return self.options["files"][url][start:stop]

    folder = write_shards(tmp_path, [150, 0, 30, 60], size=8192)
    dataset = remote(folder, adapter=Counting, log=(log := []))
    share = sum(path.stat().st_size for path in folder.glob("*.tar")) / 3
    for rank in range(3):
        log.clear()
        sizes = {"batch_size": 4, "run_size": "64KB", "window_size": "400KB"}
        with loader_of(dataset, rank=rank, world_size=3, threads=threads, **sizes) as loader:
            list(loader)
        reads = [size for size in log if size != "close"]
        assert 0.85 * share < sum(reads) < 1.25 * share
        assert len(reads) < 80 / 3
