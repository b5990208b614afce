"""A check of the method: threads that keep every core busy, and hold the GIL for a known time."""

import hashlib
import time
from collections.abc import Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor

from benchmarks.harness import cores
from benchmarks.images.workload import Batch, ImageWorkload

HELD_US = 50
_DATA = bytes(400_000)  # Hashing it takes about as long as decoding an image, without the GIL.


def epochs(workload: ImageWorkload) -> Iterator[Iterable[Batch]]:
    """Yield epochs of batches that hold nothing but their length."""
    sizes = [workload.batch_size] * (workload.samples // workload.batch_size)
    with ThreadPoolExecutor(cores()) as pool:
        while True:
            yield pool.map(_batch, sizes)


def _batch(size: int) -> Batch:
    for _ in range(size):
        hashlib.md5(_DATA)
        end = time.perf_counter() + HELD_US / 1e6
        while time.perf_counter() < end:
            pass
    return None, range(size)
