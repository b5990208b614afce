import io

import numpy as np
import PIL.Image
import PIL.ImageOps
import pytest
import torch
from torchvision import transforms

import mmload
from tests.fields.pictures import assert_close, assert_same, detailed, load
from tests.making import encoded, load_all

SHAPES = [(120, 160), (161, 97), (20, 27), (9, 400)]
INTERPOLATIONS = ["bilinear", "bicubic", "lanczos", "nearest"]


def evaluation_recipe(image, resize, size, interpolation="bilinear"):
    scale = transforms.Resize(resize, transforms.InterpolationMode(interpolation))
    return transforms.CenterCrop(size)(scale(image))


def boxes(height, width, count, **options):
    """Return the top, left, height and width of random crops, read from a map of positions."""
    rows = [{"map": np.arange(height * width, dtype=np.int32).reshape(height, width)}] * count
    field = mmload.Image(mode="P", dtype="int32", **options)
    maps = load_all(rows, {"map": field})["map"].numpy()
    top, left = np.divmod(maps[:, 0, 0, 0], width)
    bottom, right = np.divmod(maps[:, 0, -1, -1], width)
    return np.stack([top, left, bottom - top + 1, right - left + 1], axis=1)


@pytest.mark.corpus("photos/")
def test_a_photo_matches_torchvisions_evaluation_recipe(facts):
    with PIL.Image.open(facts["file"]) as image:
        expected = evaluation_recipe(image.convert("RGB"), 256, 224)
    assert_close(load(facts["file"].read_bytes(), size=224, resize=256), expected)


@pytest.mark.parametrize("interpolation", INTERPOLATIONS)
@pytest.mark.parametrize("shape", SHAPES)
def test_a_centre_crop_matches_torchvision(shape, interpolation):
    pixels = detailed(*shape)
    expected = evaluation_recipe(PIL.Image.fromarray(pixels), 40, 33, interpolation)
    assert_close(load(pixels, size=33, resize=40, interpolation=interpolation), expected)


@pytest.mark.parametrize(("size", "resize"), [(32, 32), ((30, 20), 30), ((30, 80), 60)])
def test_by_default_the_picture_just_covers_the_size(size, resize):
    expected = evaluation_recipe(PIL.Image.fromarray(detailed()), resize, size)
    assert_close(load(detailed(), size=size), expected)


def test_a_resize_below_the_size_is_padded_as_torchvision_pads():
    expected = evaluation_recipe(PIL.Image.fromarray(detailed()), 30, 45)
    assert_close(load(detailed(), size=45, resize=30), expected)


def test_resize_alone_keeps_the_proportions():
    expected = transforms.Resize(50)(PIL.Image.fromarray(detailed()))
    assert_close(load(detailed(), resize=50), expected)


@pytest.mark.parametrize("interpolation", INTERPOLATIONS)
def test_stretch_matches_pillow(interpolation):
    resample = PIL.Image.Resampling[interpolation.upper()]
    expected = PIL.Image.fromarray(detailed()).resize((30, 50), resample)
    actual = load(detailed(), size=(50, 30), crop="stretch", interpolation=interpolation)
    assert_close(actual, expected)


@pytest.mark.parametrize("shape", [(120, 180), (180, 120)])
def test_pad_matches_pillow(shape):
    image = PIL.Image.fromarray(detailed(*shape))
    expected = PIL.ImageOps.pad(image, (48, 48), PIL.Image.BILINEAR, color=(7, 7, 7))
    assert_close(load(detailed(*shape), size=48, crop="pad", fill=7), expected)


@pytest.mark.parametrize("crop", ["center", "random", "random_resized", "pad", "stretch"])
@pytest.mark.parametrize("shape", [(1, 1), (1, 900), (900, 1)])
def test_every_crop_gives_the_size_from_a_sliver(shape, crop):
    file = encoded(detailed(*shape), "JPEG")
    assert load(file, size=(8, 12), crop=crop, flip=1).shape == (8, 12, 3)


