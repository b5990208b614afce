"""What a trial finds besides its rate: traffic, the wait between epochs, hits and a checksum."""

import json
import time
import zlib
from collections.abc import Callable, Iterable, Iterator
from dataclasses import asdict, dataclass
from pathlib import Path
from statistics import median

from benchmarks.images.workload import Batch
from benchmarks.remote.workload import RemoteWorkload


@dataclass(frozen=True)
class Observation:
    """One trial's timed epochs.

    Attributes:
        requests: For each epoch.
        fetched: The bytes that the server sent, over the size of the JPEGs delivered.
        gap_ms: The median wait for an epoch's first batch.
        hit_rate: The share of lookups that the cache answered, if there were any.
        checksum: Of a grid of pixels from each image of the first timed epoch, in order.
    """

    requests: float
    fetched: float
    gap_ms: float
    hit_rate: float | None
    checksum: int


def observed(
    workload: RemoteWorkload,
    name: str,
    epochs: Iterator[Iterable[Batch]],
    lookups: Callable[[], tuple[int, int]] = lambda: (0, 0),
) -> Iterator[Iterable[Batch]]:
    """Pass epochs on, and store an `Observation` when closed. `lookups` gives hits and misses.

    Totals are taken at the ends of epochs, so a loader's lead is in the first as in the last.
    """
    meter = workload.meter
    totals: list[tuple[int, ...]] = []
    gaps: list[float] = []
    checksum = 0

    def watch(epoch: Iterable[Batch]) -> Iterator[Batch]:
        nonlocal checksum
        started = time.perf_counter()
        for step, batch in enumerate(epoch):
            if step == 0:
                gaps.append(time.perf_counter() - started)
            if len(totals) == 1:
                checksum = zlib.crc32(batch[0].numpy()[:, :, ::32, ::32].tobytes(), checksum)
            yield batch
        totals.append((*meter.read(), *lookups()))

    try:
        yield from map(watch, epochs)
    finally:
        if (timed := len(totals) - 1) > 0:
            requests, size, hits, misses = (
                b - a for a, b in zip(totals[0], totals[-1], strict=True)
            )
            observation = Observation(
                requests=requests / timed,
                fetched=size / timed / workload.stored_bytes(),
                gap_ms=median(gaps[1:]) * 1e3,
                hit_rate=hits / (hits + misses) if hits + misses else None,
                checksum=checksum,
            )
            with _file(workload, name).open("a") as file:
                print(json.dumps(asdict(observation)), file=file)


def observations(workload: RemoteWorkload, name: str) -> list[Observation]:
    """Return what each of a contestant's trials stored."""
    file = _file(workload, name)
    lines = file.read_text().splitlines() if file.exists() else []
    return [Observation(**json.loads(line)) for line in lines]


def _file(workload: RemoteWorkload, name: str) -> Path:
    return workload.root / f"{name}.jsonl"
