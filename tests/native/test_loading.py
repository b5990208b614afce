"""The native core inside a `Loader`, which must give what the Python path gives."""

import json
import os
import threading
import types

import numpy as np
import PIL.Image
import pytest
import torch
from torchvision import transforms

import mmload
from mmload_adapters.local import LocalAdapter
from tests.making import load_all, run_script, write_files, write_tar
from tests.native import jpegs
from tests.watching import PATIENCE, Threads, when_logged

pytestmark = pytest.mark.usefixtures("core")

AUGMENTED = {"size": (24, 20), "crop": "random_resized", "flip": True}
IMAGENET = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)


def plugin(**decoder):
    decoder = mmload.Decoder(name="mine", modality="image", **decoder)
    return types.SimpleNamespace(mmload_decoders=mmload.hookimpl(lambda: [decoder]))


# It would be asked first, so the core stays out. It passes, so libjpeg-turbo decodes.
IN_PYTHON = [plugin(magic=b"\xff\xd8", decode=lambda data: None)]


@pytest.fixture
def files(rng):
    made = {
        f"{n:02}.jpg": jpegs.any_photo(rng, *rng.integers(1, 30, 2) * 8, orientation=n % 9)
        for n in range(20)
    }
    made["05.jpg"] = jpegs.encoded(jpegs.photo(rng, 50, 60), keep_rgb=True, subsampling=0)
    made["06.jpg"] = mmload.testing.make_image(format="png")
    return made


@pytest.fixture
def folder(tmp_path, files):
    return write_files(tmp_path / "folder", files)


@pytest.fixture
def decoded_in_python(monkeypatch):
    """Give the list of files that reach libjpeg-turbo."""
    simplejpeg, seen = pytest.importorskip("simplejpeg"), []
    decode = simplejpeg.decode_jpeg
    monkeypatch.setattr(
        simplejpeg, "decode_jpeg", lambda data, *a, **k: seen.append(data) or decode(data, *a, **k)
    )
    return seen


def images(data, loader=None, **options):
    return load_all(data, {"image": mmload.Image(**options)}, **loader or {})["image"]


def assert_equal(actual, expected):
    torch.testing.assert_close(actual, expected, rtol=0, atol=0)


@pytest.mark.parametrize(
    "options",
    [
        AUGMENTED,
        {**AUGMENTED, "normalize": IMAGENET},
        {**AUGMENTED, "normalize": IMAGENET, "dtype": torch.float16},
        {**AUGMENTED, "dtype": torch.float64},
        {**AUGMENTED, "normalize": IMAGENET, "transform": torch.clone},
        {**AUGMENTED, "mode": "L", "interpolation": "bicubic", "exif": False},
        {"size": 3, "optional": True},
        {"size": 30, "crop": "pad", "fill": 9, "flip": True, "interpolation": "nearest"},
        {"resize": 10, "flip": True},
        {},
    ],
    ids=lambda options: " ".join(options),
)
def test_it_gives_the_python_paths_bits(folder, files, options, decoded_in_python):
    native = images(folder, **options)
    assert decoded_in_python == [files["05.jpg"]]
    assert_equal(native, images(folder, {"plugins": IN_PYTHON}, **options))


def test_shards_servers_and_rows_give_the_same(tmp_path, folder, files, http_server):
    shard = write_tar(tmp_path / "a.tar", files)
    sources = [shard, f"{http_server(tmp_path).url}/a.tar", [{"image": f} for f in files.values()]]
    for source in sources:
        assert_equal(images(source, **AUGMENTED), images(folder, **AUGMENTED))


@pytest.mark.parametrize("crop", ["center", "random_resized"])
@pytest.mark.parametrize("loader", [{"processes": 1}, {"threads": 0}, "cache"], ids=str)
def test_workers_and_caches_change_nothing(folder, crop, loader):
    def two_epochs(**options):
        field = mmload.Image(size=12, crop=crop, flip=True, normalize=IMAGENET)
        with mmload.Loader(mmload.Dataset(folder), {"x": field}, batch_size=7, **options) as made:
            return [*made, *made]

    options = {"cache": mmload.Cache(memory="64MB")} if loader == "cache" else loader
    assert_equal(two_epochs(**options), two_epochs())


def test_damaged_files_get_the_python_paths_verdicts(tmp_path, rng):
    originals = [jpegs.any_photo(rng, 40, 48) for _ in range(10)]
    damaged = {f"{n}.jpg": jpegs.damaged(rng, originals[n % 10]) for n in range(300)}
    folder = write_files(tmp_path, damaged)

    def survivors(**options):
        fields = {"key": mmload.Key(), "image": mmload.Image(**AUGMENTED, scale=(0.01, 0.1))}
        return load_all(folder, fields, on_error="skip", max_error_rate=1, **options)

    native, in_python = survivors(), survivors(plugins=IN_PYTHON)
    assert 30 < len(native["key"]) < 270
    assert native["key"] == in_python["key"]
    assert_equal(native["image"], in_python["image"])


@pytest.mark.parametrize("claim", [{"extensions": ["jpg"]}, {"magic": b"\xff\xd8\xff\xe0"}])
def test_a_plugins_decoder_goes_first(tmp_path, rng, claim):
    folder = write_files(tmp_path, {"a.jpg": jpegs.any_photo(rng, 9, 9)})
    mine = plugin(decode=lambda data: np.full((9, 9, 3), 77, np.uint8), **claim)
    assert (images(folder, {"plugins": [mine]}, size=4) == 77).all()


