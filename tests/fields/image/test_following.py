"""Masks and other pictures that follow an image."""

import warnings

import numpy as np
import PIL.Image
import PIL.ImageDraw
import pytest
import torch
from torchvision import tv_tensors
from torchvision.transforms import v2

import mmload
from mmload import Affine, Image
from tests.fields.pictures import assert_aligned, ramps, ramps_jpeg
from tests.making import encoded, load_all

RANDOM = {"size": (20, 24), "crop": "random_resized", "scale": (0.3, 1), "flip": True}
GEOMETRIES = [
    RANDOM,
    {"size": 20, "crop": "random", "resize": 30, "flip": True},
    {"size": 30, "resize": 21, "flip": True},
    {"size": (31, 24), "crop": "pad", "flip": True},
    {"size": (20, 31), "crop": "stretch", "flip": True},
    {**RANDOM, "views": 3},
]
PHOTO, COPY = ramps_jpeg(), encoded(ramps())


def fields(**leader):  # The followers come first, and must still be loaded last.
    return {"copy": Image(follow="image"), "affine": Affine(), "image": Image(**leader)}


def followed(photo=PHOTO, copy=COPY, **leader):
    return load_all([{"image": photo, "copy": copy}] * 4, fields(**leader), threads=0)


def drawn(mode, colours):
    image = PIL.Image.new(mode, (64, 48))
    PIL.ImageDraw.Draw(image).ellipse((8, 6, 40, 30), colours[0])
    PIL.ImageDraw.Draw(image).rectangle((30, 25, 58, 44), colours[1])
    return image


def with_mask(mask, **leader):
    rows = [{"image": encoded(drawn("RGB", ["red", "lime"])), "mask": mask}] * 4
    mask = Image(mode="P", follow="image", fill=255)
    return load_all(rows, {"image": Image(**leader), "mask": mask, "affine": Affine()}, threads=0)


@pytest.mark.parametrize("geometry", GEOMETRIES, ids=str)
@pytest.mark.parametrize("photo", [PHOTO, COPY], ids=["jpeg", "png"])
def test_a_follower_and_the_matrix_take_each_crop(photo, geometry):
    assert_aligned(followed(photo, **geometry))


@pytest.mark.parametrize("kind", [{}, {"progressive": True}, {"keep_rgb": True}], ids=str)
@pytest.mark.parametrize("orientation", [1, 3, 6])
def test_the_source_is_upright_and_unreduced(orientation, kind):
    photo = ramps_jpeg(288, 384, orientation, **kind)
    assert_aligned(followed(photo, ramps_jpeg(288, 384), **RANDOM), 288, 384)


def test_a_follower_is_not_turned_if_its_leader_is_not():
    photo = ramps_jpeg(orientation=3)
    batch = followed(photo, photo, exif=False, **RANDOM)
    assert torch.equal(batch["copy"], batch["image"])


@pytest.mark.parametrize("shape", [(96, 128), (37, 50), (24, 32)])
def test_a_follower_of_another_resolution_is_scaled(shape):
    large = RANDOM | {"size": 96}  # A crop through a follower's pixels errs by part of an output's.
    assert_aligned(followed(copy=encoded(ramps(*shape)), **large))


def test_without_a_size_a_follower_takes_its_leaders():
    batch = followed(copy=encoded(ramps(24, 32)), flip=True)
    assert [copy.shape for copy in batch["copy"]] == [(3, 48, 64)] * 4


def test_a_leaders_transform_comes_after_what_is_followed():
    assert_aligned(followed(transform=torch.clone, **RANDOM))


@pytest.mark.parametrize("geometry", [RANDOM, GEOMETRIES[2], GEOMETRIES[5]], ids=str)
def test_the_memory_cache_changes_nothing(geometry):
    rows = [{"image": photo, "copy": COPY} for photo in (PHOTO, ramps_jpeg(288, 384), COPY)]
    cache, expected = mmload.Cache(memory="8MB"), load_all(rows, fields(**geometry), threads=0)
    for _ in range(2):
        batch = load_all(rows, fields(**geometry), cache=cache, threads=0)
        assert all(torch.equal(batch[name], expected[name]) for name in expected)


@pytest.mark.filterwarnings("ignore:This batch has stand-ins")
def test_a_stand_in_brings_its_own_crop():
    rows = [{"image": PHOTO, "copy": copy} for copy in (COPY, b"bad", COPY)]
    assert_aligned(load_all(rows, fields(**RANDOM), on_error="replace", max_error_rate=1))


