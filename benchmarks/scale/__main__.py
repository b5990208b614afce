"""Measure opening and memory at two sizes, and many shards. Exits 1 if a target is missed."""

import argparse
import concurrent.futures
import multiprocessing
import os
import sys
import tempfile
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

import mmload
import mmload.testing
from benchmarks import harness
from benchmarks.harness.machine import describe_machine
from benchmarks.scale import build, trials

T = TypeVar("T")

MOST_TENFOLD_RATIO = 15
SHARD_SAMPLES = 2  # In the trial of many shards.


class Kind(NamedTuple):
    build: Callable[[Path, int], Path]
    most_bytes: float = float("inf")


KINDS = {
    "shards": Kind(partial(build.shards, each=10_000), most_bytes=64),
    "one-shard": Kind(build.shards, most_bytes=64),
    "uuid-shards": Kind(partial(build.shards, each=10_000, key=build.by_uuid), most_bytes=64),
    "folders": Kind(build.class_folders),
    "csv": Kind(build.csv),
    "json-lines": Kind(build.json_lines),
    "parquet": Kind(build.parquet),
}


def in_new_process(trial: Callable[..., T], *arguments: Any) -> T:
    """Run a trial in a fork of a process that has only imported, which spares importing torch."""
    context = multiprocessing.get_context("forkserver")
    context.set_forkserver_preload([trials.__name__, "torch"])
    with concurrent.futures.ProcessPoolExecutor(1, context) as pool:
        return pool.submit(trial, *arguments).result()


def open_twice(name: str, count: int) -> list[trials.Opening]:
    with tempfile.TemporaryDirectory() as folder, tempfile.TemporaryDirectory() as other:
        source, small = KINDS[name].build(Path(folder), count), KINDS[name].build(Path(other), 2)
        first, again = (in_new_process(trials.opening, source, small) for _ in range(2))
    print(
        f"{name:12}{count:10,}{first.seconds:9.3f}{again.seconds:9.3f}{again.first_batch:9.3f}"
        f"{first.kept:9.0f}{again.kept:9.0f}{first.peak:9.0f}{again.peak:9.0f}",
        flush=True,
    )
    return [first, again]


def misses_of_kind(name: str, count: int) -> Iterator[str]:
    smaller, larger = open_twice(name, count // 10), open_twice(name, count)
    ratio = larger[0].seconds / smaller[0].seconds
    print(f"{'ratio':>22}{ratio:9.1f}")
    if ratio > MOST_TENFOLD_RATIO:
        yield f"{name}: ten times the samples take {ratio:.1f} times as long to open"
    if (kept := max(each.kept for each in smaller + larger)) >= KINDS[name].most_bytes:
        yield f"{name}: {kept:.0f} bytes are kept for each sample"


def misses_of_many_shards(shards: int) -> Iterator[str]:
    count, names = shards * SHARD_SAMPLES, f"{{00000..{shards - 1:05}}}.tar"
    print(f"\n{count:,} samples in {shards:,} shards, under {trials.OPEN_FILES} open files")
    print(f"{'':22}{'open s':>9}{'epoch s':>9}{'samples':>9}")
    with tempfile.TemporaryDirectory() as folder, mmload.testing.http_server(folder) as server:
        build.shards(Path(folder), count, each=SHARD_SAMPLES)
        for place, root in {"disk": folder, "HTTP": server.url}.items():
            for kind in (mmload.Dataset, mmload.Stream):
                name = f"{kind.__name__}, {place}"
                epoch = in_new_process(trials.epoch_with_few_files, kind, f"{root}/{names}")
                seconds = f"{epoch.opening_seconds:9.1f}{epoch.loading_seconds:9.1f}"
                print(f"{name:22}{seconds}{epoch.delivered:9,}", flush=True)
                if not epoch.delivered == epoch.distinct == count:
                    yield f"{name}: samples were lost or repeated"


def main() -> int:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.scale", description=__doc__)
    parser.add_argument("--samples", type=int, default=10**6, help="the larger of the two sizes")
    parser.add_argument("--kinds", nargs="*", choices=KINDS, default=[*KINDS])
    parser.add_argument("--shards", type=int, default=10**4, help="0 leaves that trial out")
    arguments = harness.parse(parser, samples=200, shards=300)

    print(describe_machine())
    print(f"{'':22}{'seconds':^27}{'bytes a sample: kept':>20}{'at peak':>14}")
    headings = ("open", "reopen", "batch", "open", "reopen", "open", "reopen")
    print(f"{'samples':>22}", *(f"{heading:>8}" for heading in headings))
    misses = [miss for name in arguments.kinds for miss in misses_of_kind(name, arguments.samples)]
    losses = [*misses_of_many_shards(arguments.shards)] if arguments.shards else []
    for miss in misses + losses:
        print("MISSED", miss)
    return int(bool(losses or (misses and not arguments.tiny)))


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as os.environ["MMLOAD_CACHE_DIR"]:
        sys.exit(main())
