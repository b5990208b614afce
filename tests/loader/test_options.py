"""Mistakes are refused at construction."""

import pytest

import mmload


@pytest.mark.parametrize(
    "options",
    [
        {"batch_size": 0},
        {"batch_size": 1.5},
        {"seed": None},
        {"threads": -1},
        {"threads": "all"},
        {"output": "jax"},
        {"on_error": "ignore"},
        {"max_error_rate": 10},
        {"stall_warning": 0},
        {"transform": "flip"},
        {"drop_last": True, "pad_last": True},
        {"fields": {"image": mmload.Image}},
    ],
    ids=str,
)
def test_the_error_names_the_option(numbers, options):
    with pytest.raises((TypeError, ValueError), match=next(iter(options))):
        numbers(1, **options)


def test_bare_rows_are_pointed_to_dataset():
    with pytest.raises(TypeError, match=r"mmload\.Dataset"):
        mmload.Loader([{"n": 1}], {"n": mmload.Value()})
