"""Exceptions reach the loop."""

import asyncio
import sys

import pytest

from mmload import Pipeline


def failing_at_three(place, error):
    """Return a pipeline that gives 0, 1 and 2, and then meets the error in the place named."""

    def check(number):
        if number == 3:
            raise error
        return number

    async def check_async(number):
        return check(number)

    def generate(numbers):
        for number in numbers:
            yield check(number)

    async def generate_async(numbers):
        for number in numbers:
            yield check(number)

    numbers, halves = Pipeline(range(100)), Pipeline([range(5), range(5, 100)])
    return {
        "source": lambda: Pipeline(generate(range(100))),
        "async source": lambda: Pipeline(generate_async(range(100))),
        "map": lambda: numbers.map(check, concurrency=4),
        "async map": lambda: numbers.map(check_async, concurrency=4),
        "filter": lambda: numbers.filter(lambda number: check(number) >= 0),
        "flat_map": lambda: numbers.flat_map(lambda number: [check(number)], concurrency=4),
        "generator": lambda: halves.flat_map(generate, concurrency=2),
        "async generator": lambda: halves.flat_map(generate_async, concurrency=2),
    }[place]()


everywhere = pytest.mark.parametrize(
    "place",
    [
        *("source", "async source", "map", "async map"),
        *("filter", "flat_map", "generator", "async generator"),
    ],
)


@everywhere
@pytest.mark.parametrize("kind", [ValueError, TimeoutError, SystemExit, asyncio.CancelledError])
def test_an_exception_arrives_as_itself_after_the_items_before_it(place, kind):
    error = kind()
    batches = iter(failing_at_three(place, error).batch(2, max_wait=60).prefetch(2))
    assert [next(batches), next(batches)] == [[0, 1], [2]]
    with pytest.raises(kind) as caught:
        next(batches)
    assert caught.value is error


@everywhere
def test_stop_iteration_does_not_pass_for_the_end(place):
    error = StopIteration()
    with pytest.raises(RuntimeError) as caught:
        list(failing_at_three(place, error))
    assert caught.value.__cause__ is error


@everywhere
@pytest.mark.parametrize("kind", [ValueError, StopIteration, StopAsyncIteration])
def test_an_exception_reaches_async_for(place, kind):
    async def collect():
        return [item async for item in failing_at_three(place, kind())]

    with pytest.raises(ValueError if kind is ValueError else RuntimeError):
        asyncio.run(collect())


def test_an_exception_in_an_unordered_stage_arrives():
    with pytest.raises(ZeroDivisionError):
        list(Pipeline(range(-50, 50), ordered=False).map(lambda n: 1 / n, concurrency=4))


def test_the_traceback_shows_the_function_that_failed():
    with pytest.raises(ValueError) as caught:
        list(failing_at_three("map", ValueError()))
    assert caught.traceback[-1].name == "check"


def test_flat_map_refuses_a_result_that_is_not_iterable():
    with pytest.raises(TypeError, match="not iterable"):
        list(Pipeline([1]).flat_map(lambda number: number))


def test_stop_iteration_inside_to_thread_does_not_hang():
    async def first(items):
        return await asyncio.to_thread(next, iter(items))

    with pytest.raises(RuntimeError, match="StopIteration"):
        list(Pipeline([[]]).map(first))


def test_an_exit_inside_a_stages_own_task_does_not_hang():
    async def leave(status):
        sys.exit(status)

    async def in_a_task(status):
        await asyncio.create_task(leave(status))

    with pytest.raises(SystemExit, match="3"):
        list(Pipeline([3]).map(in_a_task))
