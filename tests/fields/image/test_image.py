import io

import numpy as np
import PIL.Image
import PIL.ImageOps
import pytest
import torch
from torchvision.transforms import functional, v2

import mmload
from tests.fields.pictures import assert_close, assert_same, assert_same_floats, detailed, load
from tests.making import encoded, jpeg, load_all, picture

IMAGENET = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)
CLEAR_RED = np.full((2, 2, 4), (255, 0, 0, 0), np.uint8)


def column(cells, **options):
    return load_all([{"image": cell} for cell in cells], {"image": mmload.Image(**options)})[
        "image"
    ]


def test_with_a_size_pictures_stack():
    images = column([jpeg(), jpeg(height=90)], size=(16, 24))
    assert (images.shape, images.dtype) == ((2, 3, 16, 24), torch.uint8)


def test_without_a_size_pictures_are_a_list():
    images = column([jpeg(), jpeg()])
    assert isinstance(images, list)
    assert [image.shape for image in images] == [(3, 48, 64)] * 2


@pytest.mark.parametrize("mode", ["RGB", "L", "RGBA"])
@pytest.mark.parametrize("stored", ["RGB", "L", "P", "1", "LA", "RGBA"])
@pytest.mark.parametrize("size", [None, 24])
def test_modes_convert_as_in_pillow(stored, mode, size):
    image = PIL.Image.fromarray(picture(48, 48)).convert(stored)
    expected = image.convert(mode).resize((size or 48,) * 2, PIL.Image.BILINEAR)
    assert_close(load(encoded(image), mode=mode, size=size), expected)


@pytest.mark.parametrize(
    ("options", "colour"),
    [
        ({}, [255, 255, 255]),
        ({"background": None}, [255, 0, 0]),
        ({"background": 9}, [9, 9, 9]),
        ({"background": (1, 2, 3)}, [1, 2, 3]),
        ({"background": "blue"}, [0, 0, 255]),
        ({"mode": "RGBA"}, [255, 0, 0, 0]),
    ],
)
def test_the_background_shows_through_transparency(options, colour):
    assert load(encoded(CLEAR_RED), **options)[0, 0].tolist() == colour


@pytest.mark.parametrize("dtype", [None, torch.float16, torch.bfloat16, torch.float64])
@pytest.mark.parametrize("options", [{}, {"size": (48, 64)}, {"transform": lambda image: image}])
def test_normalize_matches_torchvision(options, dtype):
    (image,) = column([picture()], normalize=IMAGENET, dtype=dtype, **options)
    expected = functional.normalize(functional.to_tensor(picture()), *IMAGENET)
    assert_same_floats(image, expected.to(dtype or torch.float32))


@pytest.mark.parametrize("dtype", [torch.float32, np.float32, "float32"])
def test_floats_run_from_zero_to_one(dtype):
    (image,) = column([picture()], size=(48, 64), dtype=dtype)
    assert_same_floats(image, functional.to_tensor(picture()))


def test_floats_from_a_transform_are_not_scaled_twice():
    to_float = v2.ToDtype(torch.float32, scale=True)
    actual = column([picture()], size=16, normalize=IMAGENET, transform=to_float)
    assert_same_floats(actual, column([picture()], size=16, normalize=IMAGENET))


def test_a_mask_keeps_its_palette_numbers():
    mask = PIL.Image.fromarray(picture()).quantize(5)
    expected = mask.resize((30, 20), PIL.Image.NEAREST)
    assert_same(load(encoded(mask), mode="P", size=(20, 30), crop="stretch"), expected)


@pytest.mark.parametrize("options", [{}, {"size": 2}, {"pil": True, "transform": lambda x: x}])
@pytest.mark.parametrize("value", [np.uint8(200), np.uint16(1000)])
def test_a_mask_takes_a_wide_dtype(value, options):
    mask = load(encoded(np.full((4, 4), value)), mode="P", dtype=torch.int64, **options)
    assert (mask.dtype, mask.min(), mask.max()) == (np.int64, value, value)


@pytest.mark.parametrize(
    ("pixels", "remedy"), [(np.full((4, 4), 1000, np.uint16), "dtype="), (picture(), "mode='RGB'")]
)
def test_a_mask_is_never_squeezed_to_fit(pixels, remedy):
    with pytest.raises(mmload.SampleError, match=remedy):
        load(encoded(pixels), mode="P")


