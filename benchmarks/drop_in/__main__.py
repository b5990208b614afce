"""Race mmload.DataLoader and torch's on one ImageFolder, with PyTorch's ImageNet recipe."""

import sys
from pathlib import Path
from tempfile import TemporaryDirectory

from benchmarks import harness
from benchmarks.harness import Contestant, Target, cores
from benchmarks.images.build import build
from benchmarks.images.workload import ImageWorkload
from benchmarks.small.workload import SmallWorkload

LOADERS = (
    ("mmload", "with_mmload", {}, "default arguments"),
    ("mmload-threads", "with_mmload", {"processes": 0}, "processes=0"),
    ("mmload-helpers", "with_mmload", {"processes": cores()}, "a helper per core"),
    ("torch", "with_torch", {}, "default arguments, so no workers"),
    ("torch-workers", "with_torch", {"num_workers": cores()}, "a worker per core"),
)
CONTESTANTS = [
    Contestant(
        name=name,
        setup=setup,
        entry=f"benchmarks.drop_in.contestants:{entry}",
        output="float32",
        options=options,
    )
    for name, entry, options, setup in LOADERS
]
TARGETS = [Target("mmload", ("torch",), 1), Target("mmload", ("torch-workers",), 0.95)]


def main() -> int:
    """Build the workload, run the race and return the exit status."""
    parser = harness.argument_parser("drop_in", __doc__)
    parser.add_argument("photos", type=Path, help="any folder of photos")
    parser.add_argument(
        "--small", action="store_true", help="use 32 x 32 pictures, in batches of 8"
    )
    arguments = harness.parse(parser)
    samples = 64 if arguments.tiny else 8192 if arguments.small else 1024
    with TemporaryDirectory(prefix="mmload-drop-in-") as root:
        if arguments.small:
            workload = SmallWorkload(root=Path(root), samples=samples, batch_size=8)
            workload.build(arguments.photos)
        else:
            workload = ImageWorkload(root=Path(root), samples=samples, batch_size=32)
            build(workload, arguments.photos)
        return harness.run(arguments, workload, CONTESTANTS, TARGETS)


if __name__ == "__main__":
    sys.exit(main())
