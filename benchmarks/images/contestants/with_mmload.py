"""mmload with its default settings."""

import os
from collections.abc import Iterable, Iterator
from pathlib import Path
from tempfile import mkdtemp
from typing import Literal

# mmload imports these on first use. The peers have theirs imported before the clock starts.
import mmload.loader.loader
import mmload_plugins.image  # noqa: F401
from benchmarks.images.workload import MEAN, SIZE, STD, Batch, ImageWorkload


def epochs(
    workload: ImageWorkload,
    *,
    source: Literal["folder", "shards"],
    normalize: bool,
    cache_dir: Path | None,
) -> Iterator[Iterable[Batch]]:
    """Yield epochs. Without `cache_dir` the cache folder is new, so shards must be scanned."""
    os.environ["MMLOAD_CACHE_DIR"] = str(cache_dir or mkdtemp(dir=workload.root))
    dataset = mmload.Dataset(workload.folder if source == "folder" else workload.shard_folder)
    image = mmload.Image(
        size=SIZE, crop="random_resized", flip=True, normalize=(MEAN, STD) if normalize else None
    )
    fields = {"image": image, "label": mmload.Label()}
    with mmload.Loader(dataset, fields, batch_size=workload.batch_size, shuffle=True) as loader:
        while True:
            yield ((batch["image"], batch["label"]) for batch in loader)
