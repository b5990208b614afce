"""Measure resuming, the order at scale, padding and shuffling. Exits 1 if a target is missed."""

import argparse
import os
import statistics
import sys
import tempfile
import time
import tracemalloc
from collections.abc import Iterator
from typing import Any

import numpy as np

import mmload
from benchmarks import harness
from benchmarks.harness.machine import describe_machine
from benchmarks.order.data import CLASS_SAMPLES, SHARDS, Numbers, class_sorted_shards

BATCH_SIZE, ROUNDS = 256, 9

#: What was measured, its figure, and the target that the figure must stay under.
Result = tuple[str, float, float]


def loader_of(dataset: mmload.Dataset, field: Any, **options: Any) -> mmload.Loader:
    return mmload.Loader(dataset, {"data": field}, batch_size=BATCH_SIZE, shuffle=True, **options)


def first_batch(dataset: mmload.Dataset, field: Any, state: Any = None, **options: Any) -> float:
    """Return the milliseconds from making a loader to its first batch."""
    start = time.perf_counter()
    with loader_of(dataset, field, **options) as loader:
        if state:
            loader.load_state_dict(state)
        next(iter(loader))
        return 1000 * (time.perf_counter() - start)


def medians(pairs: Iterator[tuple[float, float]]) -> list[float]:
    return [statistics.median(times) for times in zip(*pairs, strict=True)]


def resuming(name: str, dataset: mmload.Dataset, field: Any) -> Result:
    # The second of these epochs begins at 90% of the data, and no batch is loaded to get there.
    with loader_of(dataset, field, steps_per_epoch=len(dataset) * 9 // 10 // BATCH_SIZE) as loader:
        loader.set_epoch(1)
        state = loader.state_dict()
    fresh, resumed = medians(
        (first_batch(dataset, field), first_batch(dataset, field, state)) for _ in range(ROUNDS)
    )
    return f"Resumed at 90% / fresh, {name} ({resumed:.1f} / {fresh:.1f} ms)", resumed / fresh, 2


def scaling() -> Iterator[Result]:
    def measure(count: int) -> float:
        return first_batch(
            mmload.Dataset(Numbers(count)), mmload.Value(), rank=700, world_size=1024
        )

    small, large = medians((measure(10**6), measure(10**9)) for _ in range(ROUNDS))
    yield f"A billion / a million samples ({large:.1f} / {small:.1f} ms)", large / small, 10
    tracemalloc.start()
    measure(10**9)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    yield "Peak MB allocated for a billion", peak / 1e6, 100


def padding(count: int) -> Result:
    lengths = np.random.default_rng(0).uniform(1, 30, count)
    dataset, buckets = mmload.Dataset(Numbers(count)), mmload.Buckets(lengths, max_total=200)
    with mmload.Loader(
        dataset, {"data": mmload.Value()}, batch_sampler=buckets, shuffle=True
    ) as loader:
        batches = [lengths[batch["data"].numpy()] for batch in loader]
    padded = sum(len(batch) * batch.max() for batch in batches)
    return f"Buckets' padding in %, {count:,} samples", 100 * (1 - lengths.sum() / padded), 10


def print_shuffling(shards: mmload.Dataset) -> None:
    print(f"\nClasses in a batch of {BATCH_SIZE}, on one of 16 ranks")
    print(f"{'':20}{'first':>8}{'first 10':>10}{'epoch':>8}")
    settings = {f"window {size}": {"window_size": size} for size in ("64MB", "512MB", "2GB")}
    settings |= {"512MB, runs 500KB": {"run_size": "500KB"}, "full shuffle": {"run_size": 0}}
    for name, options in settings.items():
        with loader_of(shards, mmload.Key(), rank=0, world_size=16, threads=0, **options) as loader:
            counts = [len({int(key) // CLASS_SAMPLES for key in each["data"]}) for each in loader]
        print(f"{name:20}{counts[0]:8}{np.mean(counts[:10]):10.0f}{np.mean(counts[:-1]):8.0f}")


def main() -> int:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.order", description=__doc__)
    tiny = harness.parse(parser).tiny
    print(describe_machine())
    shards = class_sorted_shards(2 if tiny else SHARDS)
    results = [
        resuming("rows", mmload.Dataset(Numbers(10**6)), mmload.Value()),
        resuming("remote shards", shards, mmload.Bytes()),
        *scaling(),
        *map(padding, (300, 10_000)),
    ]
    for name, figure, target in results:
        print(f"{name:64}{figure:6.2f}  {'under' if figure < target else 'MISSES'} {target}")
    print_shuffling(shards)
    return int(not tiny and any(figure >= target for _, figure, target in results))


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as os.environ["MMLOAD_CACHE_DIR"]:
        sys.exit(main())
