"""How `concurrency="auto"` follows what it measures."""

import asyncio
import itertools
import logging
import threading
import time

import pytest

from mmload import Pipeline
from mmload.pipeline import machine
from mmload.pipeline.meters import Work
from mmload.pipeline.tuner import Reading, Tuner
from tests.watching import PATIENCE


def settle(tuner, *, cpu, wait, cores, gil=False, most_rate=None):
    """Return the concurrencies that a tuner tries on a model of a stage, given seconds a call."""
    tried = []
    for _ in range(300):
        count = tuner.concurrency
        most = (1 / (1 + count / 20) if gil else cores) / cpu
        rate = min(count / (cpu + wait), most)
        took = count / rate
        rate = min(rate, most_rate or rate)
        busy = rate * took
        work = Work(calls=rate, items=rate, took=busy, busy=busy, blocked=count - busy)
        reading = Reading(work, seconds=1, cpu=rate * cpu, was_awaited=not most_rate)
        tuner.concurrency = tuner.decide(reading)
        tried.append(tuner.concurrency)
    return tried


def usual(tried):
    return sorted(tried[100:])[len(tried[100:]) // 2]


def test_work_that_fills_the_cores_is_left_alone():
    assert set(settle(Tuner(8, cores=8), cpu=0.01, wait=0, cores=8)) == {8}


def test_work_that_waits_gets_threads_until_the_cores_are_full():
    assert 37 <= usual(settle(Tuner(4, cores=4), cpu=0.001, wait=0.009, cores=4)) <= 60


def test_work_that_fights_for_the_gil_gets_fewer_threads():
    assert usual(settle(Tuner(16, cores=16), cpu=0.01, wait=0, cores=16, gil=True)) <= 2


@pytest.mark.parametrize(("cores_busy", "is_enough"), [(0.2, True), (1.5, False)])
def test_a_few_calls_are_judged_only_while_cores_are_idle(cores_busy, is_enough):
    reading = Reading(Work(calls=10, items=10), seconds=0.1, cpu=0.1 * cores_busy)
    assert Tuner(2, cores=2).can_judge(reading) == is_enough


def test_work_that_waits_but_can_fill_only_one_core_gets_what_it_can_use():
    assert 9 <= usual(settle(Tuner(6, cores=6), cpu=0.001, wait=0.009, cores=1)) <= 15


def test_trials_that_fail_become_rare():
    tried = settle(Tuner(4, cores=4), cpu=0.01, wait=0, cores=1)[200:]
    assert sum(a != b for a, b in itertools.pairwise(tried)) <= 4


def test_a_rank_keeps_to_its_share_of_the_cores():
    assert usual(settle(Tuner(2, cores=2), cpu=0.001, wait=0.009, cores=64)) <= 24


def test_threads_are_given_back_when_the_loop_slows_down():
    settle(tuner := Tuner(2, cores=2), cpu=1e-6, wait=0.01, cores=2)
    assert tuner.concurrency == 256
    assert usual(settle(tuner, cpu=1e-6, wait=0.01, cores=2, most_rate=50)) <= 8


def test_nothing_grows_when_memory_is_short(monkeypatch):
    monkeypatch.setattr(machine, "memory", lambda: (2**30, 2**20))
    assert max(settle(Tuner(2, cores=2), cpu=1e-6, wait=0.01, cores=2)) == 2


@pytest.mark.parametrize("kind", ["thread", "coroutine", "flat_map"])
def test_a_waiting_stage_grows_and_keeps_its_order(kind, caplog, monkeypatch):
    monkeypatch.setattr(machine, "usable_cores", lambda: 64)  # Other tests use the real ones.
    at_once, lock, grown = 0, threading.Lock(), threading.Event()

    def enter(step):
        nonlocal at_once
        with lock:
            at_once += step
            if at_once > start:
                grown.set()

    def wait(item):
        enter(1), time.sleep(0.02), enter(-1)
        return [item]

    async def wait_async(item):
        enter(1), await asyncio.sleep(0.02), enter(-1)
        return [item]

    source = Pipeline(range(10**9))
    stage = source.flat_map if kind == "flat_map" else source.map
    pipeline = stage(wait_async if kind == "coroutine" else wait, concurrency="auto")
    start, deadline = pipeline._stages[-1].concurrency, time.monotonic() + PATIENCE
    with caplog.at_level(logging.DEBUG, "mmload"):
        for number, item in enumerate(pipeline):
            assert item == (number if kind == "flat_map" else [number])
            assert time.monotonic() < deadline
            if grown.is_set():
                break
    assert f"goes from {start} to" in caplog.text


def test_a_run_follows_what_another_run_has_found():
    pipeline = Pipeline(range(10**9)).map(abs, concurrency="auto")
    tuner, deadline = pipeline._stages[-1].tuner, time.monotonic() + PATIENCE
    next(run := iter(pipeline))
    tuner.concurrency += 3
    tuner.decide = lambda _: tuner.concurrency
    while pipeline.stats().stages[-1].concurrency != tuner.concurrency:
        assert time.monotonic() < deadline
        next(run)
