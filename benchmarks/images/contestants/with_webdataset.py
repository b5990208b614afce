"""WebDataset in worker processes, with the tensor recipe in place of its slower Pillow decoder.

Samples are shuffled while still encoded, and batched in the workers. The shuffle buffer holds one
shard: the usual 1,000 samples would swallow a worker's whole epoch before its first batch.
"""

from collections.abc import Iterable, Iterator
from itertools import repeat

import webdataset
from torch.utils.data import DataLoader, default_collate

from benchmarks.harness import cores
from benchmarks.images.contestants.tensor_recipe import load_image
from benchmarks.images.workload import SHARD_SAMPLES, Batch, ImageWorkload


def epochs(workload: ImageWorkload) -> Iterator[Iterable[Batch]]:
    """Yield epochs from the shards. A shard is read by one worker, which limits their number."""
    shards = [str(shard) for shard in workload.shards]
    dataset = (
        webdataset.WebDataset(shards, shardshuffle=len(shards))
        .shuffle(SHARD_SAMPLES)
        .to_tuple("jpg", "cls")
        .map_tuple(load_image, int)
        .batched(workload.batch_size, collation_fn=default_collate)
    )
    loader = DataLoader(
        dataset, batch_size=None, num_workers=min(cores(), len(shards)), persistent_workers=True
    )
    yield from repeat(loader)
