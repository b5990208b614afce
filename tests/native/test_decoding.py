"""The decoder against libjpeg-turbo, bit for bit."""

import io
import itertools

import numpy as np
import PIL.Image
import pytest

from mmload import native
from mmload.native import Status
from tests.native import jpegs, progressive
from tests.native.jpegs import Geometry, by_libjpeg, decode, plan_in, rendered, style

pytestmark = pytest.mark.usefixtures("core")

SIDES = [1, 2, 3, 4, 5, 7, 8, 9, 15, 16, 17, 33]
GEOMETRIES = [
    Geometry((24, 24), "random_resized"),
    Geometry((9, 40), "random_resized", scale=(0.001, 0.1)),
    Geometry((11, 5), "random", resize=70),
    Geometry((20, 20), "center", resize=26),
    Geometry((20, 30), "pad"),
    Geometry((3, 3), "stretch"),
]


def decode_with_every_kernel(*arguments, **options):
    """Return `decode`'s results, once every kind of kernel has given the same ones."""
    before, outcomes = native.core.kernels(), []
    try:
        for kind in ("portable", "avx2", "avx512"):
            native.core.limit_kernels(kind)
            outcomes.append(decode(*arguments, **options))
            np.testing.assert_equal(outcomes[-1], outcomes[0], f"{kind} kernels")
    finally:
        native.core.limit_kernels(before)
    return outcomes[0]


def assert_as_libjpeg(files, geometry=jpegs.WHOLE, look=jpegs.RGB, orientations=None, **options):
    """A partial decode must equal libjpeg's whole one, rendered by the same plan."""
    results = decode_with_every_kernel(files, geometry, look, **options)
    mode = "RGB" if len(look[1]) == 3 else "L"
    for index, (file, (status, row, pixels)) in enumerate(zip(files, results, strict=True)):
        assert status == Status.DONE, index
        whole = by_libjpeg(file, row[11], orientations[index] if orientations else 1, mode)
        assert whole.shape[:2] == tuple(row[12:])
        expected = rendered(whole, plan_in(row), look) if geometry.size else whole
        np.testing.assert_array_equal(pixels, expected, f"file {index}, plan {row}")
    return [row[11] for _, row, _ in results]


@pytest.mark.parametrize("sampling", jpegs.SAMPLINGS)
def test_every_small_size(rng, sampling):
    sizes = itertools.product(SIDES, repeat=2)
    assert_as_libjpeg([jpegs.synthetic(rng, *size, sampling) for size in sizes])


@pytest.mark.parametrize("sampling", jpegs.SAMPLINGS)
@pytest.mark.parametrize("interval", [1, 2, 7, 1000])
def test_restart_intervals(rng, sampling, interval):
    assert_as_libjpeg([jpegs.synthetic(rng, 40, 75, sampling, interval)])


@pytest.mark.parametrize("sampling", jpegs.SAMPLINGS)
def test_progressive_files_with_any_scans(rng, sampling):
    files = [progressive.synthetic(rng, *rng.choice(SIDES, 2), sampling) for _ in range(12)]
    assert_as_libjpeg(files)
    assert_as_libjpeg(files * 4, Geometry((3, 3), "random", resize=17))


@pytest.mark.parametrize("reduction", [2, 4, 8])
@pytest.mark.parametrize("subsampling", ["4:4:4", "4:2:2", "4:2:0"])
def test_reductions_of_progressive_files(rng, subsampling, reduction):
    pixels = jpegs.photo(rng, 15 * reduction, 21 * reduction)
    files = [jpegs.encoded(pixels, subsampling=subsampling, progressive=True)] * 4
    for geometry in (Geometry(resize=5), Geometry((2, 3), "random", resize=5)):
        assert assert_as_libjpeg(files, geometry) == [reduction] * 4


def test_one_code_ends_thousands_of_progressive_blocks():
    pixels = np.full((1500, 1500), 99, np.uint8)
    pixels[-1, -1] = 0
    assert_as_libjpeg([jpegs.encoded(pixels, progressive=True)])


@pytest.mark.parametrize("subsampling", ["4:4:4", "4:2:2", "4:2:0"])
def test_every_quality(rng, subsampling):
    settings = [{"quality": quality, "subsampling": subsampling} for quality in range(1, 101)]
    assert_as_libjpeg([jpegs.any_photo(rng, 35, 50, **each) for each in settings])


