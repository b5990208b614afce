"""It never hangs."""

import gc
import multiprocessing
import signal
import threading

import pytest

import mmload
from tests.making import run_script
from tests.watching import PATIENCE, Threads, no_garbage_collection, when_logged


def unowned_loader(**options):
    dataset = mmload.Dataset([{"n": number} for number in range(100)])
    return mmload.Loader(dataset, {"n": mmload.Value()}, threads=2, **options)


def test_threads_stay_warm_between_epochs(numbers):
    started, loader = Threads(), numbers(9)
    list(loader)
    warm = started.alive()
    list(loader)
    assert warm and warm <= started.alive()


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


def test_a_loader_dropped_after_an_error_closes_itself():
    started = Threads()
    with pytest.raises(ZeroDivisionError):
        list(unowned_loader(transform=lambda _: 1 / 0))
    for _ in range(PATIENCE):  # The cancelled stages hold the exception for a moment longer.
        gc.collect()
        if started.end(patience=0.5):
            break
    assert not started.alive()


def test_a_stall_is_logged_with_its_key_and_stack(numbers):
    logged = threading.Event()

    def dawdle(sample):
        assert sample["n"] != 5 or logged.wait(PATIENCE)
        return sample

    with when_logged(logged.set) as messages:
        list(numbers(8, batch_size=8, threads=1, transform=dawdle, stall_warning=0.01))
    (message,) = messages
    assert "sample '5'" in message
    assert "in dawdle" in message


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
