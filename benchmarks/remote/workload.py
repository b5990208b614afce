"""The image job, and where a server has its files."""

from dataclasses import dataclass
from pathlib import Path

from PIL import Image

from benchmarks.images.workload import CLASSES, ImageWorkload
from benchmarks.remote.server import Meter


@dataclass(frozen=True, kw_only=True)
class RemoteWorkload(ImageWorkload):
    """`root` is served at `endpoint`. Over S3, each folder in it is a bucket."""

    endpoint: str
    latency: float

    @property
    def meter(self) -> Meter:
        """What the server has sent so far."""
        return Meter(self.root)

    @property
    def storage_options(self) -> dict[str, str]:
        """Dummy credentials, so that clients pay for signing, and the server's address."""
        return {"key": "benchmark", "secret": "benchmark", "endpoint_url": self.endpoint}

    @property
    def photos(self) -> list[tuple[Path, int]]:
        """Each loose file, and its class."""
        folders = [self.folder / f"class{label}" for label in range(CLASSES)]
        return [(path, n) for n, folder in enumerate(folders) for path in sorted(folder.iterdir())]

    def url(self, path: Path, scheme: str = "http") -> str:
        """Return where the server has a file or folder."""
        name = path.relative_to(self.root).as_posix()
        return f"s3://{name}" if scheme == "s3" else f"{self.endpoint}/{name}"

    def stored_bytes(self) -> int:
        """Return the size of all the JPEGs: what an epoch uses."""
        return sum(path.stat().st_size for path, _ in self.photos)

    def decoded_bytes(self) -> int:
        """Return the size of all their pixels: what a memory cache holds."""
        total = 0
        for path, _ in self.photos:
            with Image.open(path) as photo:
                total += 3 * photo.width * photo.height
        return total

    def describe(self) -> str:
        """Say what the job is."""
        return (
            f"{super().describe()}\nServed on loopback by another process on the same cores, "
            f"{self.latency * 1e3:g} ms before each answer.\nS3 is that same file server, not "
            "moto, which would take the cores: clients sign their requests, and it checks nothing."
        )
