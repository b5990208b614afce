"""What the memory cache holds, and that it changes no batch."""

import json
import shutil

import numpy as np
import PIL.Image
import pytest

import mmload
from mmload import Audio, Image, Label, LogMel, Text, Video
from tests.cache.epochs import epochs, loader_of
from tests.making import encoded, jpeg, picture, write_files
from tests.making_audio import flash_and_click, noise, written
from tests.making_video import video


def invert(value):
    return value.neg_()


def paint(image):
    image.paste(0, (0, 0, 5, 5))
    return image


def clip_and_sound(**options):
    return {"v": Video("mp4", frames=3, size=8, **options), "a": Audio("mp4", follow="v")}


FIELDS = {
    "whole": {"x": Image("jpg")},
    "centre": {"x": Image("jpg", size=16, flip=True, normalize=(0.5, 0.2))},
    "padded": {"x": Image("jpg", size=16, crop="pad", mode="L", flip=True)},
    "random": {"x": Image("jpg", size=16, resize=20, crop="random", flip=True)},
    "random_resized": {"x": Image("jpg", size=16, crop="random_resized", flip=True)},
    "mask": {"x": Image("png", size=16, mode="P", crop="random")},
    "many": {"x": Image("jpg;png", size=16, crop="random_resized", many=True)},
    "image in place": {"x": Image("jpg", size=48, crop="random", transform=invert)},
    "pil in place": {"x": Image("png", mode="L", pil=True, transform=paint)},
    "audio": {"x": Audio("wav", sample_rate=8000, channels=2, duration=0.3)},
    "audio in place": {"x": Audio("wav", transform=invert)},
    "random audio": {"x": Audio("wav", duration=0.1, crop="random")},
    "audio segment": {"x": Audio("wav", start="json:start", length=0.1)},
    "no track": {"x": Audio("silent.mp4", optional=True)},
    "log mel": {"x": LogMel("wav")},
    "video in place": {"x": Video("mp4", frames=2, transform=invert)},
    "clip": clip_and_sound(flip=True, start="json:start"),
    "random crop of a clip": clip_and_sound(crop="random_resized", flip=True),
    "random clip": clip_and_sound(clip="random"),
    "small parts": {"x": Text("txt"), "y": Label("json:class"), "z": mmload.Value("json")},
}


@pytest.fixture(scope="module")
def samples(tmp_path_factory):
    turned = PIL.Image.Exif()
    turned[0x0112] = 6
    clips = {"mp4": flash_and_click("mp4", "aac"), "silent.mp4": video(3)}
    files = {}
    for n in range(4):
        parts = clips | {
            "jpg": jpeg(n, exif=turned) if n % 2 else jpeg(n),
            "png": encoded(picture(seed=n)[..., 0]),
            "wav": written(noise(0.5, seed=n)),
            "txt": f"caption {n}",
            "json": json.dumps({"class": n, "start": n / 10}),
        }
        files |= {f"{n}.{name}": data for name, data in parts.items()}
    return write_files(tmp_path_factory.mktemp("samples"), files)


def dataset_in(folder):
    return mmload.Dataset(folder, key="first_dot")


@pytest.mark.parametrize("name", FIELDS)
def test_batches_are_the_same_and_later_epochs_read_nothing(samples, tmp_path, name):
    expected, _ = epochs(dataset_in(samples), None, 3, FIELDS[name], threads=0)
    copy = dataset_in(shutil.copytree(samples, tmp_path / "copy"))
    cache = mmload.Cache(memory="9MB")
    assert epochs(copy, cache, 1, FIELDS[name], threads=0)[0] == expected[:1]
    shutil.rmtree(tmp_path / "copy")
    assert epochs(copy, cache, 3, FIELDS[name], threads=2)[0] == expected


def test_loaders_with_other_fields_may_share_a_cache(samples):
    cache, dataset = mmload.Cache(memory="20MB"), dataset_in(samples)
    for fields in FIELDS.values():
        assert epochs(dataset, cache, 1, fields)[0] == epochs(dataset, None, 1, fields)[0]


@pytest.mark.parametrize("fields", [FIELDS["whole"], {"x": Audio("wav")}, {"x": Video("mp4")}])
def test_changing_a_batch_does_not_change_the_cache(samples, fields):
    cache, dataset = mmload.Cache(memory="9MB"), dataset_in(samples)
    with loader_of(dataset, cache, fields) as loader:
        for value in (value for _ in range(2) for batch in loader for value in batch["x"]):
            value.zero_()
    assert epochs(dataset, cache, 1, fields)[0] == epochs(dataset, None, 1, fields)[0]


def test_segments_of_one_file_are_held_apart(samples):
    rows = [{"audio": str(samples / "0.wav"), "start": n / 10} for n in range(4)]
    fields = {"audio": Audio(start="start", length=0.1)}
    cached, stats = epochs(rows, mmload.Cache(memory="1MB"), 2, fields)
    assert (cached, stats.memory_hits) == (epochs(rows, None, 2, fields)[0], 4)


class Flat:
    """A plugin that decodes any picture to one level, and counts its calls."""

    def __init__(self, level):
        self.level, self.calls = level, 0

    @mmload.hookimpl
    def mmload_decoders(self):
        return [mmload.Decoder(name="flat", modality="image", magic=b"flat", decode=self.decode)]

    def decode(self, data):
        self.calls += 1
        return np.full((8, 8, 3), self.level, np.uint8)


def test_embedded_bytes_are_decoded_once():
    rows, plugin = [{"image": b"flat%d" % n} for n in range(5)], Flat(1)
    epochs(rows, mmload.Cache(memory="1MB"), 3, {"image": Image()}, plugins=[plugin])
    assert plugin.calls == 5


def test_another_plugin_decodes_again():
    cache, second = mmload.Cache(memory="1MB"), Flat(2)
    for plugin in (Flat(1), second):
        epochs([{"image": b"flat"}], cache, 1, {"image": Image()}, plugins=[plugin])
    assert second.calls == 1


def test_a_picture_too_large_to_hold_decoded_is_held_as_its_file(tmp_path):
    write_files(tmp_path, {"a.jpg": jpeg(0, 200, 200)})
    _, stats = epochs(tmp_path, mmload.Cache(memory="50KB"), 2, {"image": Image()})
    assert stats.memory_hits == 1


def test_empty_parts_take_room_too(tmp_path):
    write_files(tmp_path, {f"{n}.bin": b"" for n in range(100)})
    assert 0 < epochs(tmp_path, mmload.Cache(memory="10KB"), 2)[1].memory_hits < 50


def test_a_corrupt_sample_is_skipped_in_each_epoch(tmp_path):
    write_files(tmp_path, {"a.jpg": jpeg(), "b.jpg": b"no picture"})
    _, stats = epochs(tmp_path, mmload.Cache(memory="1MB"), 3, {"x": Image()}, on_error="skip")
    assert (stats.samples, stats.skipped) == (3, 3)
