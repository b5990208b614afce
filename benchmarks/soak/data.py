"""The soak's samples, and what each must decode to."""

import hashlib
import tarfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import mmload
from mmload import testing

SAMPLES, SHARDS = 240, 6
#: The part that is corrupt, by sample.
CORRUPT = {7: "jpg", 61: "flac", 62: "mp4", 180: "jpg", 239: "mp4"}

FIELDS: dict[str, Any] = {
    "key": mmload.Key(),
    "valid": mmload.Valid(),
    "image": mmload.Image(size=96),
    "view": mmload.Image(size=96, crop="random_resized", flip=True),
    "audio": mmload.Audio("flac", sample_rate=8000, channels=1, duration=0.5),
    "video": mmload.Video(frames=4, size=32),
    "text": mmload.Text("txt"),
}


def build(root: Path) -> None:
    """Write the same samples as `shards/` and as `files/`."""
    for folder in ("files", "shards"):
        (root / folder).mkdir(parents=True)
    for shard in range(SHARDS):
        numbers = range(shard * SAMPLES // SHARDS, (shard + 1) * SAMPLES // SHARDS)
        with tarfile.open(root / "shards" / f"{shard}.tar", "w") as archive:
            for name, data in (file for number in numbers for file in _files(number)):
                (root / "files" / name).write_bytes(data)
                archive.add(root / "files" / name, name)


def expected(root: Path) -> dict[str, bytes]:
    """Return each good sample's digest, from the local files with no thread, cache or batching."""
    good = mmload.Dataset(root / "files").filter(lambda sample: int(sample.key) not in CORRUPT)
    with mmload.Loader(good, FIELDS, threads=0) as loader:
        digests = dict(row for batch in loader for row in rows(batch))
    assert len(set(digests.values())) == SAMPLES - len(CORRUPT)
    return digests


def rows(batch: dict[str, Any]) -> Iterator[tuple[str, bytes]]:
    """Yield the key of each row that is no stand-in, and a digest of all four of its modalities."""
    for row, key in enumerate(batch["key"]):
        if batch["valid"][row]:
            media = (batch[name][row].numpy().tobytes() for name in ("image", "audio", "video"))
            yield key, hashlib.sha256(b"".join(media) + batch["text"][row].encode()).digest()


def _files(number: int) -> Iterator[tuple[str, bytes]]:
    parts = {
        "jpg": testing.make_image(height=120, width=160, seed=number),
        "flac": testing.make_audio(duration=0.5, format="flac", seed=number),
        "mp4": testing.make_video(frames=8, seed=number),
        "txt": testing.make_text(seed=number).encode(),
    }
    for part, data in parts.items():
        yield f"{number:06}.{part}", data[:40] if CORRUPT.get(number) == part else data
