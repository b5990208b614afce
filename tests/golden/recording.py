"""Reads off batches which samples, crops, flips, clips and windows each seed gives.

`draws-1.json` holds the first release's answers. A saved run resumes exactly only while they stay
the same, so never record a case again. `python -m tests.golden.recording` prints all cases, to take
a new one from.
"""

import functools
import json
from fractions import Fraction

import numpy as np

import mmload
from mmload.testing.makers.audio import written
from mmload.testing.makers.video import numbered
from tests.making import encoded
from tests.making_video import numbers_in, video

SHAPES = [(48, 64), (61, 37), (9, 200), (120, 120), (240, 256)]
GEOMETRIES = {
    "centre": {"size": 21, "resize": 30, "flip": True},
    "centre of a smaller picture": {"size": (33, 40), "resize": 24},
    "random": {"size": (16, 24), "crop": "random", "flip": True},
    "random after a resize": {"size": 16, "resize": 29, "crop": "random", "flip": 0.2},
    "random resized": {"size": 300, "crop": "random_resized", "flip": True},
    "random resized, on a coarser grid": {"size": 4, "crop": "random_resized", "flip": True},
    "random resized, narrow": {
        "size": 300,
        "crop": "random_resized",
        "scale": (0.7, 1),
        "ratio": (0.3, 0.6),
    },
    "pad": {"size": (30, 41), "crop": "pad", "flip": True},
    "stretch": {"size": (30, 41), "crop": "stretch", "flip": True},
}
CLIPS = {
    "by stride": {"frames": 3, "clip": "random", "stride": 4},
    "by rate": {"frames": 3, "clip": "random", "fps": 4},
    "in a segment": {"frames": 2, "clip": "random", "start": 1, "length": 1.5},
    "by a function": {"clip": lambda count, fps, rng: rng.integers(count, size=2)},
}
WINDOWS = {
    "anywhere": {"duration": 0.25, "crop": "random"},
    "in a segment": {"duration": 0.25, "crop": "random", "start": 0.5, "end": 1.5},
}


def draws(cells, field, read):
    """Return each sample's key and what `read` finds in its value, over two shuffled epochs."""
    dataset = mmload.Dataset([{"media": cell} for cell in cells])
    fields = {"key": mmload.Key(), "media": field}
    with mmload.Loader(dataset, fields, batch_size=4, shuffle=True, seed=7) as loader:
        batches = [*loader, *loader]
    rows = (zip(batch["key"], batch["media"], strict=True) for batch in batches)
    return [[int(key), *read(value)] for batch in rows for key, value in batch]


def positions(height, width):
    """Return pixels whose red is their row and whose green is their column."""
    return np.dstack([*np.indices((height, width)), np.full((height, width), 255)]).astype(np.uint8)


def corners(image):
    """Return where the first and last pixels that are no padding lie, and where they came from."""
    inside = np.argwhere(image[2].numpy())
    ends = inside[0].tolist(), inside[-1].tolist()
    return [number for y, x in ends for number in (y, x, *image[:2, y, x].tolist())]


def image_crops(options):
    field = mmload.Image(interpolation="nearest", **options)
    return draws([encoded(positions(*shape)) for shape in SHAPES] * 2, field, corners)


def several_crops():
    field = mmload.Image(interpolation="nearest", many=True, **GEOMETRIES["random resized"])
    cells = [[encoded(positions(*shape)) for shape in SHAPES[:2]]] * 3
    return draws(cells, field, lambda images: map(corners, images))


def jpeg_crops():
    """Each block of 8 x 8 has one level, which JPEG keeps exactly. The crop is not resized."""
    levels = (np.arange(6 * 40).reshape(6, 40) * 37 % 256).astype(np.uint8)
    file = encoded(levels.repeat(8, 0).repeat(8, 1), "JPEG", quality=100)
    field = mmload.Image(size=(48, 9), crop="random", flip=True, mode="L")
    return draws([file] * 8, field, lambda image: image[0, 0].tolist())


def video_crops(options, pixel_aspect=1):
    def prepare(stream):
        stream.pix_fmt = "rgb24"
        stream.codec_context.sample_aspect_ratio = Fraction(pixel_aspect)

    file = video([positions(48, 64)] * 2, "mp4", "libx264rgb", options={"qp": "0"}, prepare=prepare)
    field = mmload.Video(frames=2, interpolation="nearest", **options)
    return draws([file] * 6, field, lambda clip: corners(clip[1]))


def clips(options):
    return draws([video(numbered(30))] * 6, mmload.Video(**options), numbers_in)


def windows(options):
    ramp = np.arange(16000, dtype=np.float32)[:, None] / 2**15
    file = written(ramp, 8000, "WAV", "FLOAT")
    field = mmload.Audio(**options)
    return draws([file] * 6, field, lambda sound: [round(sound[0, 0].item() * 2**15)])


def _cases(kind, function, table):
    return {f"{kind}: {name}": functools.partial(function, each) for name, each in table.items()}


CASES = {
    **_cases("image", image_crops, GEOMETRIES),
    "image: several in a sample": several_crops,
    "image: JPEG": jpeg_crops,
    **_cases("video", video_crops, GEOMETRIES),
    "video: wide pixels": functools.partial(video_crops, GEOMETRIES["random resized"], "4/3"),
    **_cases("clip", clips, CLIPS),
    **_cases("window", windows, WINDOWS),
}

if __name__ == "__main__":
    lines = (f"{json.dumps(name)}: {json.dumps(case())}" for name, case in CASES.items())
    print("{", ",\n".join(lines), "}", sep="\n")
