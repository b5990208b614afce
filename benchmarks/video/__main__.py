"""Race mmload and TorchCodec on H.264 videos made from a folder of photos.

The data set is built in a temporary folder, and removed afterwards.
"""

import sys
from argparse import Namespace
from pathlib import Path
from tempfile import TemporaryDirectory

from benchmarks import harness
from benchmarks.video import lineup
from benchmarks.video.build import build
from benchmarks.video.workload import BATCH_SIZE, VideoWorkload


def parse_arguments() -> Namespace:
    """Read the command line."""
    parser = harness.argument_parser("video", __doc__)
    parser.add_argument("photos", type=Path, help="any folder of photos")
    parser.add_argument(
        "--batches",
        type=harness.positive,
        default=32 * harness.cores(),
        help="in an epoch; use a multiple of the cores (default: %(default)s)",
    )
    parser.add_argument(
        "--ffmpeg",
        type=Path,
        metavar="LIB",
        help="a folder with FFmpeg's shared libraries, for TorchCodec, if the system has none",
    )
    return harness.parse(parser, batches=1)


def main() -> int:
    """Build the workload, run the race and return the exit status."""
    arguments = parse_arguments()
    with TemporaryDirectory(prefix="mmload-video-") as root:
        workload = VideoWorkload(root=Path(root), samples=arguments.batches * BATCH_SIZE)
        build(workload, arguments.photos)
        contestants = lineup.contestants(ffmpeg=arguments.ffmpeg)
        return harness.run(arguments, workload, contestants, lineup.targets(contestants))


if __name__ == "__main__":
    sys.exit(main())