@pytest.mark.parametrize(
    "cell",
    [jpeg()[:700], encoded(picture())[:200], picture(), PIL.Image.fromarray(picture())],
    ids=["jpeg header", "png header", "array", "pil"],
)
def test_max_pixels_refuses_before_decoding(cell):
    with pytest.raises(mmload.SampleError, match=r"64 x 48.*max_pixels=3_071"):
        load(cell, max_pixels=48 * 64 - 1)


@pytest.mark.parametrize("limit", [48 * 64, None])
def test_max_pixels_admits_up_to_its_limit(limit):
    assert load(jpeg(), max_pixels=limit).shape == (48, 64, 3)


@pytest.mark.parametrize("mode", ["RGB", "L", "P", "1", "LA", "RGBA", "CMYK", "YCbCr", "HSV"])
def test_a_pil_cell_loads_in_any_mode(mode):
    image = PIL.Image.fromarray(picture()).convert(mode)
    assert_same(load(image), image.convert("RGB"))


def test_a_pil_cell_keeps_its_transparent_colour():
    image = PIL.Image.new("P", (2, 2))
    image.info["transparency"] = 0
    assert load(image).min() == 255


@pytest.mark.parametrize("format", ["JPEG", "PNG", "TIFF"])
def test_a_pil_cell_is_turned_upright_once(format):
    exif = PIL.Image.Exif()
    exif[0x0112] = 6
    file = encoded(picture(), format, exif=exif)
    assert_close(load(PIL.Image.open(io.BytesIO(file))), load(file))


def test_a_pil_cell_of_a_cut_file_is_a_sample_error():
    with pytest.raises(mmload.SampleError, match="truncated"):
        load(PIL.Image.open(io.BytesIO(jpeg()[:900])))


def test_rows_may_share_an_unloaded_pil_image():
    file = encoded(detailed(400, 400))
    for image in column([PIL.Image.open(io.BytesIO(file))] * 4):
        assert_same(image.permute(1, 2, 0).numpy(), detailed(400, 400))


def test_an_array_cell_is_safe_from_the_transform():
    pixels = picture()
    load(pixels, transform=torch.Tensor.zero_)
    assert_same(pixels, picture())


@pytest.mark.parametrize(
    "cell", [picture() / 255, picture().transpose(2, 0, 1), np.zeros((0, 4, 3), np.uint8)]
)
def test_an_array_that_is_not_pixels_is_a_sample_error(cell):
    with pytest.raises(mmload.SampleError, match=r"not a uint8 \(H, W, C\) image"):
        load(cell)


def test_the_transform_gets_the_cropped_and_flipped_tensor():
    seen = []
    options = {"size": 16, "flip": 1}
    column([jpeg()], normalize=IMAGENET, transform=lambda x: seen.append(x) or x, **options)
    torch.testing.assert_close(seen[0], column([jpeg()], **options)[0])


def test_pil_hands_the_transform_a_pil_image():
    assert_same(load(picture(), pil=True, transform=PIL.ImageOps.invert), 255 - picture())


def test_a_transform_may_return_several_views():
    (views,) = column([jpeg()], size=16, normalize=IMAGENET, transform=v2.FiveCrop(8))
    assert [(view.shape, view.dtype) for view in views] == [((3, 8, 8), torch.float32)] * 5


@pytest.mark.parametrize(
    ("options", "named"),
    [
        ({"size": 0}, "size"),
        ({"size": 2.5}, "size"),
        ({"size": (1, 2, 3)}, "size"),
        ({"size": 8, "crop": "centre"}, "'center'"),
        ({"crop": "random"}, "size"),
        ({"size": 8, "crop": "pad", "resize": 9}, "resize"),
        ({"scale": (1, 0.5)}, "scale"),
        ({"ratio": (0, 1)}, "ratio"),
        ({"flip": 2}, "flip"),
        ({"interpolation": "cubic"}, "'bicubic'"),
        ({"fill": 256}, "fill"),
        ({"mode": "BGR"}, "'RGB'"),
        ({"max_pixels": 0}, "max_pixels"),
        ({"background": (1, 2)}, "background"),
        ({"normalize": (0.5, 0)}, "normalize"),
        ({"normalize": IMAGENET, "mode": "L"}, "normalize"),
        ({"normalize": IMAGENET, "dtype": torch.uint8}, "normalize"),
        ({"dtype": "int8"}, "dtype"),
        ({"transform": "flip"}, "transform"),
        ({"source": 224}, "keyword"),
    ],
)
def test_a_bad_option_is_named_at_construction(options, named):
    with pytest.raises((ValueError, TypeError), match=named):
        mmload.Image(**options)
