"""A batch is the user's, and memory is bounded."""

import threading
import weakref

import numpy as np
import pytest
import torch

import mmload
from tests.making import jpeg
from tests.watching import PATIENCE, no_garbage_collection

ROWS = [{"image": jpeg(seed)} for seed in range(24)]


def large_batches(rows=ROWS, **options):
    """Return a loader whose batches are large enough for their memory to be reused."""
    fields = {"image": mmload.Image(size=256)}
    return mmload.Loader(mmload.Dataset(rows), fields, batch_size=2, **options)


@pytest.mark.parametrize(
    ("output", "keep"),
    [
        ("torch", lambda images: images),
        ("torch", lambda images: images[1, :, ::2]),
        ("torch", lambda images: images.numpy()[1]),
        ("torch", torch.from_dlpack),
        ("numpy", lambda images: images[1].T),
        ("numpy", memoryview),
    ],
)
def test_what_is_kept_of_a_batch_is_never_overwritten(output, keep):
    with large_batches(output=output, shuffle=True) as loader:
        views = (keep(batch["image"]) for _ in range(2) for batch in loader)
        kept = [(view, np.asarray(view).copy()) for n, view in enumerate(views) if n % 3 == 0]
    assert all(np.array_equal(view, copy) for view, copy in kept)


def test_an_idle_consumer_stops_the_work_ahead(numbers):
    seen = []
    batches = iter(numbers(5000, batch_size=4, threads=2, transform=lambda s: seen.append(0) or s))
    next(batches)
    list(numbers(200, threads=2))  # Time enough for the first to run away, if it could.
    assert len(seen) <= 40


class Witness:
    """Makes values for batches, and tells when they have all been freed."""

    def __init__(self):
        self.made = threading.Semaphore(0)
        self._freed = []

    def __call__(self, _):
        value, freed = np.array(None), threading.Event()
        weakref.finalize(value, freed.set)
        self._freed.append(freed)
        self.made.release()
        return value

    def all_freed(self):
        return all(freed.wait(PATIENCE) for freed in self._freed)


@pytest.mark.parametrize("bad", [{"image": b"corrupt"}, {"image": "missing.jpg"}, {}], ids=str)
def test_batches_with_skipped_samples_are_freed_at_once(bad, threads, tmp_path):
    witness = Witness()
    dataset = mmload.Dataset([ROWS[0], bad, ROWS[1]], root=tmp_path)
    fields = {"image": mmload.Image(size=8), "witness": mmload.Key(transform=witness)}
    loader = mmload.Loader(dataset, fields, batch_size=3, on_error="skip", threads=threads)
    with no_garbage_collection(), loader:
        list(loader)
        assert witness.all_freed()


def test_the_work_ahead_of_an_abandoned_loop_is_freed_at_once(numbers):
    witness = Witness()
    loader = numbers(100, fields={"witness": mmload.Key(transform=witness)}, threads=2)
    with no_garbage_collection():
        batches = iter(loader)
        next(batches)
        assert all(witness.made.acquire(timeout=PATIENCE) for _ in range(5))
        batches.close()
        assert witness.all_freed()
