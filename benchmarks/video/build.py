"""Writes the workload's files from a folder of photos."""

import math
import shutil
from itertools import cycle
from pathlib import Path

import av
from PIL import Image, ImageOps

from benchmarks.images.build import SUFFIXES
from benchmarks.video.workload import HEIGHT, KEY_INTERVAL, RATE, SECONDS, WIDTH, VideoWorkload

DISTINCT = 4


def build(workload: VideoWorkload, photos: Path) -> None:
    """Film a few photos, and repeat those videos, each in its own file."""
    paths = [path for path in sorted(photos.rglob("[!.]*")) if path.suffix.lower() in SUFFIXES]
    if not paths:
        raise SystemExit(f"{photos}: no photos there (looked for {' '.join(sorted(SUFFIXES))})")
    originals, copies = workload.files[:DISTINCT], workload.files[DISTINCT:]
    for file, photo in zip(originals, cycle(paths)):
        _film(photo, file)
    for file, original in zip(copies, cycle(originals)):
        shutil.copyfile(original, file)


def _film(path: Path, file: Path) -> None:
    """Pan and zoom over a photo, and encode that with x264's default settings."""
    with Image.open(path) as stored:
        photo = ImageOps.fit(stored.convert("RGB"), (WIDTH * 3 // 2, HEIGHT * 3 // 2))
    with av.open(file, "w") as container:
        options = {"g": str(KEY_INTERVAL), "sc_threshold": "0"}
        stream = container.add_stream("libx264", RATE, options, width=WIDTH, height=HEIGHT)
        stream.thread_type = "FRAME"  # As FFmpeg's command line does: one slice for each frame.
        for number in range(SECONDS * RATE):
            time = number / RATE
            zoom = 1.1 + 0.15 * math.sin(time)
            width, height = WIDTH * zoom, HEIGHT * zoom
            left = (photo.width - width) * (1 + math.sin(1.3 * time)) / 2
            top = (photo.height - height) * (1 + math.cos(0.9 * time)) / 2
            box = (left, top, left + width, top + height)
            picture = photo.resize((WIDTH, HEIGHT), Image.Resampling.BILINEAR, box)
            container.mux(stream.encode(av.VideoFrame.from_image(picture)))
        container.mux(stream.encode())
