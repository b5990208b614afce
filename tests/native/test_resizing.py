"""Crop plans and the resizer, against the Python fallback, which resizes with Pillow."""

import numpy as np
import PIL
import pytest

from mmload.fields.image import fallback
from tests.native.jpegs import Geometry, photo, rendered, style

pytestmark = pytest.mark.usefixtures("core")

FILTERS = ["bilinear", "bicubic", "lanczos", "nearest"]
CROPS = ["center", "random", "random_resized", "pad", "stretch"]


def any_geometry(rng, most):
    crop = str(rng.choice(CROPS))
    resize = int(rng.integers(1, most)) if crop in CROPS[:2] and rng.integers(2) else None
    scale, ratio = sorted(rng.uniform(0.01, 1.2, 2)), sorted(rng.uniform(0.2, 3, 2))
    return Geometry(tuple(rng.integers(1, most, 2).tolist()), crop, resize, scale, ratio)


def cases(core, rng, channels, count):
    for seed in range(count):
        height, width = rng.integers(1, rng.choice([12, 200]), 2).tolist()
        pixels = np.dstack([photo(rng, height, width), photo(rng, height, width)])[..., :channels]
        yield pixels, core.plan_crop(any_geometry(rng, 70), height, width, seed)


def test_the_fallback_draws_the_same_plans(core, rng):
    for seed in rng.integers(2**64, size=5000, dtype=np.uint64).tolist():
        geometry = any_geometry(rng, rng.choice([8, 300]))
        size = (rng.integers(1, 600, 2) * rng.choice([1, 2, 8, 32])).tolist()
        assert core.plan_crop(geometry, *size, seed) == fallback.plan_crop(geometry, *size, seed)
        assert core.reduction(geometry, *size) == fallback.reduction(geometry, *size)


@pytest.mark.parametrize("interpolation", FILTERS)
@pytest.mark.parametrize("channels", [1, 3, 4])
def test_pixels_are_pillows_but_for_rounding(core, rng, interpolation, channels):
    if interpolation in ("bicubic", "lanczos") and int(PIL.__version__.split(".")[0]) < 13:
        pytest.skip("the order of the passes shows in these filters, and ours is Pillow 13's")
    look, distances = style(interpolation, channels), []
    for pixels, plan in cases(core, rng, channels, 100):
        ours = rendered(pixels, plan, look)
        fallback.render(pixels, plan, look, pillows := np.zeros_like(ours))
        if channels == 4:  # A colour counts as much as it shows.
            ours, pillows = (each * (each[..., 3:] / 255) for each in (ours, pillows))
        distances.append(np.abs(ours.astype(float) - pillows).mean())
    assert max(distances) <= (0 if interpolation == "nearest" else 1)


@pytest.mark.parametrize("interpolation", FILTERS)
@pytest.mark.parametrize("channels", [1, 3, 4])
@pytest.mark.parametrize("dtype", [np.uint8, np.float32])
@pytest.mark.parametrize("kind", ["avx2", "avx512"])
def test_every_kind_of_kernel_gives_the_same_bits(
    core, use_kernels, rng, kind, interpolation, channels, dtype
):
    look = style(interpolation, channels, rng.random(channels), rng.random(channels))
    for pixels, plan in cases(core, rng, channels, 60):
        use_kernels("portable")
        portable = rendered(pixels, plan, look, dtype)
        use_kernels(kind)
        np.testing.assert_array_equal(rendered(pixels, plan, look, dtype), portable)


@pytest.mark.parametrize("interpolation", FILTERS)
@pytest.mark.parametrize("shape", [(1, 1), (2, 60_000), (60_000, 2)])
def test_a_flat_picture_stays_flat_at_any_scale(kernels, interpolation, shape):
    plan = (0, 0, *shape), (3, 3), (0, 0, 3, 3), False
    assert (rendered(np.full((*shape, 3), 201, np.uint8), plan, style(interpolation)) == 201).all()


def test_the_layout_of_the_pixels_does_not_matter(core, rng):
    pixels = photo(rng, 40, 40)
    plan = core.plan_crop(Geometry((17, 23), "random_resized"), 40, 40, 0)
    planar = np.ascontiguousarray(pixels.transpose(2, 0, 1)).transpose(1, 2, 0)
    repeated = np.broadcast_to(pixels[:1, :, :1], pixels.shape)
    rgbx = np.dstack([pixels, pixels[..., 0]])[..., :3]
    turned = pixels[::-1], pixels[:, ::-1, ::-1], pixels.swapaxes(0, 1)
    for view in (*turned, planar, repeated, rgbx):
        np.testing.assert_array_equal(rendered(view, plan), rendered(view.copy(), plan))


def test_floats_are_the_levels_times_the_gain_plus_the_shift(core, kernels, rng):
    gain, shift = rng.random((2, 3), np.float32)
    for pixels, plan in cases(core, rng, 3, 20):
        floats = rendered(pixels, plan, style(gain=gain, shift=shift), np.float32)
        np.testing.assert_array_equal(floats, rendered(pixels, plan) * gain + shift, strict=True)


@pytest.mark.parametrize(
    "plan",
    [
        ((0, 0, 9, 8), (4, 4), (0, 0, 4, 4), False),
        ((-1, 0, 8, 8), (4, 4), (0, 0, 4, 4), False),
        ((0, 2**62, 8, 8), (4, 4), (0, 0, 4, 4), False),
        ((0, 0, 8, 8), (0, 4), (0, 0, 4, 4), False),
        ((0, 0, 8, 8), (4, 4), (4, 0, 4, 4), False),
        ((0, 0, 8, 8), (4, 4), (0, -4, 4, 4), False),
        ((0, 0, 8, 8), (4, 4), (0, 0, 4, 5), False),
    ],
)
def test_a_plan_that_does_not_fit_is_refused(core, plan):
    with pytest.raises(ValueError, match="must"):
        core.render(np.zeros((8, 8, 3), np.uint8), plan, style(), np.zeros((4, 4, 3), np.uint8))