@pytest.mark.parametrize("options", [{}, {"transform": torch.clone}, {"stack": True}])
def test_the_follower_of_a_missing_image_is_zeros(options):
    rows = [{"image": PHOTO, "copy": COPY}, {"image": None, "copy": COPY}]
    own = {"image": Image("image", size=8, optional=True), "copy": Image(follow="image", **options)}
    assert load_all(rows, own)["copy"].flatten(1).any(1).tolist() == [1, 0]


@pytest.mark.parametrize("mode", ["L", "P"])
def test_a_mask_covers_the_drawn_shapes(mode):
    mask = drawn("L", [1, 2])
    if mode == "P":
        mask.putpalette([9] * 9)
    batch = with_mask(encoded(mask), **RANDOM | {"size": 64})
    red, green = (batch["image"][:, :2] > 127).unbind(1)
    assert (batch["mask"][:, 0] == red + 2 * green).float().mean() > 0.99


def test_a_mask_is_padded_with_its_own_fill():
    batch = with_mask(encoded(drawn("L", [1, 2])), size=64, crop="pad")
    assert (batch["mask"][:, :, :8] == 255).all()
    assert not batch["image"][:, :, :8].any()


def test_a_mask_matches_torchvision():
    mask = np.array(drawn("L", [1, 2]))
    batch, nearest = with_mask(mask, **RANDOM), v2.InterpolationMode.NEAREST_EXACT
    for got, matrix in zip(batch["mask"], batch["affine"].double().numpy(), strict=True):
        corners = (np.array([[0, 0], [24, 20]]) - matrix[:, 2]) / matrix.diagonal()
        (left, top), (right, bottom) = np.sort(corners, 0).round().astype(int).tolist()
        cut = v2.functional.crop(tv_tensors.Mask(mask[None]), top, left, bottom - top, right - left)
        expected = v2.functional.resize_image(cut, [20, 24], nearest)
        assert (got == (expected.flip(-1) if matrix[0, 0] < 0 else expected)).float().mean() > 0.97


def test_a_follower_of_another_shape_is_an_error():
    with pytest.raises(mmload.SampleError, match=r"48 x 48.*'image' \(64 x 48\)"):
        followed(copy=ramps(48, 48), size=8)


def test_a_mask_of_the_stored_photo_gets_advice_that_works():
    photo, stored = ramps_jpeg(orientation=6), ramps(64, 48)
    with pytest.raises(mmload.SampleError, match="give 'image' exif=False"):
        followed(photo, stored, size=8)
    followed(photo, stored, size=8, exif=False)


@pytest.mark.parametrize(
    "option",
    [{"size": 8}, {"crop": "pad"}, {"flip": True}, {"views": 2}, {"many": True}, {"scale": (1, 1)}],
    ids=str,
)
def test_a_follower_has_no_geometry_of_its_own(option):
    with pytest.raises(ValueError, match=f"Leave out {next(iter(option))}="):
        Image(follow="image", **option)


@pytest.mark.parametrize("leader", ["imgae", "mask", "copy", "several", "key"])
def test_a_leader_is_one_image_that_follows_none(leader):
    others = {"several": Image(many=True), "key": mmload.Key(), "mask": Image(follow=leader)}
    with pytest.raises(ValueError, match=f"follow='{leader}' must name.*has: '?image'?.$"):
        load_all([{"image": PHOTO}], fields() | others)


@pytest.mark.parametrize(
    ("image", "mask", "count"),
    [
        (RANDOM, {"size": 8}, 1),
        ({"flip": True}, {}, 1),
        (RANDOM, {"follow": "image"}, 0),
        ({"follow": "mask"}, RANDOM, 0),
        ({"size": 8}, {"size": 8}, 0),
    ],
    ids=str,
)
def test_a_mask_that_is_augmented_apart_warns_once(image, mask, count):
    rows = [{"image": PHOTO, "mask": ramps()[..., 0]}] * 2
    with warnings.catch_warnings(record=True, action="always") as caught:
        load_all(rows, {"image": Image(**image), "mask": Image(mode="P", **mask)})
    assert ["follow='image'" in str(each.message) for each in caught] == [True] * count
    assert all(each.filename.endswith("making.py") for each in caught)
