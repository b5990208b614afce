"""Makes the media and datasets that tests load."""

import os
import subprocess
import sys
import textwrap

import mmload
from mmload.testing.makers import datasets
from mmload.testing.makers.datasets import write_files as write_files
from mmload.testing.makers.image import encoded, picture


def jpeg(seed=0, height=48, width=64, **options):
    return encoded(picture(height, width, seed), "JPEG", **options)


def write_tar(path, members, *arguments, **options):
    """Write a tar. A rewritten one gets a new time, even within one tick of the kernel's clock."""
    before = path.stat().st_mtime_ns if path.exists() else None
    if datasets.write_tar(path, members, *arguments, **options).stat().st_mtime_ns == before:
        os.utime(path, ns=(before + 1, before + 1))
    return path


def load_all(source, fields, **options):
    """Return all of a source's samples as one batch."""
    dataset = source if isinstance(source, mmload.Dataset) else mmload.Dataset(source)
    with mmload.Loader(dataset, fields, batch_size=len(dataset), **options) as loader:
        (batch,) = loader
    return batch


def run_script(source, *arguments, **options):
    """Run Python source in a process of its own, and return the `CompletedProcess`."""
    command = [sys.executable, "-c", textwrap.dedent(source), *map(str, arguments)]
    return subprocess.run(command, capture_output=True, text=True, timeout=90, **options)
