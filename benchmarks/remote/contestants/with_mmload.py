"""mmload with its default settings, and a cache where the line-up asks for one."""

from collections.abc import Iterable, Iterator
from itertools import count
from tempfile import mkdtemp

# mmload imports these on first use. The peers have theirs imported before the clock starts.
import aiohttp  # noqa: F401
import PIL.Image  # noqa: F401
import simplejpeg  # noqa: F401
import torch  # noqa: F401

import mmload
from benchmarks.images.workload import MEAN, SIZE, STD, Batch
from benchmarks.remote import sources
from benchmarks.remote.observing import observed
from benchmarks.remote.workload import RemoteWorkload


def epochs(
    workload: RemoteWorkload,
    *,
    name: str,
    scheme: str = "http",
    loose: bool = False,
    train: bool = True,
    normalize: bool = False,
    memory: int = 0,
    disk: int = 0,
) -> Iterator[Iterable[Batch]]:
    """Yield epochs. A cache starts empty, and fills in the warm-up."""
    dataset = (sources.loose_files if loose else sources.shards)(workload, scheme)
    image = mmload.Image(
        size=SIZE,
        crop="random_resized" if train else "center",
        flip=train,
        normalize=(MEAN, STD) if normalize else None,
    )
    cache = None
    if memory or disk:
        directory = mkdtemp(dir=workload.root) if disk else None
        cache = mmload.Cache(memory=memory, disk=disk, directory=directory)
    fields = {"image": image, "label": mmload.Label()}
    size = workload.batch_size
    with mmload.Loader(dataset, fields, batch_size=size, shuffle=True, cache=cache) as loader:

        def lookups() -> tuple[int, int]:
            if cache is None:
                return 0, 0
            stats = loader.stats()
            if memory:
                return stats.memory_hits, stats.memory_misses
            return stats.disk_hits, stats.disk_misses

        pairs = (((batch["image"], batch["label"]) for batch in loader) for _ in count())
        yield from observed(workload, name, pairs, lookups)