def test_a_plugins_adapter_does_the_reading(folder, files):
    read = []

    class Mine(LocalAdapter):
        def read_blocking(self, url, *arguments):
            read.append(os.path.basename(url))
            return super().read_blocking(url, *arguments)

    mine = types.SimpleNamespace(mmload_adapters=mmload.hookimpl(lambda: [Mine]))
    assert_equal(images(folder, {"plugins": [mine]}, size=4), images(folder, size=4))
    assert sorted(read) == sorted(files)


def test_a_shard_that_has_changed_is_noticed(tmp_path, files):
    dataset = mmload.Dataset(shard := write_tar(tmp_path / "a.tar", {"0.jpg": files["00.jpg"]}))
    assert len(dataset) == 1
    os.utime(shard, (0, 0))
    with pytest.raises(mmload.StorageError, match="has changed"):
        images(dataset, size=4)


def test_a_missing_file_is_one_bad_sample(folder):
    dataset = mmload.Dataset(folder)
    (folder / "03.jpg").unlink()
    assert len(images(dataset, {"on_error": "skip"}, size=4)) == 19


def test_a_jpeg_may_be_the_alternative_to_a_json_path(folder):
    (folder.parent / "about.json").write_text("{}")
    rows = mmload.Dataset([{"json": "../about.json", "jpg": "00.jpg"}], root=folder)
    assert_equal(images(rows, source="json:image;jpg", size=4), images(folder, size=4)[:1])


def test_files_on_a_slow_disk_are_read_ahead(core, folder, monkeypatch):
    decode_jpegs, kinds = core.decode_jpegs, []

    def slowly_read(files, *arguments):
        kinds.append({isinstance(file, bytes) for file in files})
        return *decode_jpegs(files, *arguments)[:3], 60.0

    monkeypatch.setattr(core, "decode_jpegs", slowly_read)
    fields = {"image": mmload.Image(size=4)}
    list(mmload.Loader(mmload.Dataset(folder), fields, batch_size=10, threads=0))
    assert kinds == [{False}, {True}]


def test_large_photos_take_several_calls(tmp_path):
    file = jpegs.encoded(np.full((4000, 4000), 99, np.uint8))
    corner = {"transform": lambda image: image[0, 0, 0].item()}
    assert images([{"image": file}] * 5, {"threads": 0}, **corner).tolist() == [99] * 5


def test_a_stall_names_the_sample_and_closing_cancels_the_call(core, folder, monkeypatch):
    logged, decode_jpegs, tried = threading.Event(), core.decode_jpegs, []

    def stuck(*arguments):
        assert logged.wait(PATIENCE)
        tried.append(len((result := decode_jpegs(*arguments))[0]))
        return result

    def close():
        if "in stuck" in log[-1]:  # On a busy machine, another stage may stall first.
            loader.close()
            logged.set()

    monkeypatch.setattr(core, "decode_jpegs", stuck)
    started, fields = Threads(), {"image": mmload.Image(size=4)}
    loader = mmload.Loader(mmload.Dataset(folder), fields, threads=1, stall_warning=0.01)
    with when_logged(close) as log, pytest.raises(mmload.Error, match="closed"):
        list(loader)
    assert started.end()
    assert any("on sample '00'" in message for message in log)
    assert tried == [0]


def test_without_the_core_everything_works_and_says_so(folder, tmp_path):
    script = """
        import json, sys
        import torch
        import mmload
        from mmload.cli import app
        from tests.golden.test_draws import CASES, RELEASED

        assert all(CASES[name]() == RELEASED[name] for name in RELEASED)
        field = mmload.Image(**json.loads(sys.argv[3]))
        (batch,) = mmload.Loader(mmload.Dataset(sys.argv[1]), {"image": field}, batch_size=20)
        torch.save(batch["image"], sys.argv[2])
        assert "mmload.native._core" not in sys.modules
        app(["plugins"])
    """
    options = {**AUGMENTED, "normalize": (0.5, 1 / 255)}
    environment = os.environ | {"MMLOAD_NATIVE": "0"}
    result = run_script(script, folder, tmp_path / "x.pt", json.dumps(options), env=environment)
    assert result.returncode == 0, result.stderr
    assert "The native core is off" in result.stdout
    levels = (torch.load(tmp_path / "x.pt") - images(folder, **options)).abs()
    assert levels.mean((1, 2, 3)).max() < 1


@pytest.mark.download
def test_a_pretrained_model_sees_what_it_sees_through_torchvision():
    if not (corpus := os.environ.get("MMLOAD_CORPUS")):
        pytest.skip("MMLOAD_CORPUS is not set")
    from huggingface_hub import hf_hub_download
    from safetensors.torch import load_file
    from torchvision.models import resnet18

    model = resnet18().eval().requires_grad_(False)
    model.load_state_dict(load_file(hf_hub_download("timm/resnet18.a1_in1k", "model.safetensors")))
    steps = [transforms.Resize(256), transforms.CenterCrop(224), transforms.ToTensor()]
    recipe = transforms.Compose([*steps, transforms.Normalize(*IMAGENET)])
    paths = sorted(entry.path for entry in os.scandir(f"{corpus}/photos"))
    theirs = model(torch.stack([recipe(PIL.Image.open(path).convert("RGB")) for path in paths]))
    ours = model(images(paths, size=224, resize=256, normalize=IMAGENET))
    # Where the top class differs, torchvision's own two were all but tied.
    lead = theirs.amax(1) - theirs.gather(1, ours.argmax(1, keepdim=True))[:, 0]
    assert lead.max() < 0.1
    assert (lead == 0).float().mean() > 0.9
