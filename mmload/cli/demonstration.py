"""`mmload demo`: makes pictures with captions in a temporary folder, and loads them."""

import io
import tempfile
import time
from pathlib import Path
from typing import Any

import numpy as np
import PIL.Image
import PIL.ImageDraw
import torch
import webdataset

from mmload.dataset.dataset import Dataset
from mmload.fields.image import Image
from mmload.fields.label import Label
from mmload.fields.plain import Key
from mmload.fields.text import Text
from mmload.loader.loader import Loader

_SHAPES = {"hexagon": 6, "square": 4, "triangle": 3}
_COLOURS = ("red", "green", "blue", "orange")
_SAMPLES = 384


def run() -> None:
    with tempfile.TemporaryDirectory(prefix="mmload-demo-") as temporary:
        folder, shard = Path(temporary, "shapes"), Path(temporary, "shapes.tar")
        print(f"Generating {_SAMPLES} captioned pictures, as class folders and as a tar shard.")
        _generate(folder, shard)
        _show("class folders", Dataset(folder))
        _show("the tar shard", Dataset(shard))


def _generate(folder: Path, shard: Path) -> None:
    rng = np.random.default_rng(0)
    with shard.open("wb") as file, webdataset.TarWriter(file) as writer:
        for number in range(_SAMPLES):
            label, colour = number % len(_SHAPES), _COLOURS[number % len(_COLOURS)]
            shape = list(_SHAPES)[label]
            key = f"{shape}/{number:04}"
            parts = {"jpg": _picture(shape, colour, rng), "txt": f"one {colour} {shape}".encode()}
            writer.write({"__key__": key, "cls": label, **parts})
            (folder / shape).mkdir(parents=True, exist_ok=True)
            for extension, data in parts.items():
                (folder / f"{key}.{extension}").write_bytes(data)


def _picture(shape: str, colour: str, rng: np.random.Generator) -> bytes:
    backdrop = PIL.Image.fromarray(rng.integers(160, 256, (12, 16, 3), np.uint8)).resize((480, 360))
    circle = (int(rng.integers(140, 340)), 180, 130)
    PIL.ImageDraw.Draw(backdrop).regular_polygon(circle, _SHAPES[shape], rng.uniform(0, 90), colour)
    file = io.BytesIO()
    backdrop.save(file, "JPEG", quality=90)
    return file.getvalue()


def _show(title: str, dataset: Dataset) -> None:
    fields = {
        "image": Image(size=224, crop="random_resized", flip=True),
        "caption": Text(),
        "label": Label(),
        "key": Key(),
    }
    with Loader(dataset, fields, batch_size=32, shuffle=True) as loader:
        print(f"\nA batch from {title}:")
        for name, column in next(iter(loader)).items():
            print(f"  {name:8} {_summary(column)}")
        start = time.perf_counter()
        samples = sum(len(batch["key"]) for batch in loader)
        rate = samples / (time.perf_counter() - start)
        print(f"One epoch: {samples} samples, at {rate:,.0f} a second.")


def _summary(column: Any) -> str:
    if isinstance(column, torch.Tensor):
        return f"{str(column.dtype).removeprefix('torch.')} {tuple(column.shape)}"
    return f"[{column[0]!r}, {column[1]!r}, ...]"
