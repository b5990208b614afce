"""Race mmload and TorchCodec on H.264 videos made from a video of yours.

The dataset is built in a temporary folder, and removed afterwards.
"""

import os
import sys
from argparse import Namespace
from pathlib import Path
from tempfile import TemporaryDirectory

from benchmarks import ffmpeg_libraries, harness
from benchmarks.video import lineup
from benchmarks.video.build import build
from benchmarks.video.workload import BATCH_SIZE, VideoWorkload


def parse_arguments() -> Namespace:
    """Read the command line."""
    parser = harness.argument_parser("video", __doc__)
    corpus = os.environ.get("MMLOAD_CORPUS")
    parser.add_argument(
        "video",
        type=Path,
        nargs="?",
        default=corpus and Path(corpus, "video", "h264_multi_stream.mp4"),
        help="any video file, which is scaled, and looped or cut, to make the others (default: one "
        "in MMLOAD_CORPUS if that is set, or else a generated picture that moves)",
    )
    parser.add_argument(
        "--batches",
        type=harness.positive,
        default=32 * harness.cores(),
        help="in an epoch; use a multiple of the cores (default: %(default)s)",
    )
    ffmpeg_libraries.add_option(parser, "TorchCodec")
    return harness.parse(parser, batches=1)


def main() -> int:
    """Build the workload, run the race and return the exit status."""
    arguments = parse_arguments()
    with TemporaryDirectory(prefix="mmload-video-") as root:
        workload = VideoWorkload(
            root=Path(root),
            samples=arguments.batches * BATCH_SIZE,
            content=arguments.video.name if arguments.video else "a generated picture",
        )
        build(workload, arguments.video)
        contestants = lineup.contestants(ffmpeg=arguments.ffmpeg)
        return harness.run(arguments, workload, contestants, lineup.targets(contestants))


if __name__ == "__main__":
    sys.exit(main())
