"""It never hangs."""

import contextlib
import multiprocessing
import signal
import threading

import psutil
import pytest

import mmload
from tests.making import run_script
from tests.watching import PATIENCE, Threads, no_garbage_collection


def unowned_loader(**options):
    dataset = mmload.Dataset([{"n": number} for number in range(100)])
    return mmload.Loader(dataset, {"n": mmload.Value()}, threads=2, **options)


def test_threads_stay_warm_between_epochs(numbers):
    started, loader = Threads(), numbers(9)
    list(loader)
    warm = started.alive()
    list(loader)
    assert warm and warm <= started.alive()


@pytest.mark.usefixtures("patient_closing")
def test_close_ends_the_threads_in_the_middle_of_a_loop(numbers):
    started, loader = Threads(), numbers(100)
    batches = iter(loader)
    next(batches)
    loader.close()
    assert not started.alive()


def test_a_closed_loader_refuses_to_go_on(numbers, threads):
    with numbers(9, threads=threads) as loader:
        batches = iter(loader)
        next(batches)
    for loop in (batches, loader):
        with pytest.raises(mmload.Error, match="closed"):
            list(loop)


def test_close_from_another_thread_frees_a_loop_that_is_stuck(numbers):
    release = threading.Event()

    def stuck(_):
        closer.start()
        release.wait()

    loader = numbers(1, transform=stuck)
    closer = threading.Thread(target=loader.close)
    with pytest.raises(mmload.Error, match="closed"):
        list(loader)
    closer.join()
    release.set()


def test_a_dropped_loader_closes_itself():
    started = Threads()
    with no_garbage_collection():
        next(iter(unowned_loader()))
        assert started.end()


@pytest.mark.parametrize("kind", [ZeroDivisionError, mmload.SampleError])
def test_a_loader_dropped_after_an_error_closes_itself(kind):
    def fail(_):
        raise kind("No.")

    started = Threads()
    with no_garbage_collection():
        with contextlib.suppress(kind):
            list(unowned_loader(transform=fail, batch_size=8))
            pytest.fail("It did not raise.")
        assert started.end()


def test_loaders_side_by_side_leave_no_thread_or_file():
    started, files = Threads(), psutil.Process().num_fds()
    with no_garbage_collection():
        for _ in range(20):
            pairs = zip(unowned_loader(batch_size=2), unowned_loader(batch_size=3), strict=False)
            assert [batch["n"].tolist() for batch in next(pairs)] == [[0, 1], [0, 1, 2]]
        del pairs
        assert started.end()
    assert psutil.Process().num_fds() <= files


def test_closing_while_helpers_start_leaves_no_process_or_socket():
    started, process = Threads(), psutil.Process()
    files, children = process.num_fds(), set(process.children())

    class Closer:
        """It is pickled for the helpers just before they start."""

        def __reduce__(self):
            loader.close()
            return dict, ()

        def __call__(self, sample):
            return sample

    loader = unowned_loader(processes=2, transform=Closer())
    with pytest.raises(mmload.Error, match="closed"):
        list(loader)
    assert started.end()
    assert process.num_fds() <= files
    assert set(process.children()) <= children


@pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")
def test_a_warm_loader_works_in_a_forked_child(numbers):
    def in_the_child():
        assert len(list(loader)) == 9

    loader = numbers(9)
    list(loader)
    child = multiprocessing.get_context("fork").Process(target=in_the_child, daemon=True)
    child.start()
    child.join(PATIENCE)
    assert child.exitcode == 0


# The first batch is quick. After it, one thread sleeps and one loops inside torch, both for ever.
STUCK = """
import os, signal, sys, threading, time, torch, mmload

all_stuck = threading.Barrier(3)

def transform(sample):
    if sample["n"]:
        all_stuck.wait()
    if sample["n"] == 1:
        time.sleep(1000)
    while sample["n"] == 2:
        torch.ones(200, 200) @ torch.ones(200, 200)
    return sample

dataset = mmload.Dataset([{"n": number} for number in range(3)])
loader = mmload.Loader(dataset, {"n": mmload.Value()}, threads=3, transform=transform)
batches = iter(loader)
next(batches)
all_stuck.wait()
"""


def test_a_script_that_takes_one_batch_exits_quietly_though_transforms_are_stuck():
    result = run_script(STUCK)
    assert (result.returncode, result.stderr) == (0, "")


def test_ctrl_c_ends_a_script_that_waits_for_stuck_transforms():
    result = run_script(
        STUCK
        + "signal.signal(signal.SIGINT, signal.default_int_handler)\n"
        + "threading.Timer(0.1, os.kill, [os.getpid(), signal.SIGINT]).start()\n"
        + "with loader: next(batches)"
    )
    assert result.returncode == -signal.SIGINT
    assert result.stderr.endswith("KeyboardInterrupt\n")
