"""`AspectBuckets`: the batches, and the sizes that they are made from."""

import io
import json
import shutil
import types
import zipfile
from pathlib import Path

import numpy as np
import PIL.Image
import pytest
import torch

import mmload
from mmload.testing import check_resume, http_server
from tests.making import write_tar

SQUARE, WIDE, TALL = SIZES = [(8, 8), (6, 12), (12, 6)]
SHAPES = [(20, 22), (16, 40), (30, 18)]  # Each is nearest to the size in its place.


def encoded(height, width, format="JPEG", orientation=None, **options):
    pixels = np.random.default_rng(height).integers(0, 255, (height, width, 3), np.uint8)
    if orientation:
        options["exif"] = PIL.Image.Exif()
        options["exif"][0x0112] = orientation
    PIL.Image.fromarray(pixels).save(file := io.BytesIO(), format, **options)
    return file.getvalue()


def files(count=14):
    return {f"{n:02}.jpg": encoded(*SHAPES[n % 3]) for n in range(count)}


def folder_of(path, contents):
    path.mkdir(exist_ok=True)
    for name, data in contents.items():
        (path / name).write_bytes(data)
    return path


@pytest.fixture
def photos(tmp_path):
    return folder_of(tmp_path / "photos", files())


def loader_of(source, image=None, batch_size=2, others=None, **options):
    is_data = isinstance(source, mmload.Dataset | mmload.Stream)
    fields = {"image": mmload.Image(size=SIZES, **image or {})} | (others or {})
    return mmload.Loader(
        source if is_data else mmload.Dataset(source),
        fields | {"key": mmload.Key(), "valid": mmload.Valid()},
        batch_sampler=mmload.AspectBuckets("image", batch_size=batch_size),
        **{"threads": 0} | options,
    )


def rows_of(batches):
    """Return the key and the size of each row that is no stand-in."""
    return [
        (key, tuple(batch["image"].shape[-2:]))
        for batch in batches
        for key, valid in zip(batch["key"], batch["valid"], strict=True)
        if valid
    ]


def sizes_of(source, **options):
    with loader_of(source, **options) as loader:
        return dict(rows_of(loader))


def expected(count=14):
    return {f"{n:02}": SIZES[n % 3] for n in range(count)}


@pytest.fixture
def probes():
    """A plugin that notes the bytes that each probe is given."""

    class Probes(list):
        @mmload.hookimpl
        def mmload_decoders(self):
            options = {"modality": "image", "extensions": ("jpg",), "decode": lambda data: None}
            return [mmload.Decoder(name="spy", probe=lambda d: self.append(len(d)), **options)]

    return Probes()


def test_each_image_comes_once_at_the_nearest_size(photos, threads):
    with loader_of(photos, shuffle=True, threads=threads) as loader:
        assert len(loader) == 8
        assert sorted(rows_of(loader)) == sorted(expected().items())


def test_the_pixels_are_those_of_a_field_with_that_one_size(photos):
    batch = [*loader_of(photos, batch_size=9)][1]
    plain = mmload.Loader(mmload.Dataset(photos), {"image": mmload.Image(size=WIDE)}, batch_size=14)
    assert torch.equal(batch["image"], next(iter(plain))["image"][1::3])


def test_among_sizes_of_one_shape_the_nearest_in_area_wins(tmp_path):
    folder = folder_of(tmp_path, {"a.jpg": encoded(9, 9), "b.jpg": encoded(30, 30)})
    assert sizes_of(folder, others={"image": mmload.Image(size=[(32, 32), (8, 8)])}) == {
        "a": (8, 8),
        "b": (32, 32),
    }


def test_the_seed_and_the_epoch_decide_the_batches(photos):
    def epochs(seed):
        loader = loader_of(photos, shuffle=True, seed=seed)
        return [{frozenset(batch["key"]) for batch in loader} for _ in range(2)]

    assert (first := epochs(0)) == epochs(0) != epochs(1)
    assert first[0] != first[1]


@pytest.mark.parametrize("world_size", [3, 16])
def test_ranks_take_equal_steps_and_share_the_images(photos, world_size):
    data = mmload.Dataset(photos)
    ranks = [[*loader_of(data, rank=n, world_size=world_size)] for n in range(world_size)]
    assert len({*map(len, ranks)}) == 1
    assert sorted(row for own in ranks for row in rows_of(own)) == sorted(expected().items())
    for batch in (batch for own in ranks for batch in own):  # Stand-ins for empty batches too.
        assert batch["image"].shape[-2:] == expected()[batch["key"][0]]


@pytest.mark.parametrize("options", [{}, {"steps_per_epoch": 3}, {"drop_last": True}])
def test_a_resume_is_exact(photos, options):
    data = mmload.Dataset(photos).select(range(7))
    check_resume(lambda: loader_of(data, {"crop": "random_resized"}, shuffle=True, **options))