def test_a_random_resized_crop_is_its_box_resized():
    options = {"size": 64, "crop": "random_resized"}
    rows = [{"map": detailed(48, 60)}] * 8
    images = load_all(rows, {"map": mmload.Image(**options)})["map"].permute(0, 2, 3, 1).numpy()
    whole = PIL.Image.fromarray(detailed(48, 60))
    for image, box in zip(images, boxes(48, 60, 8, **options), strict=True):
        assert_close(image, transforms.functional.resized_crop(whole, *box, (64, 64)))


def test_a_random_crop_reaches_every_offset():
    found = boxes(8, 9, 300, size=6, resize=8, crop="random")
    assert set(map(tuple, found)) == {(top, left, 6, 6) for top in range(3) for left in range(4)}


@pytest.mark.parametrize(
    ("shape", "scale", "ratio"),
    [
        ((48, 64), (0.08, 1), (3 / 4, 4 / 3)),
        ((64, 30), (0.5, 0.9), (0.5, 2)),
        ((4, 64), (0.9, 1), (3 / 4, 4 / 3)),  # No draw fits.
    ],
)
def test_random_boxes_are_distributed_as_torchvisions(shape, scale, ratio):
    count = 1000
    ours = boxes(*shape, count, size=65, crop="random_resized", scale=scale, ratio=ratio)
    torch.manual_seed(0)
    draw, image = transforms.RandomResizedCrop.get_params, torch.empty(1, *shape)
    theirs = np.array([draw(image, scale, ratio) for _ in range(count)])
    levels = np.arange(65)[:, None, None]
    distance = np.abs((ours <= levels).mean(1) - (theirs <= levels).mean(1)).max()
    assert distance < 1.95 * (2 / count) ** 0.5  # Kolmogorov-Smirnov, at p = 0.001.


@pytest.mark.parametrize("mode", ["RGB", "L", "RGBA"])
def test_flip_mirrors_left_and_right(mode):
    assert_same(load(detailed(), mode=mode, flip=1), load(detailed(), mode=mode)[:, ::-1])


@pytest.mark.parametrize(("flip", "share"), [(False, 0), (True, 0.5), (0.2, 0.2)])
def test_flip_mirrors_its_share(flip, share):
    rows = [{"image": np.array([[0, 1]], np.uint8)}] * 600
    images = load_all(rows, {"image": mmload.Image(size=(1, 2), mode="L", flip=flip)})["image"]
    assert images[:, 0, 0, 0].float().mean() == pytest.approx(share, abs=0.07)


def test_two_fields_on_one_part_are_cropped_independently():
    field = mmload.Image("image", size=16, crop="random_resized")
    batch = load_all([{"image": detailed()}], {"a": field, "b": field})
    assert not torch.equal(batch["a"], batch["b"])


@pytest.mark.parametrize("crop", ["center", "random", "random_resized", "pad", "stretch"])
@pytest.mark.parametrize("size", [4, 16, 32, 80])
def test_a_large_jpeg_matches_its_full_decode(crop, size):
    file = encoded(detailed(768, 1024), "JPEG", quality=92)
    full = np.array(PIL.Image.open(io.BytesIO(file)))
    assert_close(load(file, size=size, crop=crop), load(full, size=size, crop=crop))


@pytest.mark.corpus("photos/")
def test_a_large_mosaic_of_a_photo_matches_its_full_decode(facts):
    with PIL.Image.open(facts["file"]) as image:
        mosaic = np.tile(image.convert("RGB"), (4, 4, 1))[:768, :1024]
    file = encoded(mosaic, "JPEG", quality=92)
    full = np.array(PIL.Image.open(io.BytesIO(file)))
    for options in ({"size": 32}, {"size": 48}, {"size": 32, "crop": "random_resized"}):
        assert_close(load(file, **options), load(full, **options))
