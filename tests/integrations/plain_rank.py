"""One rank of the plain example. Given a number of steps, rank 1 is killed after them."""

import os
import signal
import sys
from pathlib import Path

import classify_images

from tests.integrations.spying import recording


def die():
    # torchrun may report only a neighbour that lost its connection.
    print("sending SIGKILL", flush=True)
    os.kill(os.getpid(), signal.SIGKILL)


if __name__ == "__main__":
    run, *steps = sys.argv[1:]
    stop_after = int(steps[0]) if steps and os.environ["RANK"] == "1" else None
    with recording(Path(run), stop_after, die):
        classify_images.main(
            "data", "validation", epochs=2, batch_size=4, classes=100, save_every=2
        )
