"""A loader that decodes images, and one whose work is a transform in pure Python."""

from collections.abc import Iterable, Iterator

import mmload
from benchmarks.images.contestants import with_mmload
from benchmarks.images.workload import Batch, ImageWorkload


def images(workload: ImageWorkload) -> Iterator[Iterable[Batch]]:
    return with_mmload.epochs(workload, source="folder", normalize=False, cache_dir=None)


def python(workload: ImageWorkload) -> Iterator[Iterable[Batch]]:
    fields = {"checksum": mmload.Bytes("jpg", transform=_checksum), "label": mmload.Label()}
    dataset = mmload.Dataset(workload.folder)
    with mmload.Loader(dataset, fields, batch_size=workload.batch_size, shuffle=True) as loader:
        while True:
            yield ((None, batch["label"]) for batch in loader)


def _checksum(data: bytes) -> int:
    total = 0
    for byte in data[:20_000]:
        total = (total * 31 + byte) % 65_521
    return total
