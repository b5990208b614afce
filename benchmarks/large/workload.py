"""Large JPEGs in class folders."""

import io
import itertools
from dataclasses import dataclass
from pathlib import Path

from PIL import Image, ImageOps

from benchmarks.images.build import encode
from benchmarks.images.workload import ImageWorkload

WIDTH, HEIGHT, TILES = 4000, 3000, 4
DIFFERENT = 8


@dataclass(frozen=True, kw_only=True)
class LargeWorkload(ImageWorkload):
    """Only `folder` is written."""

    def build(self, photos: Path) -> None:
        """Tile photos at twice their size, which gives files about as large as a phone's."""
        sources = itertools.cycle(encode(photos, DIFFERENT * TILES**2))
        size, jpegs = (WIDTH // TILES, HEIGHT // TILES), []
        for _ in range(DIFFERENT):
            mosaic = Image.new("RGB", (WIDTH, HEIGHT))
            for column, row in itertools.product(range(TILES), repeat=2):
                tile = ImageOps.fit(Image.open(io.BytesIO(next(sources))), size)
                mosaic.paste(tile, (column * size[0], row * size[1]))
            mosaic.save(file := io.BytesIO(), "JPEG", quality=92)
            jpegs.append(file.getvalue())
        for number, label in enumerate(self.labels):
            (folder := self.folder / f"class{label}").mkdir(parents=True, exist_ok=True)
            (folder / f"{number:04}.jpg").write_bytes(jpegs[number % DIFFERENT])

    def describe(self) -> str:
        stored = sum(path.stat().st_size for path in self.folder.glob("*/*.jpg"))
        return (
            f"{self.samples} JPEGs of {WIDTH} x {HEIGHT} (4:2:0, {stored / self.samples / 1e6:.1f} "
            f"MB) to 224 x 224, normalised, in shuffled batches of {self.batch_size}."
        )
