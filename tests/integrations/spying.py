"""Records what an unchanged example decodes and trains on, by the samples' labels."""

import contextlib
import functools
import json
import os
from unittest import mock

import torch

import mmload


@contextlib.contextmanager
def recording(folder, stop_after=None, stop=None):
    """Log this rank's samples, and call `stop` in place of the step after `stop_after`."""
    folder.mkdir(parents=True, exist_ok=True)
    cross_entropy, steps = torch.nn.functional.cross_entropy, 0

    def log(kind, labels):
        with (folder / f"{kind}-{os.environ['RANK']}.jsonl").open("a") as file:
            file.write(json.dumps(labels) + "\n")

    def loss(logits, labels, **options):
        nonlocal steps
        if steps == stop_after:
            stop()
        steps += 1
        log("trained", labels.tolist())
        return cross_entropy(logits, labels, **options)

    def transform(sample, rng):
        log("decoded", int(sample.get("label", sample.get("labels"))))
        return sample

    with (
        mock.patch("torch.nn.functional.cross_entropy", loss),
        mock.patch("mmload.Loader", functools.partial(mmload.Loader, transform=transform)),
    ):
        yield


def recorded(folder, kind):
    """Return a list for each rank: of its batches if `"trained"`, its samples if `"decoded"`."""
    files = sorted(folder.glob(f"{kind}-*.jsonl"))
    return [list(map(json.loads, file.read_text().splitlines())) for file in files]


def samples(ranks, start=0, stop=None):
    """Return the sorted samples of some steps, over all ranks."""
    return sorted(each for batches in ranks for batch in batches[start:stop] for each in batch)
