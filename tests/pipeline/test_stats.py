"""What a pipeline reports about its work."""

import asyncio
import itertools
import json
import threading

import pytest

from mmload import Pipeline
from tests.watching import PATIENCE, pause, when_logged


def items_by_stage(pipeline):
    return {stage.name: stage.items for stage in pipeline.stats().stages}


def slow(item):
    pause()
    return item


async def slow_async(item):
    await asyncio.to_thread(pause)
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


def test_closing_stops_the_clock():
    with Pipeline(range(1000)).map(abs) as pipeline:
        next(unfinished := iter(pipeline))
    assert pipeline.stats().seconds == pipeline.stats().seconds
    unfinished.close()


def test_the_counts_are_those_of_the_latest_run():
    pipeline = Pipeline(range(5))
    list(pipeline), list(pipeline)
    assert items_by_stage(pipeline) == {"source": 5}


@pytest.mark.parametrize("function", [slow, slow_async])
@pytest.mark.usefixtures("long_pauses")
def test_the_bottleneck_is_the_busiest_stage(function):
    pipeline = Pipeline(range(15)).map(abs).map(function, name="culprit").map(str)
    list(pipeline)
    assert pipeline.stats().bottleneck == "culprit"


def test_there_is_no_bottleneck_before_any_work():
    assert Pipeline([1]).map(abs).stats().bottleneck is None


@pytest.mark.usefixtures("long_pauses")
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


@pytest.mark.usefixtures("long_pauses")
def test_idle_stages_are_blocked_before_the_bottleneck_and_starved_after_it():
    pipeline = Pipeline(range(10**6)).map(abs).map(slow).map(str)
    list(itertools.islice(pipeline, 20))
    _, before, culprit, after = pipeline.stats().stages
    for stage, most in (before, "blocked"), (culprit, "busy"), (after, "starved"):
        shares = {name: getattr(stage, name) for name in ("busy", "starved", "blocked")}
        assert max(shares, key=shares.get) == most
        assert sum(shares.values()) == pytest.approx(1)


@pytest.mark.usefixtures("long_pauses")
def test_the_advice_names_the_stage_that_the_loop_waits_for():
    pipeline = Pipeline(range(10)).map(slow)
    list(pipeline)
    assert pipeline.stats().waited_share > 0.5
    assert "'slow' sets the pace. Raise its concurrency" in pipeline.stats().advice


@pytest.mark.usefixtures("long_pauses")
def test_there_is_nothing_to_mend_when_the_loop_is_the_slow_side():
    pipeline = Pipeline(range(3)).map(abs)
    for _ in pipeline:
        pause()
    assert "nothing to gain" in pipeline.stats().advice


def test_a_trace_has_each_call_on_a_track_without_overlaps(tmp_path):
    pipeline = Pipeline(range(12)).map(slow_async, concurrency=4).map(slow, concurrency=2)
    list(pipeline)
    with pipeline.trace(tmp_path / "trace.json"):
        list(pipeline)
    events = json.loads((tmp_path / "trace.json").read_text())["traceEvents"]
    spans = sorted((e["tid"], e["ts"], e["dur"], e["name"]) for e in events if e["ph"] == "X")
    names = [span[-1] for span in spans]
    assert (names.count("slow"), names.count("slow_async")) == (12, 12)
    assert "the loop waits" in names
    for (track, start, length, _), (next_track, next_start, *_) in itertools.pairwise(spans):
        assert track != next_track or start + length <= next_start + 0.01


def test_a_trace_is_saved_when_the_loop_fails(tmp_path):
    pipeline = Pipeline([1, 0]).map(lambda n: 1 / n, name="invert")
    with pytest.raises(ZeroDivisionError), pipeline.trace(tmp_path / "trace.json"):
        list(pipeline)
    assert "invert" in (tmp_path / "trace.json").read_text()
