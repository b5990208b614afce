"""How far a pipeline runs ahead of its consumer."""

import itertools
import threading

import numpy as np
import pytest

from mmload import Pipeline
from tests.watching import PATIENCE

HUGE = np.broadcast_to(np.uint8(0), 200 * 2**20)  # It counts as 200 MiB, and takes one byte.


def greatest_lead(build, item, steps):
    """Return the most items that were ever made and not yet consumed."""
    made = lead = 0

    def source():
        nonlocal made
        while True:
            made += 1
            yield item

    # Giving each item to a second pipeline makes this consumer the slower side.
    for taken, _ in enumerate(itertools.islice(build(Pipeline(source())), steps), 1):
        list(Pipeline(iter(range(20))))
        lead = max(lead, made - taken)
    return lead


async def same_async(item):
    return item


@pytest.mark.parametrize(
    "build",
    [
        lambda pipeline: pipeline.map(lambda item: item, concurrency=4),
        lambda pipeline: pipeline.map(same_async, concurrency=4, ordered=False),
        lambda pipeline: pipeline.flat_map(lambda item: [item], concurrency=4),
        lambda pipeline: pipeline.batch(1),
        lambda pipeline: pipeline.prefetch(10),
    ],
)
def test_queues_are_bounded_in_items(build):
    assert greatest_lead(build, 0, steps=30) <= 40


@pytest.mark.parametrize("item", [HUGE, {"frames": [HUGE]}, (0, HUGE)])
def test_queues_are_bounded_in_bytes(item):
    assert greatest_lead(lambda pipeline: pipeline.prefetch(1000), item, steps=10) <= 4


def test_prefetch_works_ahead_of_an_idle_consumer():
    far_ahead = threading.Event()
    items = iter(Pipeline(range(1000)).map(lambda n: n == 200 and far_ahead.set()).prefetch(200))
    next(items)
    assert far_ahead.wait(PATIENCE)
    items.close()


def test_large_items_still_get_the_concurrency_asked_for():
    together = threading.Barrier(3, timeout=PATIENCE)
    pipeline = Pipeline(range(9)).map(lambda _: (together.wait(), HUGE), concurrency=3)
    assert len(list(pipeline)) == 9