def test_a_stored_state_is_followed_by_the_same_batches(photos):
    """If this fails, checkpoints in the field resume wrongly. Never write the file anew."""
    stored = json.loads((Path(__file__).parent / "states/aspect-buckets-1.json").read_text())
    with loader_of(photos, shuffle=True, seed=7) as loader:
        loader.load_state_dict(stored["state"])
        epochs = [" ".join(",".join(batch["key"]) for batch in loader) for _ in range(2)]
    assert epochs == stored["keys"]


def test_another_world_size_gets_the_rest_of_the_epoch(photos):
    def rank(number, world_size):
        return loader_of(photos, shuffle=True, rank=number, world_size=world_size)

    before, after = [rank(n, 2) for n in range(2)], [rank(n, 3) for n in range(3)]
    batches = [next(iter(loader)) for loader in before]
    for loader in after:
        loader.load_state_dict(before[0].state_dict())
        batches += loader
    assert sorted(rows_of(batches)) == sorted(expected().items())


def test_drop_last_cuts_and_counts_the_short_batches(photos):
    loader = loader_of(photos, batch_size=3, drop_last=True, shuffle=True)
    assert [len(batch["key"]) for batch in loader] == [3, 3, 3]
    assert loader.stats().dropped == 5


def test_a_mix_goes_on_through_its_members(photos):
    data = mmload.Dataset(photos)
    loader = loader_of(mmload.mix([data.select(range(6)), data.select(range(6, 14))], length=7))
    assert dict(rows_of([*loader, *loader])) == expected()


@pytest.mark.parametrize("cache", [None, "1MB"])
def test_a_stand_in_of_another_shape_gets_the_batchs_size(tmp_path, cache):
    folder = folder_of(tmp_path, {"a.jpg": encoded(16, 40), "b.jpg": encoded(30, 18)[:-200]})
    options = {"on_error": "replace", "max_error_rate": 1}
    loader = loader_of(folder, cache=cache and mmload.Cache(memory=cache), **options)
    for _ in range(2):
        batches = [(batch["key"], batch["image"].shape[-2:]) for batch in loader]
        assert batches == [(["a"], WIDE), (["a"], TALL)]


def test_stand_ins_come_from_the_batchs_own_bucket(photos):
    (photos / "02.jpg").write_bytes(encoded(30, 18)[:-200])
    for batch in loader_of(photos, on_error="replace", max_error_rate=1):
        assert len({int(key) % 3 for key in batch["key"]}) == 1


@pytest.mark.parametrize("damage", [b"", b"no image", None])
def test_an_unreadable_image_fails_in_its_own_turn(photos, damage):
    data = mmload.Dataset(photos)
    (photos / "13.jpg").unlink() if damage is None else (photos / "13.jpg").write_bytes(damage)
    assert sizes_of(data, on_error="skip") == expected(13)
    batches = iter(loader_of(data))
    next(batches)
    with pytest.raises(mmload.SampleError, match="13"):
        list(batches)


def test_followers_get_the_batchs_size():
    shapes = [*SHAPES, SHAPES[1]]
    rows = [
        {"image": encoded(h, w), "mask": np.ones((h, w), np.uint8), "boxes": [[0, 0, w, h]]}
        for h, w in shapes
    ]
    others = {"mask": mmload.Image(mode="P", follow="image"), "boxes": mmload.Boxes()}
    for batch, (height, width) in zip(loader_of(rows, others=others), SIZES, strict=True):
        assert batch["mask"].shape[-2:] == (height, width)
        assert batch["boxes"][-1].tolist() == [[0, 0, width, height]]


def test_columns_give_the_size_and_headers_fill_their_gaps(photos, probes):
    (photos / "m.csv").write_text("path,Width,height\n00.jpg,10,90\n01.jpg,,\n")
    loader = loader_of(photos / "m.csv", plugins=[probes])
    assert (len(loader), len(probes)) == (2, 1)
    assert dict(rows_of(loader)) == {"0": TALL, "1": WIDE}


@pytest.mark.parametrize(("exif", "size"), [(True, TALL), (False, WIDE)])
@pytest.mark.parametrize("format", ["JPEG", "PNG", "WEBP"])
def test_shapes_are_upright_unless_exif_is_off(tmp_path, format, exif, size):
    folder = folder_of(tmp_path, {f"a.{format}": encoded(16, 40, format, orientation=6)})
    assert sizes_of(folder, image={"exif": not exif}) != {"a": size}
    assert sizes_of(folder, image={"exif": exif}) == {"a": size}


