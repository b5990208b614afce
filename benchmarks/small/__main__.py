"""Race mmload and DataLoader on 32 x 32 pictures and on short texts."""

import sys
from pathlib import Path
from tempfile import TemporaryDirectory

from benchmarks import harness
from benchmarks.harness import Contestant, Target, cores
from benchmarks.small.workload import SmallWorkload

KINDS = {"png": "uint8", "jpg": "uint8", "txt": "str", "rows": "str"}
LOADERS = (
    ("mmload", "with_mmload", {}, "default settings"),
    ("dataloader", "with_dataloader", {"workers": cores()}, "a persistent worker per core"),
    ("no-workers", "with_dataloader", {"workers": 0}, "DataLoader in the training loop itself"),
)
CONTESTANTS = [
    Contestant(
        name=f"{loader}-{kind}",
        setup=setup,
        entry=f"benchmarks.small.contestants:{entry}",
        output=output,
        options={"kind": kind, **options},
    )
    for kind, output in KINDS.items()
    for loader, entry, options, setup in LOADERS
]
GOALS = {"png": 1, "jpg": 5, "txt": 2, "rows": 2}
TARGETS = [Target(f"mmload-{kind}", (f"dataloader-{kind}",), goal) for kind, goal in GOALS.items()]


def main() -> int:
    """Build the workload, run the race and return the exit status."""
    parser = harness.argument_parser("small", __doc__)
    parser.add_argument("photos", type=Path, help="any folder of photos")
    parser.add_argument(
        "--batch-size", type=harness.positive, default=64, help="(default: %(default)s)"
    )
    arguments = harness.parse(parser)
    samples = 128 if arguments.tiny else 8192
    with TemporaryDirectory(prefix="mmload-small-") as root:
        workload = SmallWorkload(root=Path(root), samples=samples, batch_size=arguments.batch_size)
        workload.build(arguments.photos)
        return harness.run(arguments, workload, CONTESTANTS, TARGETS)


if __name__ == "__main__":
    sys.exit(main())
