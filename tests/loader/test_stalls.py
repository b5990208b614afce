"""A stall in the user's code is logged, wherever that code runs."""

import threading

import pytest

import mmload
from tests.watching import PATIENCE, when_logged

ROWS = [{"n": number} for number in range(3)]


@pytest.fixture
def dawdle():
    """A function that gives its argument back once mmload has logged, and keeps the `log`."""
    logged = threading.Event()

    def dawdle(value):
        assert logged.wait(PATIENCE)
        return value

    with when_logged(lambda: "in dawdle" in dawdle.log[-1] and logged.set()) as dawdle.log:
        yield dawdle


def loader(data=None, field=None, **options):
    data, fields = data or mmload.Dataset(ROWS), {"n": field or mmload.Value()}
    return mmload.Loader(data, fields, threads=1, stall_warning=0.01, **options)


def at_row_1(function):
    return lambda row: function(row) if row["n"] == 1 else row


CASES = {
    "field": (
        lambda f: loader(field=mmload.Value(transform=lambda n: f(n) if n == 1 else n)),
        "sample '1'",
    ),
    "transform": (lambda f: loader(transform=at_row_1(f), batch_size=3), "sample '1'"),
    "collate": (lambda f: loader(collate=f, batch_size=3), "samples '0', '1', '2'"),
    "batch_transform": (lambda f: loader(batch_transform=f, batch_size=2), "samples '0', '1'"),
    "map": (lambda f: loader(mmload.Dataset(ROWS).map(at_row_1(f)), batch_size=3), "sample '1'"),
    "filter": (lambda f: loader(mmload.Stream(ROWS).filter(at_row_1(f))), "sample '1'"),
    "sampler": (lambda f: loader(batch_sampler=lambda *_: f([[0]])), "'order'"),
    "sampler in len": (lambda f: list(loader(batch_sampler=lambda *_: f([[0]]))), "'order'"),
}


@pytest.mark.parametrize(("make", "subject"), CASES.values(), ids=CASES)
def test_a_stall_is_logged_once_with_its_key_and_stack(dawdle, make, subject):
    for _ in make(dawdle):
        pass
    (message,) = (each for each in dawdle.log if "in dawdle" in each)
    assert subject in message.partition("\n")[0]
