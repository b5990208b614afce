"""What `mmload.DataLoader` promises beyond torch's."""

import copy
import functools
import gc
import itertools
import multiprocessing
import os
import queue
import random
import resource
import select
import signal
import socket
import time

import numpy as np
import psutil
import pytest
import torch
from torch.utils import data
from torch.utils.data import get_worker_info

import mmload
from tests.drop_in.datasets import NUMBERS, Generated, Lambda, Seeking, draws, own_share, seeded
from tests.watching import PATIENCE, Threads

pytestmark = pytest.mark.filterwarnings("ignore:This DataLoader will create")
everywhere = pytest.mark.parametrize("processes", ["auto", 0])
PIDS = Lambda(lambda index: os.getpid(), 4)


@pytest.fixture
def file(tmp_path):
    (path := tmp_path / "bytes").write_bytes(bytes(range(40)))
    return path


@pytest.fixture
def patient_ending(monkeypatch):
    """Make a loop's end wait for its worker processes even on a busy machine."""
    monkeypatch.setattr("mmload.drop_in.torch_workers._SECONDS_TO_END", PATIENCE)


def test_torchs_random_numbers_follow_the_generator_whatever_the_workers():
    def drawn(**options):
        noise = Lambda(lambda index: torch.rand(()) + torch.dropout(torch.ones(9), 0.5, True).sum())
        loader = mmload.DataLoader(noise, 2, generator=seeded(), worker_init_fn=str, **options)
        return torch.cat([*loader, *loader]).tolist()

    expected = drawn(num_workers=0)
    assert drawn(num_workers=2) == drawn(num_workers=3, processes=0) == expected
    assert len(set(expected)) == 24


@everywhere
def test_persistent_workers_draw_new_numbers_in_each_epoch(processes):
    noise = Lambda(lambda index: torch.rand((), dtype=torch.float64))
    loader = mmload.DataLoader(noise, 4, persistent_workers=True, processes=processes)
    assert len(set(torch.cat([*loader, *loader, *loader]).tolist())) == 36


def test_getitems_is_used():
    dataset = Lambda(None, 4)
    dataset.__getitems__ = lambda indices: [-index for index in indices]
    assert torch.cat(list(mmload.DataLoader(dataset, 2))).tolist() == [0, -1, -2, -3]


@everywhere
def test_an_exception_arrives_as_itself_with_the_index(processes):
    class Broken(Exception):
        def __init__(self, code, *, detail):
            super().__init__(f"code {code}")
            self.detail = detail

    def load(index):
        raise Broken(3, detail=index)

    with pytest.raises(Broken) as caught:
        list(mmload.DataLoader(Lambda(load), sampler=[5], processes=processes))
    assert (caught.value.args, caught.value.detail) == (("code 3",), 5)
    assert caught.value.__notes__ == ["While loading sample 5."]
    assert "raise Broken(3" in str(caught.getrepr(style="native"))


@everywhere
def test_a_worker_that_could_not_be_set_up_gives_no_batch(processes):
    batches = iter(mmload.DataLoader(NUMBERS, worker_init_fn=[].pop, processes=processes))
    with pytest.raises(IndexError):
        next(batches)
    for _ in range(3):
        with pytest.raises((IndexError, mmload.Error)):
            next(batches)


@everywhere
def test_a_loop_may_go_on_after_a_timeout(processes):
    free = multiprocessing.get_context("fork").Event()
    dataset = Lambda(lambda index: free.wait(), 1)
    batches = iter(mmload.DataLoader(dataset, None, timeout=0.1, processes=processes))
    with pytest.raises(RuntimeError, match="timed out"):
        next(batches)
    free.set()
    while True:
        try:
            assert list(batches) == [True]
            break
        except RuntimeError:  # The machine is busy.
            continue


@everywhere
def test_in_order_false_does_not_wait_for_a_slow_batch(processes):
    free = multiprocessing.get_context("fork").Event()
    dataset = Lambda(lambda index: index or (free.wait() and 0), 2)
    loader = mmload.DataLoader(dataset, None, num_workers=2, in_order=False, processes=processes)
    assert next(batches := iter(loader)) == 1
    free.set()
    assert list(batches) == [0]


