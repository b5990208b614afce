"""mmload with its default settings."""

import os
from collections.abc import Iterable, Iterator
from pathlib import Path
from tempfile import mkdtemp
from typing import Any, Literal

# mmload imports its decoders on first use. The peers have theirs imported before the clock starts.
import PIL.Image  # noqa: F401

from benchmarks.images.workload import MEAN, SIZE, STD, Batch, ImageWorkload
from mmload import Dataset, Image, Label, Loader


def epochs(
    workload: ImageWorkload,
    *,
    source: Literal["folder", "shards"],
    normalize: bool,
    cache_dir: Path | None,
    **options: Any,
) -> Iterator[Iterable[Batch]]:
    """Yield epochs. Without `cache_dir` the cache folder is new, so shards must be scanned."""
    os.environ["MMLOAD_CACHE_DIR"] = str(cache_dir or mkdtemp(dir=workload.root))
    dataset = Dataset(workload.folder if source == "folder" else workload.shard_folder)
    image = Image(
        size=SIZE, crop="random_resized", flip=True, normalize=(MEAN, STD) if normalize else None
    )
    fields = {"image": image, "label": Label()}
    with Loader(dataset, fields, batch_size=workload.batch_size, shuffle=True, **options) as loader:
        while True:
            yield ((batch["image"], batch["label"]) for batch in loader)
