"""Race mmload and the stock recipe on 12-megapixel photos."""

import sys
from pathlib import Path
from tempfile import TemporaryDirectory

from benchmarks import harness
from benchmarks.harness import Contestant, Target
from benchmarks.large.workload import LargeWorkload

CROPS = {"random": "a random resized crop and a flip", "centre": "resized to 256, the centre"}
CONTESTANTS = [
    Contestant(
        name=f"{name}-{crop}",
        setup=setup,
        entry=f"benchmarks.large.contestants:{entry}",
        output="float32",
        options={"crop": crop},
    )
    for crop, setup in CROPS.items()
    for name, entry in (("mmload", "with_mmload"), ("stock", "stock"))
]
TARGETS = [Target(f"mmload-{crop}", (f"stock-{crop}",), 5) for crop in CROPS]


def main() -> int:
    """Build the workload, run the race and return the exit status."""
    parser = harness.argument_parser("large", __doc__)
    parser.add_argument("photos", type=Path, help="any folder of photos")
    arguments = harness.parse(parser)
    samples = 8 if arguments.tiny else 64
    with TemporaryDirectory(prefix="mmload-large-") as root:
        workload = LargeWorkload(root=Path(root), samples=samples, batch_size=8)
        workload.build(arguments.photos)
        status = harness.run(arguments, workload, CONTESTANTS, TARGETS)
        # Only now, since trials would share torch's pages with this process.
        from benchmarks.large.contestants import largest_difference

        print(f"The worst centre crop is {largest_difference(workload):.2f} levels from Pillow's.")
        return status


if __name__ == "__main__":
    sys.exit(main())