@pytest.mark.usefixtures("patient_ending")
def test_a_break_leaves_no_process():
    pid = next(iter(mmload.DataLoader(PIDS, None)))
    assert not psutil.pid_exists(pid)


def test_workers_that_are_stuck_share_one_short_wait(monkeypatch):
    monkeypatch.setattr(data._utils, "MP_STATUS_CHECK_INTERVAL", 3600)  # torch's wait for each.
    stuck = Lambda(lambda index: time.sleep(3600) if index > 1 else os.getpid())
    with mmload.DataLoader(stuck, None, num_workers=2, persistent_workers=True) as loader:
        pids = list(itertools.islice(loader, 2))
    assert not any(map(psutil.pid_exists, pids))


def test_workers_that_are_stuck_end_when_the_training_process_is_killed():
    reader, writer = os.pipe()
    if not (pid := os.fork()):
        try:
            stuck = Lambda(lambda index: (os.write(writer, b"x"), time.sleep(60)), 2)
            list(mmload.DataLoader(stuck, None, num_workers=2))
        finally:
            os._exit(1)
    os.close(writer)
    with open(reader, "rb") as pipe:
        assert pipe.read(2) == b"xx"
        os.kill(pid, signal.SIGKILL)
        os.waitpid(pid, 0)
        assert select.select([pipe], [], [], 30)[0]  # No process has it open any more.


@pytest.mark.usefixtures("patient_closing")
def test_a_break_leaves_no_thread():
    started = Threads()
    next(iter(mmload.DataLoader(NUMBERS, num_workers=2, processes=0)))
    assert not started.alive()


@pytest.mark.usefixtures("patient_ending")
def test_persistent_workers_stay_until_the_loader_is_closed():
    with mmload.DataLoader(PIDS, None, num_workers=1, persistent_workers=True) as loader:
        (pid,) = {*loader, next(iter(loader)), next(unfinished := iter(loader))}
    assert not psutil.pid_exists(pid)
    with pytest.raises(mmload.Error, match="closed"):
        next(unfinished)
    assert len(list(loader)) == len(list(copy.deepcopy(loader))) == 4


@everywhere
@pytest.mark.parametrize(("dataset", "device"), [(Generated(own_share), None), (range(23), "meta")])
def test_loops_over_persistent_workers_keep_their_own_places(dataset, device, processes):
    options = {"persistent_workers": True, "processes": processes, "device": device}
    loader = mmload.DataLoader(dataset, None, **options)
    assert list(zip(loader, loader, strict=True)) == [(n, n) for n in range(23)]


def test_batches_that_are_kept_do_not_use_up_the_open_files():
    dataset = Lambda(lambda index: (torch.full([20_000], index), index), 100)
    before = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (psutil.Process().num_fds() + 80, before[1]))
    try:
        batches = list(mmload.DataLoader(dataset, num_workers=1))
    finally:
        resource.setrlimit(resource.RLIMIT_NOFILE, before)
    assert [(large[0, -1], small[0]) for large, small in batches] == [(n, n) for n in range(100)]


def needs_cuda(index, parent=os.getpid()):  # noqa: B008
    if index > 6 and os.getpid() != parent:
        raise RuntimeError("Cannot re-initialize CUDA in forked subprocess.")
    return index


@pytest.mark.parametrize(
    ("load", "options", "reason"),
    [
        (needs_cuda, {}, "CUDA"),
        (needs_cuda, {"device": "meta", "persistent_workers": True}, "CUDA"),
        (lambda index: torch.ones((), requires_grad=True) * index, {}, "non-leaf"),
        (lambda index: index, {"multiprocessing_context": "spawn"}, "pickle"),
    ],
)
@pytest.mark.filterwarnings("ignore:Got pickle error", "ignore:Converting a tensor")
def test_what_processes_cannot_run_goes_on_on_threads(load, options, reason, caplog):
    loader = mmload.DataLoader(Lambda(load), None, num_workers=2, **options)
    assert [int(each) for each in (*loader, *loader)] == [*range(12)] * 2
    (warning,) = caplog.messages
    assert reason in warning and "processes=0" in warning


