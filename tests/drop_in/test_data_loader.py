"""`mmload.DataLoader` behaves as torch's does."""

import gc
import os
import threading
import time

import pytest
import torch
from torch.utils import data
from torch.utils.data import get_worker_info

import mmload

NUMBERS = data.TensorDataset(torch.arange(23))


class Lambda(data.Dataset):
    def __init__(self, function, length=12):
        self.function, self.length = function, length

    def __len__(self):
        return self.length

    def __getitem__(self, index):
        return self.function(index)


class Sharded(data.IterableDataset):
    def __iter__(self):
        info = get_worker_info()
        return iter(range(info.id, 23, info.num_workers) if info else range(23))


class Seeking(data.Dataset):
    """Reads bytes through one handle, which it opens at once or at first use."""

    def __init__(self, path, lazily):
        self.path, self.file = path, None if lazily else path.open("rb")

    def __len__(self):
        return 40

    def __getitem__(self, index):
        self.file = self.file or self.path.open("rb")
        self.file.seek(index)
        time.sleep(0.001)
        return self.file.read(1)[0]


def seeded():
    return torch.Generator().manual_seed(3)


@pytest.mark.parametrize("workers", [0, 3])
@pytest.mark.parametrize(
    "options",
    [
        lambda: {"batch_size": 4},
        lambda: {"batch_size": None},
        lambda: {"batch_size": 4, "shuffle": True, "drop_last": True},
        lambda: {"batch_size": 4, "shuffle": True, "generator": seeded()},
        lambda: {"batch_size": 5, "sampler": data.WeightedRandomSampler([1] * 23, 12)},
        lambda: {"batch_size": 5, "sampler": data.DistributedSampler(NUMBERS, 2, 1)},
        lambda: {"batch_sampler": [[3, 1], [2]]},
        lambda: {"batch_size": 4, "collate_fn": len},
    ],
)
def test_two_epochs_are_torchs(options, workers):
    def two_epochs(loader):
        torch.manual_seed(0)
        return len(loader), [*loader, *loader], torch.rand(1)

    ours = mmload.DataLoader(NUMBERS, num_workers=workers, **options())
    torch.testing.assert_close(two_epochs(ours), two_epochs(data.DataLoader(NUMBERS, **options())))


@pytest.mark.parametrize("workers", ["auto", 0, 1, 3])
def test_an_iterable_data_set_gives_each_sample_once(workers):
    batches = mmload.DataLoader(Sharded(), batch_size=4, num_workers=workers)
    assert sorted(torch.cat(list(batches)).tolist()) == list(range(23))
    assert get_worker_info() is None


def test_each_worker_drops_its_own_last_batch():
    batches = mmload.DataLoader(Sharded(), batch_size=4, num_workers=3, drop_last=True)
    assert [batch[0].item() for batch in batches] == [0, 1, 2, 12, 13]


@pytest.mark.parametrize("lazily", [False, True])
def test_reads_through_one_handle_are_not_mixed_up(tmp_path, lazily):
    (path := tmp_path / "bytes").write_bytes(bytes(range(40)))
    dataset = data.Subset(Seeking(path, lazily), range(40))
    assert list(mmload.DataLoader(dataset, batch_size=None, num_workers=3)) == list(range(40))


@pytest.mark.parametrize(("persistent", "calls"), [(False, 2), (True, 1)])
def test_worker_init_fn_sets_up_each_workers_own_data_set(persistent, calls):
    seen = []

    def init(worker):
        seen.append(worker)
        get_worker_info().dataset.function = lambda index: worker

    loader = mmload.DataLoader(
        Lambda(None, 4), num_workers=2, worker_init_fn=init, persistent_workers=persistent
    )
    assert torch.cat([*loader, *loader]).tolist() == [0, 1] * 4
    assert sorted(seen) == sorted([0, 1] * calls)


def test_torchs_random_numbers_follow_the_generator_whatever_the_workers():
    def draws(workers):
        noise = Lambda(lambda index: torch.rand(()))
        loader = mmload.DataLoader(noise, 2, num_workers=workers, generator=seeded())
        return torch.cat([*loader, *loader]).tolist()

    assert draws(0) == draws(1) == draws(3)
    assert len(set(draws(3))) == 24


def test_getitems_is_used():
    dataset = Lambda(None, 4)
    dataset.__getitems__ = lambda indices: [-index for index in indices]
    assert torch.cat(list(mmload.DataLoader(dataset, 2))).tolist() == [0, -1, -2, -3]


