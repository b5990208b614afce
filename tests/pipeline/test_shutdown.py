"""A run leaves nothing behind, however it ends."""

import asyncio
import concurrent.futures
import contextlib
import itertools
import multiprocessing
import threading

import pytest

import mmload
from mmload import Pipeline
from tests.making import run_script
from tests.watching import PATIENCE


def endless():
    return Pipeline(itertools.count()).map(abs, concurrency=3).flat_map(lambda n: iter([n]))


def test_nothing_starts_before_the_loop(threads):
    endless()
    assert not threads.alive()


@pytest.mark.usefixtures("patient_closing")
def test_the_last_item_ends_the_threads(threads):
    list(Pipeline(iter(range(50))).map(abs, concurrency=3))
    assert not threads.alive()


@pytest.mark.usefixtures("patient_closing")
def test_break_ends_the_threads(threads):
    for _ in endless():
        assert threads.alive()
        break
    assert not threads.alive()


@pytest.mark.usefixtures("patient_closing")
def test_a_stages_exception_ends_the_threads(threads):
    with pytest.raises(ZeroDivisionError):
        list(endless().map(lambda number: 1 / number))
    assert not threads.alive()


@pytest.mark.usefixtures("patient_closing")
def test_leaving_with_ends_a_loop_that_is_still_held(threads):
    with endless() as pipeline:
        items = iter(pipeline)
        next(items)
    assert not threads.alive()
    with pytest.raises(mmload.Error, match="closed"):
        next(items)


def test_close_from_a_stage_wakes_the_consumer():
    async def close_and_wait(_):
        pipeline.close()
        await asyncio.Event().wait()

    pipeline = Pipeline([0]).map(close_and_wait)
    with pytest.raises(mmload.Error, match="closed"):
        list(pipeline)


def test_closing_does_not_wait_for_a_stuck_call(monkeypatch):
    stuck, release = threading.Event(), threading.Event()
    items = iter(Pipeline([0, 1]).map(lambda number: number and (stuck.set(), release.wait())))
    next(items)
    assert stuck.wait(PATIENCE)
    waits = []
    with monkeypatch.context() as patch:
        patch.setattr(threading.Thread, "join", lambda _, timeout=None: waits.append(timeout))
        items.close()
    release.set()
    assert max(waits) < 1  # Exit may take the other of the two seconds that are promised.


@pytest.mark.usefixtures("patient_closing")
def test_break_cancels_the_coroutines_in_flight():
    waiting, cancelled = threading.Event(), threading.Event()

    async def wait_forever(number):
        try:
            if number:
                waiting.set()
                await asyncio.Event().wait()
        except asyncio.CancelledError:
            cancelled.set()
            raise

    for _ in Pipeline([0, 1]).map(wait_forever, concurrency=2):
        assert waiting.wait(PATIENCE)
        break
    assert cancelled.is_set()


@pytest.mark.usefixtures("patient_closing")
def test_break_closes_an_async_source():
    closed = threading.Event()

    async def feed():
        with contextlib.ExitStack() as stack:
            stack.callback(closed.set)
            while True:
                yield 0

    next(iter(Pipeline(feed())))
    assert closed.is_set()


@pytest.mark.usefixtures("patient_closing")
def test_cancelling_async_for_ends_the_threads(threads):
    async def never(_):
        await asyncio.Event().wait()

    async def collect():
        async with asyncio.timeout(0.01):
            return [item async for item in Pipeline([0]).map(never)]

    with pytest.raises(TimeoutError):
        asyncio.run(collect())
    assert not threads.alive()


def test_runs_cut_short_at_any_point_log_nothing(caplog):
    for count in range(30):
        pipeline = endless().flat_map(range, concurrency=3).batch(2, max_wait=0.001)
        assert len(list(itertools.islice(pipeline, count))) == count
    assert not caplog.records


@pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")
def test_a_forked_child_starts_afresh_and_leaves_the_parents_run_alone():
    def in_the_child():
        with pytest.raises(mmload.Error, match="forked"):
            next(items)
        assert list(pipeline) == list(range(500))

    pipeline = Pipeline(range(500)).map(abs, concurrency=2)
    items = iter(pipeline)
    next(items)
    child = multiprocessing.get_context("fork").Process(target=in_the_child, daemon=True)
    child.start()
    child.join(PATIENCE)
    assert child.exitcode == 0
    assert list(items) == list(range(1, 500))


def test_a_script_exits_quietly_with_runs_still_going():
    result = run_script("""
        import asyncio, itertools, sys, time, mmload

        async def wait(number):
            await asyncio.sleep(1000 * number)

        numbers = mmload.Pipeline(range(100))
        runs = [
            iter(numbers.map(wait, concurrency=4)),
            iter(numbers.map(lambda number: time.sleep(1000 * number), concurrency=4)),
            iter(numbers.flat_map(itertools.count, concurrency=4)),
        ]
        for run in runs:
            next(run)
        sys.exit(7)
    """)
    assert (result.returncode, result.stderr) == (7, "")


@pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")
def test_a_child_forked_while_a_thread_counts_does_not_hang():
    pipeline = mmload.Pipeline([1])
    list(pipeline)
    lock = pipeline._meters.stages["source"]._lock
    child = multiprocessing.get_context("fork").Process(target=pipeline.stats, daemon=True)
    with concurrent.futures.ThreadPoolExecutor(1) as thread:
        thread.submit(lock.acquire).result()
        child.start()
        thread.submit(lock.release)
    child.join(PATIENCE)
    assert child.exitcode == 0
