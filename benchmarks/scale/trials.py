"""The measurements. Each is meant for a process of its own."""

import ctypes
import gc
import resource
import time
from pathlib import Path
from typing import Any, NamedTuple

import mmload

BATCH_SIZE, OPEN_FILES = 256, 256


class Opening(NamedTuple):
    """Memory is the growth of the resident set, in bytes for each sample, before any batch."""

    seconds: float
    kept: float
    peak: float
    first_batch: float


class Epoch(NamedTuple):
    opening_seconds: float
    loading_seconds: float
    delivered: int
    distinct: int


def opening(source: Path, small: Path) -> Opening:
    """Open a source, after a `small` one of its kind has paid for the imports."""
    _first_batch(mmload.Dataset(small))
    gc.collect()
    if trim := getattr(ctypes.pythonapi, "malloc_trim", None):
        trim(ctypes.c_size_t(0))  # Or the dataset would grow unseen into memory that glibc kept.
    before, start = memory("VmRSS"), time.perf_counter()
    dataset = mmload.Dataset(source)
    seconds = time.perf_counter() - start
    kept, peak = ((memory(name) - before) / len(dataset) for name in ("VmRSS", "VmHWM"))
    return Opening(seconds, kept, peak, _first_batch(dataset))


def epoch_with_few_files(kind: type[mmload.Dataset | mmload.Stream], source: str) -> Epoch:
    resource.setrlimit(resource.RLIMIT_NOFILE, (OPEN_FILES, OPEN_FILES))
    start = time.perf_counter()
    dataset = kind(source)
    opened = time.perf_counter()
    with _loader(dataset) as loader:
        keys = [key for batch in loader for key in batch["key"]]
    return Epoch(opened - start, time.perf_counter() - opened, len(keys), len(set(keys)))


def _loader(dataset: Any) -> mmload.Loader:
    fields = {"key": mmload.Key(), "caption": mmload.Text("txt")}
    return mmload.Loader(dataset, fields, batch_size=BATCH_SIZE, shuffle=True)


def _first_batch(dataset: mmload.Dataset) -> float:
    start = time.perf_counter()
    with _loader(dataset) as loader:
        next(iter(loader))
        return time.perf_counter() - start


def memory(name: str) -> int:
    lines = Path("/proc/self/status").read_text().splitlines()
    return next(1024 * int(line.split()[1]) for line in lines if line.startswith(f"{name}:"))
