"""Several views of one picture, and several fields on one part."""

import numpy as np
import pytest
import torch

import mmload
from mmload import Image
from tests.fields.pictures import ramps_jpeg
from tests.making import encoded, jpeg, load_all, picture, write_files

RANDOM = {"crop": "random_resized", "scale": (0.3, 1), "flip": True}
IN_PYTHON = {"keep_rgb": True, "subsampling": 0}  # The native core declines such a JPEG.
FILES = [jpeg(), jpeg(1, 288, 384), jpeg(2, **IN_PYTHON), encoded(picture(288, 384))]
ROWS = [{"image": file} for file in FILES]


def erase(image):
    return image.zero_()


def views(**options):
    return load_all(ROWS, {"image": Image(size=(8, 12), views=3, **RANDOM, **options)})["image"]


def test_each_view_is_augmented_on_its_own():
    batch = views()
    assert batch.shape == (4, 3, 3, 8, 12)
    assert len(batch.flatten(0, 1).unique(dim=0)) == 12


@pytest.mark.parametrize("options", [{"transform": torch.clone}, {"dtype": torch.int16}])
def test_views_are_the_same_in_the_loop_over_samples(options):
    assert (views(**options) == views()).all()


def test_a_transform_gets_each_view_with_a_generator_of_its_own():
    batch = views(transform=lambda image, rng: rng.random(1))
    assert (batch.shape, len(batch.unique())) == ((4, 3, 1), 12)


def test_a_transform_may_change_an_uncropped_view_in_place():
    field = Image(views=2, transform=lambda image: image.add_(1))
    first, second = load_all(ROWS[:1], {"image": field})["image"][0]
    assert torch.equal(first, second)


@pytest.mark.parametrize("options", [{}, {"dtype": torch.float16}], ids=str)
def test_missing_views_are_zeros(options):
    field = Image("image", size=8, views=2, optional=True, **options)
    batch = load_all([{"image": None}], {"image": field})
    assert (batch["image"].shape, batch["image"].any()) == ((1, 2, 3, 8, 8), False)


@pytest.mark.parametrize("cache", [None, "8MB"])
def test_adding_a_field_changes_no_others_pixels(tmp_path, cache):
    files = {f"{n}.jpg": FILES[n % 4] for n in range(11)}  # More than are decoded at once.
    dataset = mmload.Dataset(write_files(tmp_path, files))
    fields = {
        "erased": Image(transform=erase, stack=False),
        "large": Image(size=40, views=2, **RANDOM),
        "small": Image(size=8, **RANDOM),
        "centre": Image(size=40, flip=True, normalize=(0.5, 0.5)),
        "grey": Image(size=8, mode="L"),
    }
    alone = {name: load_all(dataset, {name: field})[name] for name, field in fields.items()}
    cache = cache and mmload.Cache(memory=cache)
    for _ in range(2):
        together = load_all(dataset, fields, cache=cache, threads=0)
        for name, expected in alone.items():
            assert all(map(torch.equal, together[name], expected))


def test_fields_on_one_part_share_a_decode():
    decoded = []

    class Plugin:
        @mmload.hookimpl
        def mmload_decoders(self):
            def decode(data):
                decoded.append(data)
                return np.zeros((9, 9, 3), np.uint8)

            return [mmload.Decoder(name="own", modality="image", magic=b"OWN", decode=decode)]

    fields = {
        "affine": mmload.Affine("local"),
        "follower": Image("image", follow="local"),
        "global": Image("image", size=8, views=2, **RANDOM),
        "local": Image("image", size=4, views=8, **RANDOM),
    }
    batch = load_all([{"image": b"OWN"}] * 3, fields, plugins=[Plugin()])
    assert (len(decoded), batch["follower"].shape) == (3, (3, 8, 3, 4, 4))


def test_files_that_one_cell_names_are_not_taken_for_one_part(tmp_path):
    write_files(tmp_path, {"a.jpg": FILES[0], "b.jpg": FILES[1], "c.png": FILES[3]})
    dataset = mmload.Dataset([{"files": ["a.jpg", "b.jpg", "c.png"]}], root=tmp_path)
    fields = {f"view{n}": Image(f"files:{n}", size=64) for n in range(3)}
    together = load_all(dataset, fields)
    for name, field in fields.items():
        assert torch.equal(together[name], load_all(dataset, {name: field})[name])


def test_a_follower_that_is_not_turned_takes_no_upright_picture():
    fields = {
        "image": Image(exif=False),
        "upright": Image("image"),
        "copy": Image("image", follow="image"),
    }
    batch = load_all([{"image": ramps_jpeg(orientation=3)}], fields)
    assert torch.equal(batch["copy"][0], batch["image"][0])


def test_a_bad_file_fails_only_its_own_row():
    rows = [*ROWS, {"image": jpeg()[:-200]}]
    fields = {"a": Image("image", size=8, views=2), "b": Image("image", size=4)}
    batch = load_all(rows, fields, on_error="skip", max_error_rate=1)
    assert len(batch["a"]) == len(batch["b"]) == 4
