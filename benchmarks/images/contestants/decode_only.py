"""The yardstick: whole JPEGs decoded from memory on a thread per core, and thrown away."""

import random
from collections.abc import Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor

import simplejpeg

from benchmarks.harness import cores
from benchmarks.images.workload import Batch, ImageWorkload


def epochs(workload: ImageWorkload) -> Iterator[Iterable[Batch]]:
    """Yield epochs of labels alone. The next epoch is always queued, so no thread ever waits."""
    paths = sorted(workload.folder.glob("*/*.jpg"), key=lambda path: path.name)
    samples = [
        (path.read_bytes(), label) for path, label in zip(paths, workload.labels, strict=True)
    ]
    size = workload.batch_size
    pool = ThreadPoolExecutor(cores())

    def submit_epoch() -> Iterator[Batch]:
        order = random.sample(samples, len(samples))
        return pool.map(_decode, [order[at : at + size] for at in range(0, len(order), size)])

    try:
        current = submit_epoch()
        while True:
            following = submit_epoch()
            yield current
            current = following
    finally:
        pool.shutdown(cancel_futures=True)


def _decode(samples: list[tuple[bytes, int]]) -> Batch:
    for jpeg, _ in samples:
        simplejpeg.decode_jpeg(jpeg)
    return None, [label for _, label in samples]
