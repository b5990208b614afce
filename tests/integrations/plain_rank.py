"""One rank of the plain example. Given a number of steps, rank 1 is killed after them."""

import os
import signal
import sys
from pathlib import Path

from examples import with_torchrun
from tests.integrations.spying import recording


def die():
    os.kill(os.getpid(), signal.SIGKILL)


if __name__ == "__main__":
    folder, run, *steps = sys.argv[1:]
    stop_after = int(steps[0]) if steps and os.environ["RANK"] == "1" else None
    with recording(Path(folder, run), stop_after, die):
        with_torchrun.main(f"{folder}/data", f"{folder}/output", epochs=2, save_every=2)
