"""Load four modalities from a faulty server for a long time. Exits 1 on any loss or growth."""

import argparse
import faulthandler
import functools
import logging
import os
import re
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

import mmload
from benchmarks import harness
from benchmarks.harness.machine import describe_machine
from benchmarks.soak import data
from benchmarks.soak.holdings import Holdings, holdings, judged
from benchmarks.soak.jobs import Data, Restarted, Steady
from benchmarks.soak.ledger import Ledger
from benchmarks.soak.server import Served, serving

WARM_UP = 0.2  # The share of the time.
FEWEST_ROUNDS = 3  # In the warm-up, and after it. So a very short run takes longer than asked.
OVERTIME = 300  # Seconds, after which the run counts as hung, and ends with its stacks.
RETRY = mmload.Retry(timeout=0.5, backoff=0.01, patience=150)
EXPECTED = re.compile("Left out|fewer requests")  # Warnings that every loader would repeat.


def sources(root: Path, url: str) -> dict[str, Callable[[], Data]]:
    shards = [f"{url}/shards/{number}.tar" for number in range(data.SHARDS)]
    files = mmload.Dataset(
        [f"{url}/files/{name}" for name in os.listdir(root / "files")], retry=RETRY
    )
    return {
        "shards": functools.partial(mmload.Dataset, shards, retry=RETRY),
        "stream": functools.partial(mmload.Stream, shards, retry=RETRY),
        "loose files": lambda: files,
    }


def soak(root: Path, server: Served, seconds: float, seed: int, *, tiny: bool) -> bool:
    """Run rounds, in which each job takes an epoch, and measure between them.

    A `tiny` run has one round, which can show a loss but no growth.
    """
    ledger, openers = Ledger(data.expected(root)), sources(root, server.url)
    restarted = [Restarted(name, open_data, seed) for name, open_data in openers.items()]
    steady = [
        Steady("loose files on threads", openers["loose files"](), processes=0),
        Steady("shards in helpers", openers["shards"](), processes=2),
    ]
    jobs: list[Restarted | Steady] = [*restarted, *steady]
    settled: list[Holdings] = []
    start, elapsed, rounds = time.monotonic(), 0.0, 0
    while (elapsed < seconds or len(settled) < FEWEST_ROUNDS) and not ledger.misses:
        for job in jobs:
            job.run_epoch(ledger)
        held, elapsed = holdings(without=server.pid), time.monotonic() - start
        print(
            f"{elapsed:5.0f} s {held.memory / 1e6:7.1f} MB {held.files:4} files "
            f"{held.connections:4} connections {held.threads:4} threads",
            flush=True,
        )
        if tiny:
            break
        rounds += 1
        if elapsed > WARM_UP * seconds and rounds > FEWEST_ROUNDS:
            settled.append(held)
    for kept in steady:
        kept.loader.close()

    stats = [job.loader.stats() for job in steady]
    print(f"\n{describe_machine()}")
    print(f"{elapsed / 60:.1f} minutes, {ledger.epochs:,} epochs, {ledger.samples:,} samples")
    print(
        f"{sum(job.resumes for job in restarted):,} loaders resumed, "
        f"{sum(job.resumes_in_helpers for job in restarted):,} of them in helpers"
    )
    print(
        f"cache hits of the loaders that were kept: {sum(s.memory_hits for s in stats):,} in "
        f"memory, {sum(s.disk_hits for s in stats):,} on disk"
    )
    counts = sorted(server.stop().items())
    print("requests by fault:", ", ".join(f"{fault} {count:,}" for fault, count in counts))
    findings = [(miss, False) for miss in ledger.misses] or [
        ("no sample was lost, repeated or mixed up", True),
        *([] if tiny else judged(settled)),
    ]
    for text, is_good in findings:
        print("ok  " if is_good else "MISS", text)
    return all(is_good for _, is_good in findings)


def main() -> int:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.soak", description=__doc__)
    parser.add_argument("--minutes", type=float, default=15, help="default: %(default)s")
    parser.add_argument("--seed", type=int, default=0, help="for the faults and the resumes")
    arguments = harness.parse(parser)
    if not 0 < arguments.minutes <= 10**5:
        parser.error(f"--minutes {arguments.minutes:g} must be above 0, and at most 100000.")
    seconds = 60 * arguments.minutes
    faulthandler.dump_traceback_later(seconds + OVERTIME, exit=True)
    logging.getLogger("mmload").addFilter(lambda record: not EXPECTED.search(str(record.msg)))
    with tempfile.TemporaryDirectory(prefix="mmload-soak-") as folder:
        os.environ["MMLOAD_CACHE_DIR"] = os.path.join(folder, "cache")
        data.build(root := Path(folder, "data"))
        with serving(root, arguments.seed) as server:
            return 0 if soak(root, server, seconds, arguments.seed, tiny=arguments.tiny) else 1


if __name__ == "__main__":
    sys.exit(main())