def test_every_colour():
    """Each block is flat, so its Cb and Cr come back exactly."""
    cb, cr = np.indices((256, 256), np.uint8)
    pixels = np.dstack([cb * 7 + cr * 3, cb, cr]).repeat(8, 0).repeat(8, 1)
    image = PIL.Image.frombytes("YCbCr", (2048, 2048), pixels.tobytes())
    image.save(file := io.BytesIO(), "JPEG", quality=100, subsampling=0)
    assert_as_libjpeg([file.getvalue()])


@pytest.mark.parametrize("sampling", jpegs.SAMPLINGS)
def test_every_crop_of_a_small_picture(rng, sampling):
    files = [jpegs.synthetic(rng, 37, 37, sampling)] * 150
    for size in [(1, 1), (1, 34), (16, 16), (33, 2)]:
        assert_as_libjpeg(files, Geometry(size, "random", resize=37))


@pytest.mark.parametrize("interval", [0, 5])
@pytest.mark.parametrize("subsampling", ["4:4:4", "4:2:0"])
def test_blocks_outside_the_crop_leave_no_trace_in_it(rng, subsampling, interval):
    """The picture is so wide that whole runs of blocks lie beside the crop."""
    noise = rng.integers(0, 256, (48, 700, 3), np.uint8)
    noise[:, ::2] = 128
    file = jpegs.encoded(noise, subsampling=subsampling, restart_marker_blocks=interval)
    assert_as_libjpeg([file] * 40, Geometry((9, 9), "random", resize=48))


@pytest.mark.parametrize("geometry", GEOMETRIES, ids=str)
@pytest.mark.parametrize("interpolation", ["bilinear", "lanczos", "nearest"])
@pytest.mark.parametrize("channels", [3, 1])
def test_crops_in_every_orientation(rng, geometry, interpolation, channels):
    turns = [*range(1, 9)] * 3
    files = [jpegs.any_photo(rng, *rng.integers(1, 130, 2), orientation=each) for each in turns]
    assert_as_libjpeg(files, geometry, style(interpolation, channels), turns)


def test_the_orientation_can_be_ignored(rng):
    assert_as_libjpeg([jpegs.any_photo(rng, 20, 30, orientation=6)], exif=False)


@pytest.mark.parametrize("sampling", jpegs.SAMPLINGS)
@pytest.mark.parametrize("reduction", [2, 4, 8])
def test_reductions(rng, sampling, reduction):
    sizes = [(15, 15), (15, 21), (17, 16)]
    files = [jpegs.synthetic(rng, h * reduction, w * reduction, sampling) for h, w in sizes]
    for geometry in (Geometry(resize=5), Geometry((2, 3), "random", resize=5)):
        assert assert_as_libjpeg(files * 4, geometry) == [reduction] * 12


@pytest.mark.parametrize("count", range(1, 10))
def test_a_file_does_not_depend_on_its_neighbours(kernels, rng, count):
    files = [jpegs.any_photo(rng, *rng.integers(1, 200, 2)) for _ in range(count)]
    mixed = [each for file in files for each in (file, file[:-30], b"")]
    for file, (status, _, pixels) in zip(files, decode(mixed)[::3], strict=True):
        assert status == Status.DONE
        np.testing.assert_array_equal(pixels, by_libjpeg(file))


def test_coefficients_beyond_any_picture_are_libjpegs_to_decode(rng):
    files = [jpegs.synthetic(rng, 8, 8, "grey", loudness=7 + n % 8) for n in range(200)]
    results = decode_with_every_kernel(files)
    assert {status for status, _, _ in results} == {Status.DONE, Status.UNSUPPORTED}
    assert_as_libjpeg([f for f, each in zip(files, results, strict=True) if each[0] == Status.DONE])


@pytest.mark.corpus("photos/")
def test_a_photo(facts):
    files = [facts["file"].read_bytes()] * 3
    for geometry in (Geometry(), Geometry((224, 224), "random_resized"), Geometry((16, 16))):
        assert_as_libjpeg(files, geometry, exif=False)


@pytest.mark.corpus("image/")
def test_a_corpus_file_is_decoded_right_or_left_to_python(facts):
    ((status, _, pixels),) = decode_with_every_kernel([file := facts["file"].read_bytes()])
    if status == Status.DONE:
        np.testing.assert_array_equal(pixels, by_libjpeg(file, 1, facts["orientation"]))
    else:
        assert status == Status.UNSUPPORTED
        assert facts["orientation"] == 1 or not file.startswith(b"\xff\xd8")
