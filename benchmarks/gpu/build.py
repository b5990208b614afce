"""Writes the image race's JPEGs once, and makes a long epoch of them with hard links."""

import os
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from benchmarks.gpu.workload import GpuWorkload
from benchmarks.images.build import encode
from benchmarks.images.workload import CLASSES

MOST_FILES = 1024


def build(workload: GpuWorkload, photos: Path) -> None:
    """Write the class folders. Too few photos are repeated, each in its own file."""
    files = min(MOST_FILES, workload.samples)
    jpegs = encode(photos, files)
    workload.originals.mkdir()
    originals = [workload.originals / f"{number:04}.jpg" for number in range(files)]
    for number, original in enumerate(originals):
        original.write_bytes(jpegs[number % len(jpegs)])

    def link_class(label: int) -> None:
        folder = workload.folder / f"class{label}"
        folder.mkdir(parents=True)
        for index in range(label, workload.samples, CLASSES):
            os.link(originals[index % files], f"{folder}/{index:07}.jpg")

    with ThreadPoolExecutor(CLASSES) as pool:
        list(pool.map(link_class, range(CLASSES)))
