"""`transform`, `optional` and `many`, on each kind of field."""

import functools
import itertools

import numpy as np
import pytest
import torch
from torchvision.transforms import v2

import mmload
from mmload.testing import make_audio
from tests.making import jpeg, load_all

STACKED = {
    "Image": (functools.partial(mmload.Image, size=8), jpeg()),
    "normalised Image": (functools.partial(mmload.Image, size=8, normalize=(0.5, 0.5)), jpeg()),
    "Label": (mmload.Label, 3),
    "Value": (mmload.Value, 0.5),
    "Array": (mmload.Array, np.ones(2)),
}
LISTED = {
    "unsized Image": (mmload.Image, jpeg()),
    "Text": (mmload.Text, "a cat"),
    "Bytes": (mmload.Bytes, b"abc"),
    "Field": (functools.partial(mmload.Field, "json"), b'"a"'),
}


def each_of(kinds):
    return pytest.mark.parametrize(("kind", "cell"), kinds.values(), ids=kinds)


def batch_of(cells, field, **options):
    return load_all([{"x": cell} for cell in cells], {"x": field}, **options)


def assert_equal(actual, expected):
    if torch.is_tensor(expected):
        torch.testing.assert_close(torch.as_tensor(actual), expected, check_dtype=False)
    else:
        assert actual == expected


@each_of(STACKED | LISTED)
def test_a_missing_part_is_a_sample_error(kind, cell):
    with pytest.raises(mmload.SampleError, match="optional=True"):
        batch_of([cell, None], kind())


@each_of(STACKED)
def test_an_optional_part_is_zeros_in_a_stack(kind, cell):
    batch = batch_of([None, cell], kind(optional=True))
    assert batch["x_present"].tolist() == [False, True]
    assert not batch["x"][0].any()
    assert_equal(batch["x"][1], batch_of([cell], kind())["x"][0])


@each_of(LISTED)
def test_an_optional_part_is_none_in_a_list(kind, cell):
    batch = batch_of([None, cell], kind(optional=True))
    assert batch["x_present"].tolist() == [False, True]
    assert batch["x"][0] is None


@pytest.mark.parametrize("options", [{}, {"transform": lambda value: value}])
@each_of({name: STACKED[name] for name in ("Image", "normalised Image", "Label")})
def test_a_stack_keeps_its_form_when_every_part_is_missing(kind, cell, options):
    field = kind(optional=True, **options)
    expected = torch.zeros_like(batch_of([cell], field)["x"])
    torch.testing.assert_close(batch_of([None], field)["x"], expected)


@each_of(STACKED | LISTED)
def test_many_gives_a_list_for_each_sample(kind, cell):
    two, none, missing = batch_of([[cell, cell], [], None], kind(many=True, optional=True))["x"]
    assert (len(two), none, missing) == (2, [], None)
    assert_equal(two[1], batch_of([cell], kind())["x"][0])


@each_of(STACKED | LISTED | {"Key": (mmload.Key, 0), "Valid": (mmload.Valid, 0)})
def test_a_transform_replaces_the_value(kind, cell):
    assert batch_of([cell], kind(transform=lambda value: "new"))["x"] == ["new"]


@each_of(STACKED | LISTED)
def test_rng_depends_on_the_seed_and_the_sample(kind, cell):
    field = kind(transform=lambda value, rng: rng.random())
    first, again, other = (batch_of([cell] * 2, field, seed=s)["x"].tolist() for s in (1, 1, 2))
    assert first == again
    assert len({*first, *other}) == 4


def test_each_of_many_has_its_own_randomness():
    field = mmload.Value(many=True, transform=lambda value, rng: rng.random())
    assert len(set(batch_of([[0, 0, 0]], field)["x"][0])) == 3


def test_a_v2_random_transform_is_the_same_on_any_threads():
    augment = v2.Compose([v2.RandAugment(), v2.ColorJitter(0.5), v2.RandomErasing()])
    field = mmload.Image(size=16, transform=augment)
    alone, threaded = (batch_of([jpeg()] * 8, field, threads=n)["x"] for n in (0, 3))
    assert torch.equal(alone, threaded)
    assert not torch.equal(alone[0], alone[1])


def test_a_transform_leaves_torchs_global_generator_alone():
    before = torch.get_rng_state()
    batch_of([jpeg()], mmload.Image(transform=v2.ColorJitter(0.5)), threads=0)
    assert torch.equal(torch.get_rng_state(), before)


@each_of(STACKED | LISTED)
def test_a_transforms_own_exception_is_never_skipped(kind, cell):
    with pytest.raises(ZeroDivisionError, match="sample '0', field 'x'"):
        batch_of([cell], kind(transform=lambda value: 1 / 0), on_error="skip")


@pytest.mark.filterwarnings("ignore:The type of field")
@each_of(STACKED | {"Audio": (mmload.Audio, make_audio(duration=0.01))})
def test_a_transforms_none_is_not_a_zero(kind, cell):
    def every_other(value):
        return next(keeps) and value

    keeps = itertools.cycle([None, True])
    by_field = batch_of([cell] * 2, kind(transform=every_other), threads=0)["x"]
    by_loader = batch_of(
        [cell] * 2, kind(), threads=0, transform=lambda s: dict.fromkeys("xy", every_other(s["x"]))
    )
    for found in (by_field, by_loader["x"], by_loader["y"]):
        assert found[0] is None
        assert_equal(found[1], batch_of([cell], kind())["x"][0])


def test_pictures_that_the_loaders_transform_resizes_stack_on_request():
    files, resize = [jpeg(), jpeg(height=20)], v2.Resize((8, 8))
    listed, stacked = (
        batch_of(files, mmload.Image(stack=stack), transform=lambda sample: resize(sample))["x"]
        for stack in (None, True)
    )
    assert isinstance(listed, list)
    assert torch.equal(stacked, torch.stack(listed))


def test_pictures_of_one_size_make_a_list_on_request():
    listed, stacked = (
        batch_of([jpeg()], mmload.Image(size=8, stack=s))["x"] for s in (False, None)
    )
    assert isinstance(listed, list)
    assert torch.equal(stacked, torch.stack(listed))
