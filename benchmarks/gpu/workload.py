"""The image job with long epochs and a device, and what a correct batch of it looks like."""

from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

from benchmarks.harness import WrongOutputError, expect
from benchmarks.images.workload import CLASSES, LONG_SIDE, QUALITY, SIZE, Batch, ImageWorkload


@dataclass(frozen=True, kw_only=True)
class GpuWorkload(ImageWorkload):
    """Class folders alone. `device` is "cuda", or "cpu" to try the benchmark out."""

    device: str

    @property
    def on_gpu(self) -> bool:
        """Whether this is the real race."""
        return self.device == "cuda"

    @property
    def originals(self) -> Path:
        """The folder of distinct JPEGs that the samples are links to."""
        return self.root / "originals"

    def describe(self) -> str:
        """Say what the job is, in a sentence."""
        sizes = [path.stat().st_size for path in self.originals.iterdir()]
        return (
            f"{self.samples:,} links to JPEGs (long side {LONG_SIDE}, quality {QUALITY}, "
            f"mean {sum(sizes) / len(sizes) / 1e3:.0f} kB) in {CLASSES} class folders, in the page "
            f"cache.\nRandom resized crop to {SIZE}, flip, labels, shuffled batches of "
            f"{self.batch_size}, as normalised float32 on {self.device}."
        )

    def check(self, epoch: Iterable[Batch], output: str) -> None:
        """Check that the batches are whole, on the device, normalised and shuffled."""
        for images, labels in epoch:
            expect("image shape", tuple(images.shape), (self.batch_size, 3, SIZE, SIZE))
            expect("image dtype", str(images.dtype), f"torch.{output}")
            expect("image device", images.device.type, self.device)
            expect("label shape", tuple(labels.shape), (self.batch_size,))
            expect("label dtype", str(labels.dtype), "torch.int64")
            expect("label device", labels.device.type, self.device)
            least, most = float(images.min()), float(images.max())
            if not -3 < least < 0 < most < 3:
                raise WrongOutputError(f"pixels from {least:g} to {most:g} are not normalised")
            if len(set(labels.tolist())) == 1:
                raise WrongOutputError("a batch holds a single class, so it is not shuffled")
