"""Which decoder gets a file, and what it is told."""

import types

import numpy as np
import pytest

import mmload
from tests.making import encoded, load_all, write_files

BLACK_PNG = encoded(np.zeros((2, 2, 3), np.uint8))


def plugin(*decoders):
    return types.SimpleNamespace(mmload_decoders=mmload.hookimpl(lambda: decoders))


def painter(level, **options):
    """Return an image decoder that makes any file one level of grey."""
    pixels = np.full((2, 2, 3), level, np.uint8)
    defaults = {"name": "painter", "modality": "image", "decode": lambda data: pixels}
    return mmload.Decoder(**defaults | options)


@pytest.fixture
def levels(tmp_path):
    def load(files, *plugins):
        fields = {"image": mmload.Image(size=2)}
        batch = load_all(write_files(tmp_path, files), fields, plugins=plugins)
        return batch["image"][:, 0, 0, 0].tolist()

    return load


def test_a_decoder_gets_the_files_with_its_extension(levels):
    assert levels({"a.qoi": "?", "b.png": BLACK_PNG}, plugin(painter(7, extensions=".QOI"))) == [
        7,
        0,
    ]


def test_a_decoder_gets_the_files_with_its_magic_and_no_others(levels):
    decoder = painter(7, extensions=["png"], magic=b"qoif")
    assert levels({"a.jpg": "qoif", "b.png": BLACK_PNG}, plugin(decoder)) == [7, 0]


def test_a_third_party_goes_before_the_built_ins(levels):
    assert levels({"a.png": BLACK_PNG}, plugin(painter(7, name="zz", extensions=["png"]))) == [7]


def test_ties_break_by_name(levels):
    b, a = painter(2, name="b", extensions=["x"]), painter(1, name="a", extensions=["x"])
    assert levels({"a.x": "?"}, plugin(b), plugin(a)) == [1]


@pytest.mark.parametrize("step", ["probe", "decode"])
def test_returning_none_passes_the_file_on(levels, step):
    decoder = painter(7, extensions=["png"], **{step: lambda data: None})
    assert levels({"a.png": BLACK_PNG}, plugin(decoder)) == [0]


def test_raising_makes_a_sample_error_that_names_the_decoder(levels):
    decoder = painter(7, extensions=["png"], decode=lambda data: 1 / 0)
    with pytest.raises(mmload.SampleError, match=r"sample 'a'.*painter") as caught:
        levels({"a.png": BLACK_PNG}, plugin(decoder))
    assert isinstance(caught.value.__cause__, ZeroDivisionError)


def test_decode_is_told_the_probe_and_a_reduction(levels):
    info = mmload.MediaInfo(height=1024, width=1024, state="opened")
    requests = []

    def decode(data, request):
        requests.append(request)
        return np.full((1024 // request.reduction,) * 2 + (3,), 7, np.uint8)

    decoder = painter(7, extensions=["x"], probe=lambda data: info, decode=decode)
    assert levels({"a.x": "?"}, plugin(decoder)) == [7]
    assert [(each.info, each.reduction > 1) for each in requests] == [(info, True)]


def test_a_new_modality_gets_the_options_of_its_field(tmp_path):
    def decode(data, request):
        return np.frombuffer(data, np.uint8) * request.options["scale"]

    decoder = mmload.Decoder(name="xyz", modality="points", extensions=["xyz"], decode=decode)
    dataset = mmload.Dataset(write_files(tmp_path, {"a.xyz": b"\1\2"}), plugins=[plugin(decoder)])
    batch = load_all(dataset, {"cloud": mmload.Field("points", options={"scale": 3})})
    assert batch["cloud"].tolist() == [[3, 6]]


async def decode_later(data): ...


@pytest.mark.parametrize(
    "mistake",
    [
        {"magic": "text"},
        {"modality": ("audio", "video")},
        {"decode": None},
        {"decode": lambda self, data, request: None},
        {"decode": decode_later},
        {"probe": 5},
        {"probe": lambda data, request: None},
    ],
)
def test_a_mistake_in_a_decoder_names_it(mistake):
    with pytest.raises(TypeError, match="Decoder 'painter'"):
        painter(0, **mistake)


SOUND, FRAMES = np.zeros((800, 1), np.float32), np.zeros((9, 2, 2, 3), np.uint8)


@pytest.mark.parametrize(
    ("modality", "whole", "field"),
    [
        ("audio", (SOUND, 800), mmload.Audio("x", start=0.5, end=0.75)),
        ("video", FRAMES, mmload.Video("x", frames=2)),
    ],
)
def test_a_decoder_that_ignores_its_request_is_an_error(tmp_path, modality, whole, field):
    decoder = mmload.Decoder(
        name="deaf",
        modality=modality,
        extensions="x",
        probe=lambda data: mmload.MediaInfo(frames=800 if modality == "audio" else 9, rate=800),
        decode=lambda data, request: whole,
    )
    with pytest.raises(mmload.SampleError, match=r"'deaf' gave .* request\."):
        load_all(write_files(tmp_path, {"a.x": "?"}), {"x": field}, plugins=[plugin(decoder)])


def test_without_a_frame_rate_a_sound_can_follow_only_the_whole_video(tmp_path):
    both = plugin(
        mmload.Decoder(name="v", modality="video", extensions="x", decode=lambda _: FRAMES),
        mmload.Decoder(name="a", modality="audio", extensions="x", decode=lambda _: (SOUND, 800)),
    )

    def load(clip):
        fields = {"v": mmload.Video(frames=2, clip=clip), "a": mmload.Audio(follow="v")}
        return load_all(write_files(tmp_path, {"a.x": "?"}), fields, plugins=[both])

    assert load("uniform")["a_lengths"].tolist() == [800]
    with pytest.raises(mmload.SampleError, match="probe return rate="):
        load("center")
