"""Race mmload and torchaudio on WAV, FLAC and MP3 files.

The dataset is built in a temporary folder, and removed afterwards.
"""

import os
import sys
from argparse import Namespace
from pathlib import Path
from tempfile import TemporaryDirectory

from benchmarks import ffmpeg_libraries, harness
from benchmarks.audio import lineup
from benchmarks.audio.build import build, clip_of, loudness_of
from benchmarks.audio.workload import BATCH_SIZE, AudioWorkload


def parse_arguments() -> Namespace:
    """Read the command line."""
    parser = harness.argument_parser("audio", __doc__)
    corpus = os.environ.get("MMLOAD_CORPUS")
    parser.add_argument(
        "sound",
        type=Path,
        nargs="?",
        default=corpus and Path(corpus, "audio", "wav_s16_stereo.wav"),
        help="any sound file, which is looped or cut to make the clips (default: one in "
        "MMLOAD_CORPUS if that is set, or else generated noise)",
    )
    parser.add_argument(
        "--batches",
        type=harness.positive,
        default=16,
        help=f"the dataset's size, in batches of {BATCH_SIZE}; on a large machine use a multiple "
        "of the cores (default: %(default)s)",
    )
    ffmpeg_libraries.add_option(parser, "torchaudio")
    return harness.parse(parser, batches=1)


def main() -> int:
    """Build the workload, run the race and return the exit status."""
    arguments = parse_arguments()
    with TemporaryDirectory(prefix="mmload-audio-") as root:
        clip = clip_of(arguments.sound)
        workload = AudioWorkload(
            root=Path(root),
            samples=arguments.batches * BATCH_SIZE,
            content=arguments.sound.name if arguments.sound else "generated noise",
            loudness=loudness_of(clip),
        )
        build(workload, clip)
        contestants = lineup.contestants(ffmpeg=arguments.ffmpeg)
        return harness.run(arguments, workload, contestants, lineup.targets())


if __name__ == "__main__":
    sys.exit(main())
