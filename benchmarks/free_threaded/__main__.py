"""Race one free-threaded Python against itself, with the GIL on and off."""

import sys
import sysconfig
from pathlib import Path
from tempfile import TemporaryDirectory

from benchmarks import harness
from benchmarks.harness import Contestant, Target
from benchmarks.images.build import build
from benchmarks.images.workload import ImageWorkload

JOBS = {"images": "uint8", "python": "none"}
CONTESTANTS = [
    Contestant(
        name=f"{job}-gil-{state}",
        setup=f"default settings, PYTHON_GIL={setting}",
        entry=f"benchmarks.free_threaded.contestants:{job}",
        output=output,
        environment={"PYTHON_GIL": setting},
    )
    for job, output in JOBS.items()
    for state, setting in (("on", "1"), ("off", "0"))
]
TARGETS = [Target(f"{job}-gil-off", (f"{job}-gil-on",), 1) for job in JOBS]


def main() -> int:
    """Build the workload, run the race and return the exit status."""
    parser = harness.argument_parser("free_threaded", __doc__)
    parser.add_argument("photos", type=Path, help="any folder of photos")
    arguments = harness.parse(parser)
    if sysconfig.get_config_var("Py_GIL_DISABLED"):
        contestants = CONTESTANTS
    elif arguments.tiny:  # The same code, as far as this Python can run it.
        contestants = [each for each in CONTESTANTS if each.name.endswith("-on")]
    else:
        parser.error("this needs a free-threaded Python, such as .ci/free-threaded --all installs")
    samples = 32 if arguments.tiny else 1024
    with TemporaryDirectory(prefix="mmload-free-threaded-") as root:
        workload = ImageWorkload(root=Path(root), samples=samples, batch_size=32)
        build(workload, arguments.photos)
        return harness.run(arguments, workload, contestants, TARGETS)


if __name__ == "__main__":
    sys.exit(main())
