"""A `Loader` and a `Pipeline` whose work decodes, waits, or does both."""

import random
import time
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any, Literal

import simplejpeg

import mmload
from benchmarks.images.workload import SIZE, Batch, ImageWorkload

Setting = int | Literal["auto"]


def loader(
    workload: ImageWorkload, *, decodes: bool, wait: float, setting: Setting
) -> Iterator[Iterable[Batch]]:
    def waiting(label: Any) -> Any:
        time.sleep(wait)
        return label

    fields = {"label": mmload.Label(transform=waiting if wait else None)}
    if decodes:
        fields["image"] = mmload.Image(size=SIZE, crop="random_resized", flip=True)
    dataset = mmload.Dataset(workload.folder)
    options = {"batch_size": workload.batch_size, "shuffle": True, "threads": setting}
    with mmload.Loader(dataset, fields, **options) as batches:
        while True:
            yield ((batch.get("image"), batch["label"]) for batch in batches)


def pipeline(
    workload: ImageWorkload, *, decodes: bool, wait: float, setting: Setting
) -> Iterator[Iterable[Batch]]:
    def load(path: Path) -> int:
        if wait:
            time.sleep(wait)
        if decodes:
            simplejpeg.decode_jpeg(path.read_bytes())
        return int(path.parent.name.removeprefix("class"))

    paths = list(workload.folder.glob("*/*.jpg"))
    random.shuffle(paths)
    batches = mmload.Pipeline(paths).map(load, concurrency=setting).batch(workload.batch_size)
    while True:
        yield ((None, labels) for labels in batches)
