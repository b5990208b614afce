"""Large datasets that take no space: their rows and their shards are made up on demand."""

import asyncio
import types
from collections.abc import Iterator, Sequence
from typing import Any, BinaryIO, ClassVar

import mmload

SHARDS, SHARD_SAMPLES, CLASS_SAMPLES, SAMPLE_BYTES = 100, 10_000, 1_000, 110_000
LATENCY = 0.02


class Numbers(Sequence[dict[str, int]]):
    def __init__(self, count: int) -> None:
        self._count = count

    def __len__(self) -> int:
        return self._count

    def __getitem__(self, number: Any) -> Any:
        return {"data": number}


class Zeros(mmload.Adapter):
    """Remote storage in which every shard is there, and holds zeros."""

    schemes = ("zeros",)
    reads: ClassVar[list[int]] = []  # The size of each request so far.

    async def stat(self, url: str) -> mmload.Entry:
        if not url.endswith(".shard"):
            raise FileNotFoundError(url)
        return mmload.Entry(url, SHARD_SAMPLES * SAMPLE_BYTES, "1")

    async def list(self, url: str, depth: int | None, token: Any) -> Any:
        return [], None

    async def read(self, url: str, start: int, stop: Any, version: str | None) -> bytes:
        self.reads.append(stop - start)
        await asyncio.sleep(LATENCY)
        return bytes(stop - start)


def class_sorted_shards(count: int) -> mmload.Dataset:
    """Return remote samples in `count` shards. A key, divided by `CLASS_SAMPLES`, is the class."""
    container = mmload.Container(name="made-up", extensions=["shard"], scan=_members)
    plugin = types.SimpleNamespace(
        mmload_adapters=mmload.hookimpl(lambda: [Zeros]),
        mmload_containers=mmload.hookimpl(lambda: [container]),
    )
    shards = [f"zeros://b/{n}.shard" for n in range(count)]
    return mmload.Dataset(shards, scan_limit=None, plugins=[plugin])


def _members(file: BinaryIO) -> Iterator[mmload.Member]:
    first = int(file.name.rpartition("/")[2].partition(".")[0]) * SHARD_SAMPLES
    for n in range(SHARD_SAMPLES):
        yield mmload.Member(f"{first + n}.data", n * SAMPLE_BYTES, SAMPLE_BYTES)
