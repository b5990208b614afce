"""Thumbnails and short texts: where they lie, and what a correct epoch looks like."""

import io
import json
import random
import string
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

from PIL import Image, ImageOps

from benchmarks.harness import expect
from benchmarks.images.build import encode
from benchmarks.images.workload import CLASSES, Batch

SIDE = 32


@dataclass(frozen=True, kw_only=True)
class SmallWorkload:
    """Class folders under `root`/png, /jpg and /txt, and the same texts in `root`/rows.jsonl."""

    root: Path
    samples: int
    batch_size: int

    def build(self, photos: Path) -> None:
        sources = [Image.open(io.BytesIO(jpeg)) for jpeg in encode(photos, 64)]
        thumbnails = [ImageOps.fit(photo, (SIDE, SIDE)) for photo in sources]
        draws, rows = random.Random(0), []
        for number in range(self.samples):
            label = number % CLASSES
            text = "".join(
                draws.choices(string.ascii_lowercase + " " * 5, k=draws.randint(40, 120))
            )
            rows.append(json.dumps({"text": text, "label": label}))
            for kind in ("png", "jpg", "txt"):
                path = self.root / kind / f"class{label}" / f"{number:07}.{kind}"
                path.parent.mkdir(parents=True, exist_ok=True)
                if kind == "txt":
                    path.write_text(text)
                else:
                    thumbnails[number % len(thumbnails)].save(path, quality=90)
        (self.root / "rows.jsonl").write_text("\n".join(rows))

    def describe(self) -> str:
        return (
            f"{self.samples:,} pictures of {SIDE} x {SIDE}, or texts of about 80 letters, with "
            f"labels, in shuffled batches of {self.batch_size}."
        )

    def count(self, batch: Batch) -> int:
        return len(batch[1])

    def check(self, epoch: Iterable[Batch], output: str) -> None:
        labels = []
        for values, own in epoch:
            labels += own.tolist()
            if output == "str":
                expect("texts", [type(value) for value in values], [str] * len(own))
            else:
                found = tuple(values.shape), str(values.dtype)
                expect("pictures", found, ((len(own), 3, SIDE, SIDE), f"torch.{output}"))
        expect("labels", sorted(labels), sorted(n % CLASSES for n in range(self.samples)))
