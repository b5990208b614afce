"""A `DataLoader` whose dataset fetches one file per sample, with the tensor recipe."""

from collections.abc import Iterable, Iterator
from functools import cached_property
from http.client import HTTPConnection
from itertools import repeat
from urllib.parse import urlsplit

import torch
from torch.utils.data import DataLoader, Dataset

from benchmarks.harness import cores
from benchmarks.images.contestants.tensor_recipe import load_image
from benchmarks.images.workload import Batch
from benchmarks.remote.observing import observed
from benchmarks.remote.workload import RemoteWorkload


class RemotePhotos(Dataset[tuple[torch.Tensor, int]]):
    """The loose files. Each worker opens one connection, and keeps it."""

    def __init__(self, workload: RemoteWorkload) -> None:
        self._host = urlsplit(workload.endpoint).netloc
        self._rows = [(urlsplit(workload.url(path)).path, n) for path, n in workload.photos]

    def __len__(self) -> int:
        return len(self._rows)

    def __getitem__(self, index: int) -> tuple[torch.Tensor, int]:
        path, label = self._rows[index]
        self._connection.request("GET", path)
        return load_image(self._connection.getresponse().read()), label

    @cached_property
    def _connection(self) -> HTTPConnection:
        return HTTPConnection(self._host)


def epochs(workload: RemoteWorkload, *, name: str) -> Iterator[Iterable[Batch]]:
    """Yield epochs from a worker per core."""
    loader = DataLoader(
        RemotePhotos(workload),
        batch_size=workload.batch_size,
        shuffle=True,
        num_workers=cores(),
        persistent_workers=True,
    )
    yield from observed(workload, name, repeat(loader))