def test_an_exception_arrives_as_itself_with_the_index():
    with pytest.raises(ZeroDivisionError) as caught:
        list(mmload.DataLoader(Lambda(lambda index: 1 / (index - 5))))
    assert caught.value.__notes__ == ["While loading sample 5."]


def test_timeout():
    free = threading.Event()
    with pytest.raises(RuntimeError, match="timed out"):
        list(mmload.DataLoader(Lambda(lambda index: free.wait()), timeout=0.1))
    free.set()


def test_in_order_false_does_not_wait_for_a_slow_batch():
    free = threading.Event()
    dataset = Lambda(lambda index: index or (free.wait() and 0), 2)
    batches = iter(mmload.DataLoader(dataset, None, num_workers=2, in_order=False))
    assert next(batches) == 1
    free.set()
    assert list(batches) == [0]


def test_a_break_leaves_no_thread():
    before = threading.active_count()
    next(iter(mmload.DataLoader(NUMBERS, num_workers=2)))
    assert threading.active_count() <= before


def test_helpers_give_the_same_batches():
    class Noisy(data.Dataset):
        def __len__(self):
            return 8

        def __getitem__(self, index):
            return torch.rand(3, 80, 80), get_worker_info().id, os.getpid()

    def load(**options):
        with mmload.DataLoader(Noisy(), 2, True, generator=seeded(), **options) as loader:
            *rest, pids = map(torch.cat, zip(*loader, *loader, strict=True))
            return rest, set(pids.tolist())

    (got, pids), (expected, _) = load(processes=2), load(num_workers=2, processes=0)
    torch.testing.assert_close(got, expected, rtol=0, atol=0)
    assert len(pids - {os.getpid()}) == 2


def test_helpers_keep_their_own_place_in_a_file_and_start_again_after_a_death(tmp_path):
    class Reopening(data.Dataset):
        def __init__(self, path):
            self.path, self.file = path, path.open("rb", buffering=0)

        def __reduce__(self):
            return type(self), (self.path,)

        def __getitem__(self, index):
            if index < 0:
                os._exit(1)
            self.file.seek(index)
            time.sleep(0.002)
            return self.file.read(1)[0]

    (path := tmp_path / "bytes").write_bytes(bytes(range(40)))
    indices = [-1]
    with mmload.DataLoader(Reopening(path), None, sampler=indices, processes=2) as loader:
        with pytest.raises(mmload.Error, match="died"):
            list(loader)
        indices[:] = range(40)
        assert list(loader) == indices


def test_a_wrapper_that_forwards_attributes_can_be_copied():
    class Wrapper(Lambda):
        def __getattr__(self, name):
            return getattr(self.function, name)

    assert list(mmload.DataLoader(Wrapper(int, 3), None, num_workers=2)) == [0, 1, 2]


def test_a_workers_copy_does_not_clean_up_for_the_original():
    ended = []

    class Tidy(Lambda):
        def __del__(self):
            ended.append(True)

    list(mmload.DataLoader(dataset := Tidy(int), num_workers=2))
    gc.collect()
    assert (ended, dataset[1]) == ([], 1)


def test_a_stored_method_reads_through_its_workers_own_handle(tmp_path):
    (path := tmp_path / "bytes").write_bytes(bytes(range(40)))
    dataset = Lambda(Seeking(path, lazily=True).__getitem__, 40)
    assert list(mmload.DataLoader(dataset, None, num_workers=3)) == list(range(40))


def test_loops_over_persistent_workers_keep_their_own_places():
    loader = mmload.DataLoader(Sharded(), None, persistent_workers=True)
    assert list(zip(loader, loader, strict=True)) == [(n, n) for n in range(23)]


def test_loops_take_turns_at_one_handle(tmp_path):
    (path := tmp_path / "bytes").write_bytes(bytes(range(40)))
    loader = mmload.DataLoader(Seeking(path, lazily=False), None, num_workers=2)
    assert list(zip(loader, loader, strict=True)) == [(n, n) for n in range(40)]


def test_a_data_set_needs_no_length_beside_a_sampler():
    assert list(mmload.DataLoader(Lambda(int, None), None, sampler=[2, 1])) == [2, 1]


def test_device():
    assert next(iter(mmload.DataLoader(NUMBERS, device="meta")))[0].is_meta


@pytest.mark.gpu
def test_pin_memory():
    assert next(iter(mmload.DataLoader(NUMBERS, pin_memory=True)))[0].is_pinned()
