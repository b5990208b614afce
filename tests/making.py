"""Makes the media and data sets that tests load."""

import io
import subprocess
import sys
import tarfile
import textwrap

import numpy as np
import PIL.Image

import mmload


def picture(height=48, width=64, seed=0):
    """Return smooth random `(H, W, 3)` pixels."""
    coarse = np.random.default_rng(seed).integers(0, 256, (6, 8, 3), np.uint8)
    return np.array(PIL.Image.fromarray(coarse).resize((width, height), PIL.Image.BICUBIC))


def encoded(pixels, format="PNG", **options):
    """Return the bytes of an image file, from pixels or a PIL image."""
    image = PIL.Image.fromarray(pixels) if isinstance(pixels, np.ndarray) else pixels
    file = io.BytesIO()
    image.save(file, format, **options)
    return file.getvalue()


def jpeg(seed=0, height=48, width=64, **options):
    return encoded(picture(height, width, seed), "JPEG", **options)


def write_files(folder, files):
    """Write `{relative path: bytes or text}` below a folder, and return the folder."""
    for name, data in files.items():
        path = folder / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(_as_bytes(data))
    return folder


def write_tar(path, members, format=tarfile.PAX_FORMAT):
    """Write a tar from `{name: bytes or text}`, or from such pairs, and return its path."""
    with tarfile.open(path, "w", format=format) as archive:
        for name, data in members.items() if isinstance(members, dict) else members:
            info = tarfile.TarInfo(name)
            info.size = len(_as_bytes(data))
            archive.addfile(info, io.BytesIO(_as_bytes(data)))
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


def _as_bytes(data):
    return data.encode() if isinstance(data, str) else data