def test_an_iterable_data_set_is_not_begun_again_in_the_middle():
    with pytest.raises(mmload.Error, match="processes=0"):
        list(mmload.DataLoader(Generated(lambda: map(needs_cuda, range(12)))))


@pytest.mark.gpu
def test_cuda_in_a_data_set(caplog):
    dataset = Lambda(lambda index: torch.tensor(index, device="cuda"))
    assert torch.cat(list(mmload.DataLoader(dataset))).tolist() == list(range(12))
    assert "threads" in caplog.text


def test_by_default_an_iterator_goes_on_from_epoch_to_epoch():
    dataset = Generated(lambda: itertools.islice(dataset.numbers, 3))
    dataset.numbers = itertools.count()
    loader = mmload.DataLoader(dataset, None)
    assert [*loader, *loader] == list(range(6))


@pytest.mark.parametrize("generator", [random.Random(0), np.random.default_rng(0)])
def test_by_default_a_data_sets_own_generator_does_not_repeat_itself(generator):
    dataset = Lambda(lambda index: dataset.generator.random())
    dataset.generator = generator
    loader = mmload.DataLoader(dataset, None)
    assert len({*loader, *loader}) == 24


GENERATOR = np.random.default_rng(0)


class Noise(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.generator = random.Random(0)

    def forward(self, index):
        return self.generator.random()


@pytest.mark.parametrize(
    "draw",
    [
        Noise(),
        lambda index: sum(GENERATOR.random() for _ in range(2)),
        (lambda own: lambda index: own())(random.Random(0).random),
        functools.partial(lambda own, index: own.random(), random.Random(0)),
    ],
)
def test_by_default_a_transforms_generator_does_not_repeat_itself(draw):
    loader = mmload.DataLoader(Lambda(draw), None)
    assert len({*loader, *loader}) == 24


def test_by_default_global_generators_and_a_dataset_are_no_reason_for_threads():
    rows = mmload.Dataset([{"n": 1}])
    dataset = Lambda(lambda index: (draws(index), rows[0], os.getpid())[-1], 2)
    assert os.getpid() not in list(mmload.DataLoader(dataset, None))


def test_by_default_processes_share_no_connection_and_lose_no_writes(tmp_path):
    with socket.socket() as connection, (tmp_path / "log").open("w") as log:
        connected = Lambda(lambda index: connection and os.getpid(), 1)
        assert list(mmload.DataLoader(connected, None)) == [os.getpid()]
        list(mmload.DataLoader(Lambda(lambda index: log.write("x"), 3)))
    assert (tmp_path / "log").read_text() == "xxx"


def test_by_default_a_loader_inside_goes_on_to_its_next_epoch():
    rows = mmload.Dataset([{"n": n} for n in range(20)])
    with mmload.Loader(rows, {"n": mmload.Value()}, batch_size=20, shuffle=True, seed=0) as inner:
        loader = mmload.DataLoader(Generated(lambda: inner), None)
        first, second = (batch["n"].tolist() for batch in (*loader, *loader))
    assert first != second


def test_a_batch_sampler_may_refill_one_list():
    def batches():
        indices = []
        for first in (0, 2, 4):
            indices[:] = first, first + 1
            yield indices

    assert torch.cat(list(mmload.DataLoader(range(6), batch_sampler=batches()))).tolist() == [
        *range(6)
    ]


def test_by_default_a_queue_can_be_fed_by_the_training_process():
    dataset = Generated(lambda: iter(dataset.inbox.get, None))
    dataset.inbox = queue.Queue()
    batches = iter(mmload.DataLoader(dataset, None))
    for item in (1, 2, None):
        dataset.inbox.put(item)
    assert list(batches) == [1, 2]


@everywhere
@pytest.mark.parametrize("lazily", [False, True])
def test_reads_through_one_handle_are_not_mixed_up(file, lazily, processes):
    dataset = data.Subset(Seeking(file, lazily), range(40))
    loader = mmload.DataLoader(dataset, None, num_workers=2, processes=processes)
    assert list(loader) == list(range(40))


def test_loops_take_turns_at_a_handle_that_cannot_be_opened_again(file):
    loader = mmload.DataLoader(Seeking(file, lazily=False, mode="r+b"), None)
    assert list(zip(loader, loader, strict=True)) == [(n, n) for n in range(40)]


def test_helpers_stay_and_give_the_same_batches():
    dataset = Lambda(lambda index: (torch.rand(3, 80, 80), *draws(index), os.getpid()), 8)

    def load(**options):
        with mmload.DataLoader(dataset, 2, True, generator=seeded(), **options) as loader:
            *rest, pids = map(torch.cat, zip(*loader, *loader, strict=True))
            return rest, set(pids.tolist())

    (got, pids), (expected, _) = load(processes=2), load(num_workers=2)
    torch.testing.assert_close(got, expected, rtol=0, atol=0)
    assert len(pids - {os.getpid()}) == 2


def test_helpers_go_on_after_an_exception_and_start_again_after_a_death(file):
    class Reopening(Seeking):
        def __reduce__(self):
            return type(self), (self.path, False)

        def __getitem__(self, index):
            assert get_worker_info().num_workers == 2
            return os._exit(1) if index < 0 else super().__getitem__(index)

    indices = [-1]
    with mmload.DataLoader(Reopening(file, False), None, sampler=indices, processes=2) as loader:
        with pytest.raises(mmload.Error, match="died"):
            list(loader)
        indices[:] = [99, *range(40)]
        with pytest.raises(IndexError):
            next(batches := iter(loader))
        assert list(batches) == indices[1:]


def on_threads(dataset):
    return list(mmload.DataLoader(dataset, None, num_workers=3, processes=0))


def test_a_wrapper_that_forwards_attributes_can_be_copied():
    class Wrapper(Lambda):
        def __getattr__(self, name):
            return getattr(self.function, name)

    assert on_threads(Wrapper(int, 3)) == [0, 1, 2]


def test_a_threads_copy_does_not_clean_up_for_the_original():
    ended = []

    class Tidy(Lambda):
        def __del__(self):
            ended.append(True)

    on_threads(dataset := Tidy(int))
    gc.collect()
    assert (ended, dataset[1]) == ([], 1)


def test_a_stored_method_reads_through_its_threads_own_handle(file):
    assert on_threads(Lambda(Seeking(file, lazily=True).__getitem__, 40)) == list(range(40))


def test_a_data_set_needs_no_length_beside_a_sampler():
    assert list(mmload.DataLoader(Lambda(int, None), None, sampler=[2, 1])) == [2, 1]


@pytest.mark.parametrize("options", [{}, {"processes": 0}, {"num_workers": 0}])
def test_device(options):
    assert next(iter(mmload.DataLoader(NUMBERS, device="meta", **options)))[0].is_meta


@pytest.mark.gpu
@everywhere
def test_pin_memory(processes):
    loader = mmload.DataLoader(NUMBERS, pin_memory=True, processes=processes)
    assert next(iter(loader))[0].is_pinned()


@pytest.mark.parametrize("workers", [0, 2])
def test_lightning_rebuilds_it_with_its_options(workers):
    lightning = pytest.importorskip("lightning.pytorch.utilities.data")
    dataset = Lambda(lambda index: (torch.ones(1), os.getpid()))
    loader = mmload.DataLoader(dataset, None, num_workers=workers, processes=0, device="meta")
    ((ones, pid),) = lightning._update_dataloader(loader, sampler=[0])
    assert (ones.is_meta, pid) == (True, os.getpid())


@pytest.mark.parametrize("workers", [0, 2])
def test_accelerate_is_known_to_drop_its_options(workers, caplog):
    accelerate = pytest.importorskip("accelerate.data_loader")
    options = {"num_workers": workers, "persistent_workers": True, "device": "meta"}
    prepared = accelerate.prepare_data_loader(mmload.DataLoader(NUMBERS, 23, **options))
    assert [batch.tolist() for (batch,) in prepared] == [list(range(23))]
    (warning,) = (each.getMessage() for each in caplog.records if each.name == "mmload")
    assert "device='meta'" in warning
