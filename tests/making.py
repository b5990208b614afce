"""Makes the media and data sets that tests load."""

import subprocess
import sys
import textwrap

import mmload
from mmload.testing.makers.datasets import write_files as write_files
from mmload.testing.makers.datasets import write_tar as write_tar
from mmload.testing.makers.image import encoded, picture


def jpeg(seed=0, height=48, width=64, **options):
    return encoded(picture(height, width, seed), "JPEG", **options)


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