def test_every_format_and_a_long_header_are_measured(tmp_path):
    contents = {f"{each}.{each}": encoded(90, 200, each) for each in ("png", "webp", "tiff", "bmp")}
    contents["long.jpg"] = encoded(16, 40, icc_profile=bytes(200_000))
    folder = folder_of(tmp_path, contents | {f"x{n}.jpg": encoded(8, 8) for n in range(6)})
    assert [*sizes_of(folder).values()].count(WIDE) == 5


def test_images_in_cells_are_measured():
    cells = [encoded(16, 40), PIL.Image.new("RGB", (18, 30)), np.zeros((9, 9, 3), np.uint8)]
    assert sizes_of([{"image": cell} for cell in cells]) == {"0": WIDE, "1": TALL, "2": SQUARE}


@pytest.mark.parametrize("kind", ["folder", "tar", "remote tar", "zip", "deflated zip", "web"])
def test_only_starts_are_read_and_only_once(tmp_path, probes, kind):
    contents = {name: data + bytes(50_000) for name, data in files(4).items()}
    folder = folder_of(tmp_path / "data", contents if kind in ("folder", "web") else {})
    if "tar" in kind:
        write_tar(folder / "a.tar", contents)
    elif "zip" in kind:
        with zipfile.ZipFile(folder / "a.zip", "w", 8 * ("deflated" in kind)) as archive:
            [*map(archive.writestr, contents, contents.values())]
    with http_server(folder) as server:
        source = folder / "a.zip" if "zip" in kind else folder
        if kind == "web":
            source = mmload.Dataset(
                [{"n": n[:2], "image": n} for n in contents], root=server.url, key="n"
            )
        source = f"{server.url}/a.tar" if kind == "remote tar" else source
        for _ in range(2):
            with loader_of(source, plugins=[probes]) as loader:
                assert (len(loader), len(probes)) == (3, 4)
        assert max(probes) < 10_000
        assert sizes_of(source) == expected(4)


def test_a_changed_image_is_measured_again(photos):
    assert sizes_of(photos) == expected()
    (photos / "00.jpg").write_bytes(encoded(16, 40))
    assert sizes_of(photos) == expected() | {"00": WIDE}


def test_damaged_sizes_are_measured_again(photos, cache_folder):
    sizes_of(photos)
    (kept,) = (cache_folder / "numbers-1").iterdir()
    kept.write_bytes(kept.read_bytes()[:-16] + bytes(16))
    assert sizes_of(photos) == expected()


def test_a_cache_folder_that_cannot_be_written_costs_only_a_warning(photos, monkeypatch, caplog):
    monkeypatch.setenv("MMLOAD_CACHE_DIR", str(photos / "00.jpg"))
    assert sizes_of(photos) == expected()
    assert "MMLOAD_CACHE_DIR" in caplog.text


class Fixed(mmload.Adapter):
    """Files whose address and version are the same on every machine."""

    schemes = ("fixed",)

    async def stat(self, url):
        return mmload.Entry(url, 1000, "1")

    async def list(self, url, depth, token):
        return [], None

    async def read(self, url, start, stop, version):
        return encoded(*SHAPES[int(url[-5])])


FIXED = types.SimpleNamespace(mmload_adapters=mmload.hookimpl(lambda: [Fixed]))


def test_sizes_that_format_1_kept_are_still_read(cache_folder, probes):
    shutil.copytree(Path(__file__).with_name("numbers-1"), cache_folder / "numbers-1")
    data = mmload.Dataset([{"image": f"fixed://a/{n}.jpg"} for n in range(3)], plugins=[FIXED])
    with loader_of(data, plugins=[probes]) as loader:
        assert (len(loader), probes) == (3, [])
        assert [size for _, size in rows_of(loader)] == SIZES


@pytest.mark.parametrize(
    ("fields", "name", "message"),
    [
        ({}, None, r"AspectBuckets\('image', batch_size"),
        ({}, "photo", r"not one of the fields \(image\). Name 'image'"),
        ({"label": mmload.Label()}, "label", r"is Label\(\), which has no list of sizes"),
        ({"image": mmload.Image(size=8)}, "image", "no list of sizes"),
        ({"small": mmload.Image(size=[(2, 2), (2, 4)])}, "image", "'small' lists other sizes"),
    ],
)
def test_sizes_and_buckets_must_fit_each_other(photos, fields, name, message):
    fields = {"image": mmload.Image(size=SIZES)} | fields
    with pytest.raises(ValueError, match=message):
        sampler = name and mmload.AspectBuckets(name, batch_size=2)
        mmload.Loader(mmload.Dataset(photos), fields, batch_sampler=sampler)


def test_a_stream_is_refused(tmp_path):
    write_tar(tmp_path / "a.tar", files(1))
    with pytest.raises((TypeError, ValueError), match="a Stream has no numbers"):
        loader_of(mmload.Stream(tmp_path / "a.tar"))
