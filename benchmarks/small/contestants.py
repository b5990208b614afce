"""mmload and `DataLoader`, on each kind of small sample."""

import json
from collections.abc import Iterable, Iterator
from itertools import repeat
from pathlib import Path

from torch.utils.data import DataLoader
from torchvision import datasets, transforms

import mmload
from benchmarks.images.workload import Batch
from benchmarks.small.workload import SmallWorkload


def with_mmload(workload: SmallWorkload, *, kind: str) -> Iterator[Iterable[Batch]]:
    dataset = mmload.Dataset(workload.root / ("rows.jsonl" if kind == "rows" else kind))
    name, field = ("text", mmload.Text())
    if kind in ("png", "jpg"):
        name, field = "image", mmload.Image(size=32, crop="random_resized", flip=True)
    fields = {name: field, "label": mmload.Label()}
    with mmload.Loader(dataset, fields, batch_size=workload.batch_size, shuffle=True) as loader:
        while True:
            yield ((batch[name], batch["label"]) for batch in loader)


def with_dataloader(
    workload: SmallWorkload, *, kind: str, workers: int
) -> Iterator[Iterable[Batch]]:
    if kind == "rows":
        rows = map(json.loads, (workload.root / "rows.jsonl").read_text().splitlines())
        dataset = [(row["text"], row["label"]) for row in rows]
    elif kind == "txt":
        dataset = datasets.DatasetFolder(workload.root / kind, _read_text, (".txt",))
    else:
        crop = [transforms.RandomResizedCrop(32), transforms.RandomHorizontalFlip()]
        recipe = transforms.Compose([*crop, transforms.PILToTensor()])
        dataset = datasets.ImageFolder(workload.root / kind, recipe)
    options = {"num_workers": workers, "persistent_workers": bool(workers)}
    yield from repeat(DataLoader(dataset, workload.batch_size, shuffle=True, **options))


def _read_text(path: str) -> str:
    return Path(path).read_text()
