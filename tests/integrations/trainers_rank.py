"""One rank of a job that takes each trainer's example through a crash and a resume."""

import contextlib
import importlib
import importlib.util
from pathlib import Path
from typing import NamedTuple

import torch.distributed as dist

from tests.integrations.spying import recording

STEPS = 5  # In an epoch.


class Story(NamedTuple):
    """A run of three epochs. `saved_after` and `crash_after` count batches."""

    library: str
    saved_after: int
    crash_after: int
    options: dict


MOMENTS = {"first_epoch": 3, "epoch_end": STEPS, "second_epoch": STEPS + 2}
STORIES = {
    f"{library}-{moment}": Story(library, batches, batches + 1, {"save_every": batches})
    for library in ("lightning", "transformers")
    for moment, batches in MOMENTS.items()
} | {
    # This example counts its steps from each epoch's start.
    "accelerate-first_epoch": Story("accelerate", 3, 4, {"save_every": 3}),
    "accelerate-epoch_end": Story("accelerate", 5, 6, {"save_every": 5}),
    "accelerate-second_epoch": Story("accelerate", 8, 9, {"save_every": 3}),
    # An epoch's updates take 2, 2 and 1 batches.
    "transformers-accumulating": Story("transformers", 7, 8, {"save_every": 4, "accumulation": 2}),
    "transformers-accumulating_to_the_end": Story(
        "transformers", 5, 6, {"save_every": 3, "accumulation": 2}
    ),
}


class Crash(Exception):
    pass


def crash():
    raise Crash


def is_installed(library):
    needs = {library, "accelerate"} if library == "transformers" else {library}
    return all(map(importlib.util.find_spec, needs))


def play(story, data, folder):
    example = importlib.import_module(f"with_{story.library}")
    for run, stop_after in {"crashed": story.crash_after, "resumed": None}.items():
        with contextlib.suppress(Crash), recording(folder / run, stop_after, crash):
            example.main(str(data), str(folder / "output"), epochs=3, **story.options)
        dist.barrier()


if __name__ == "__main__":
    folder = Path.cwd()
    for name, story in STORIES.items():
        if is_installed(story.library):
            play(story, folder / "data", folder / name)
    dist.destroy_process_group()
