"""What comes out of each kind of source and stage, and in what order."""

import asyncio
import functools
import itertools
import threading

import pytest

from mmload import Pipeline
from tests.watching import PATIENCE


def double(number):
    return 2 * number


async def double_async(number):
    await asyncio.sleep(0)
    return 2 * number


async def count_async(stop):
    for number in range(stop):
        yield number


class AsyncDoubler:
    async def __call__(self, number):
        return 2 * number


@pytest.mark.parametrize("count", [0, 1, 100])
@pytest.mark.parametrize("source", [range, lambda count: iter(range(count)), count_async])
def test_a_source_gives_all_its_items(source, count):
    assert list(Pipeline(source(count))) == list(range(count))


@pytest.mark.parametrize("concurrency", [1, 5, "auto"])
@pytest.mark.parametrize(
    "function", [double, double_async, functools.partial(double_async), AsyncDoubler()]
)
def test_map_takes_plain_and_async_functions(function, concurrency):
    pipeline = Pipeline(range(200)).map(function, concurrency=concurrency)
    assert list(pipeline) == list(range(0, 400, 2))


def test_falsy_items_and_exceptions_are_ordinary_items():
    items = [None, 0, "", [], StopIteration(), ValueError()]
    assert list(Pipeline(iter(items)).map(lambda item: item)) == items


def test_order_is_kept_when_calls_finish_backwards():
    finished = [threading.Event() for _ in range(5)]
    finished[4].set()

    def after_the_next(number):
        assert finished[number + 1].wait(PATIENCE)
        finished[number].set()
        return number

    assert list(Pipeline(range(4)).map(after_the_next, concurrency=4)) == [0, 1, 2, 3]


@pytest.mark.parametrize("method", ["map", "flat_map"])
@pytest.mark.parametrize(("whole", "stage"), [(False, None), (True, False)])
def test_unordered_items_do_not_wait_for_a_slow_one(method, whole, stage):
    others_arrived = threading.Event()

    def first_is_slow(number):
        assert number or others_arrived.wait(PATIENCE)
        return number if method == "map" else [number]

    add_stage = getattr(Pipeline(range(50), ordered=whole), method)
    items = iter(add_stage(first_is_slow, concurrency=2, ordered=stage))
    assert list(itertools.islice(items, 49)) == list(range(1, 50))
    others_arrived.set()
    assert list(items) == [0]


def test_as_many_threads_as_asked_for_run_at_once():
    together = threading.Barrier(4, timeout=PATIENCE)

    def meet(_):
        together.wait()
        return threading.get_ident()

    assert len(set(Pipeline(range(40)).map(meet, concurrency=4))) == 4


def test_as_many_coroutines_as_asked_for_run_at_once():
    together, running = asyncio.Barrier(20), set()

    async def meet(number):
        running.add(number)
        at_once = len(running)
        await together.wait()
        running.remove(number)
        return at_once

    assert max(Pipeline(range(100)).map(meet, concurrency=20)) == 20


def test_filter_takes_plain_and_async_predicates():
    async def is_even(number):
        return number % 2 == 0

    pipeline = Pipeline(range(100)).filter(is_even).filter(lambda n: n % 3 == 0, concurrency=3)
    assert list(pipeline) == list(range(0, 100, 6))


def test_a_filter_may_reject_everything():
    assert list(Pipeline(range(100)).filter(lambda _: False).batch(4)) == []


@pytest.mark.parametrize("concurrency", [1, 4])
@pytest.mark.parametrize("expand", [range, lambda stop: iter(range(stop)), count_async])
def test_flat_map_keeps_the_order(expand, concurrency):
    stops = [30, 0, 1, 25, 2]
    pipeline = Pipeline(stops).flat_map(expand, concurrency=concurrency)
    assert list(pipeline) == [number for stop in stops for number in range(stop)]


def test_flat_map_reads_an_endless_generator_lazily():
    pipeline = Pipeline([5, 0]).flat_map(itertools.count, concurrency=2)
    assert list(itertools.islice(pipeline, 3)) == [5, 6, 7]


@pytest.mark.parametrize(("count", "batches"), [(4, [[0, 1], [2, 3]]), (3, [[0, 1], [2]])])
def test_batch_gathers_lists(count, batches):
    assert list(Pipeline(range(count)).batch(2)) == batches


def test_a_partial_batch_leaves_after_max_wait():
    resume = threading.Event()

    def pausing():
        yield 0
        assert resume.wait(PATIENCE)
        yield 1

    batches = iter(Pipeline(pausing()).batch(8, max_wait=0.01))
    assert next(batches) == [0]
    resume.set()
    assert list(batches) == [[1]]


def test_max_wait_loses_no_item_however_short():
    pipeline = Pipeline(iter(range(2000))).map(double, concurrency=3).batch(7, max_wait=1e-5)
    assert list(itertools.chain.from_iterable(pipeline)) == list(range(0, 4000, 2))


def test_a_method_leaves_its_pipeline_as_it_was():
    pipeline = Pipeline([1, 2])
    pipeline.map(double)
    assert list(pipeline) == [1, 2]


def test_each_loop_is_a_run_of_its_own():
    pipeline = Pipeline(range(3)).map(double).prefetch(1)
    assert list(zip(pipeline, pipeline, strict=True)) == [(0, 0), (2, 2), (4, 4)]


def test_async_for_gives_the_same_items():
    async def collect():
        return [batch async for batch in Pipeline(count_async(3)).map(double).batch(2)]

    assert asyncio.run(collect()) == [[0, 2], [4]]


def test_async_for_leaves_the_callers_loop_free():
    loop_ran = threading.Event()

    async def collect():
        asyncio.get_running_loop().call_soon(loop_ran.set)
        return [item async for item in Pipeline([PATIENCE]).map(loop_ran.wait)]

    assert asyncio.run(collect()) == [True]


@pytest.mark.parametrize(
    ("build", "message"),
    [
        (lambda: Pipeline(3), "iterable"),
        (lambda: Pipeline([], stall_warning=0), "stall_warning"),
        (lambda: Pipeline([]).map("double"), "function"),
        (lambda: Pipeline([]).map(double, concurrency=0), "concurrency"),
        (lambda: Pipeline([]).map(double, concurrency="many"), "concurrency"),
        (lambda: Pipeline([]).batch(0), "size"),
        (lambda: Pipeline([]).batch(2, max_wait=-1), "max_wait"),
        (lambda: Pipeline([]).prefetch(0), "count"),
    ],
)
def test_a_bad_option_is_refused_at_once(build, message):
    with pytest.raises((TypeError, ValueError), match=message):
        build()
