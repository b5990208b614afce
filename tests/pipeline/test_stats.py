"""What a pipeline reports about its work."""

import asyncio
import json
import threading
import time

import pytest

from mmload import Pipeline
from tests.watching import PATIENCE, when_logged


def items_by_stage(pipeline):
    return {stage.name: stage.items for stage in pipeline.stats().stages}


def slow(item):
    time.sleep(0.01)
    return item


async def slow_async(item):
    await asyncio.sleep(0.01)
    return item


async def count_async(stop):
    for number in range(stop):
        yield number


@pytest.mark.parametrize("source", [range, lambda count: iter(range(count)), count_async])
def test_each_stage_counts_its_items(source):
    pipeline = Pipeline(source(10)).filter(bool).map(abs).map(abs).batch(4).map(len, name="size")
    list(pipeline)
    counts = {"source": 10, "bool": 10, "abs": 9, "abs-2": 9, "batch": 3, "size": 3}
    assert items_by_stage(pipeline) == counts


def test_the_counts_are_those_of_the_latest_run():
    pipeline = Pipeline(range(5))
    list(pipeline), list(pipeline)
    assert items_by_stage(pipeline) == {"source": 5}


@pytest.mark.parametrize("function", [slow, slow_async])
def test_the_bottleneck_is_the_busiest_stage(function):
    pipeline = Pipeline(range(15)).map(abs).map(function, name="culprit").map(str)
    list(pipeline)
    assert pipeline.stats().bottleneck == "culprit"


def test_there_is_no_bottleneck_before_any_work():
    assert Pipeline([1]).map(abs).stats().bottleneck is None


def test_stats_print_as_a_table_and_convert_to_json():
    pipeline = Pipeline([1]).map(slow)
    list(pipeline)
    stats = pipeline.stats()
    assert "bottleneck: slow" in str(stats)
    assert json.loads(json.dumps(stats.as_dict())) == stats.as_dict()


@pytest.mark.parametrize("is_async", [False, True])
def test_a_stall_is_logged_with_its_stage_and_stack(is_async):
    logged = threading.Event()

    def dawdle(_):
        return logged.wait(PATIENCE)

    async def dawdle_async(item):
        return await asyncio.to_thread(dawdle, item)

    pipeline = Pipeline([0], stall_warning=0.01).map(dawdle_async if is_async else dawdle, name="x")
    with when_logged(logged.set) as messages:
        list(pipeline)
    (message,) = messages
    assert "Stage 'x'" in message
    assert "in dawdle" in message
