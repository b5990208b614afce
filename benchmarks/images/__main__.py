"""Race mmload and its peers on images made from a folder of photos.

The dataset is built in a temporary folder, and removed afterwards.
"""

import os
import subprocess
import sys
from argparse import Namespace
from pathlib import Path
from tempfile import TemporaryDirectory

from benchmarks import ffmpeg_libraries, harness
from benchmarks.harness.command import select
from benchmarks.images import lineup
from benchmarks.images.build import build
from benchmarks.images.workload import EXTENSIONS, SHARD_SAMPLES, ImageWorkload


def parse_arguments() -> Namespace:
    """Read the command line."""
    parser = harness.argument_parser("images", __doc__)
    parser.add_argument("photos", type=Path, help="any folder of photos")
    parser.add_argument(
        "--web", action="store_true", help="use small files of quality 75, as scraped sets have"
    )
    parser.add_argument(
        "--format",
        choices=EXTENSIONS,
        default="jpeg",
        help="of the images; all but baseline JPEG race only against the two DataLoaders "
        "(default: %(default)s)",
    )
    parser.add_argument(
        "--shards",
        type=harness.positive,
        default=4,
        help=f"the dataset's size, in shards of {SHARD_SAMPLES} images; on a large machine use "
        "a multiple of the cores (default: %(default)s)",
    )
    parser.add_argument(
        "--batch-size",
        type=int,
        choices=(8, 16, 32, 64, 128, 256),
        default=32,
        help="(default: %(default)s)",
    )
    parser.add_argument(
        "--index",
        choices=("cold", "kept"),
        default="cold",
        help="whether mmload's first batch includes scanning the shards (default: %(default)s)",
    )
    ffmpeg_libraries.add_option(parser, "SPDL")
    return harness.parse(parser, shards=1)


def keep_index(workload: ImageWorkload) -> Path:
    """Have mmload index the shards, in another process, and return the cache folder."""
    cache_dir = workload.root / "kept-index"
    scan = "import sys, mmload; len(mmload.Dataset(sys.argv[1]))"
    subprocess.run(
        [sys.executable, "-c", scan, workload.shard_folder],
        env={**os.environ, "MMLOAD_CACHE_DIR": str(cache_dir)},
        check=True,
    )
    return cache_dir


def main() -> int:
    """Build the workload, run the race and return the exit status."""
    arguments = parse_arguments()
    with TemporaryDirectory(prefix="mmload-images-") as root:
        workload = ImageWorkload(
            root=Path(root),
            samples=arguments.shards * SHARD_SAMPLES,
            batch_size=arguments.batch_size,
            web=arguments.web,
            format=arguments.format,
        )
        build(workload, arguments.photos)
        kept_index = keep_index(workload) if arguments.index == "kept" else None
        contestants = lineup.contestants(kept_index=kept_index, ffmpeg=arguments.ffmpeg)
        if workload.format != "jpeg":
            contestants = select(contestants, lineup.FOR_ANY_FORMAT)
        return harness.run(arguments, workload, contestants, lineup.targets(workload))


if __name__ == "__main__":
    sys.exit(main())
