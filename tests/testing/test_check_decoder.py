"""`check_decoder` passes the built-in decoders, and each rule catches one that breaks it."""

import concurrent.futures
import gzip
import io
import itertools
import threading
import time

import numpy as np
import pytest

import mmload
from mmload.testing import check_decoder, make_audio, make_image, make_video
from mmload_plugins import array, audio, image, text, video
from tests.making import jpeg, write_files
from tests.watching import eventually

BUILT_IN = {
    decoder.name: decoder
    for plugin in (array, audio, image, text, video)
    for decoder in plugin.mmload_decoders()
}


def npy(values):
    np.save(file := io.BytesIO(), values)
    return file.getvalue()


def npz(**arrays):
    np.savez_compressed(file := io.BytesIO(), **arrays)
    return file.getvalue()


def heic(level):
    picture = pytest.importorskip("pillow_heif").from_bytes("L", (64, 48), bytes([level]) * 3072)
    picture.save(file := io.BytesIO())
    return file.getvalue()


SAMPLES = {
    "heic": lambda: [heic(0), heic(200)],
    "npz": lambda: [npz(a=np.eye(9)), npz(b=np.arange(50))],
    "jpeg": lambda: [make_image(), jpeg(1, 31, 17, progressive=True)],
    "pillow": lambda: [make_image(format=each) for each in ("png", "webp", "jpg")],
    "audio": lambda: [make_audio(format=each, channels=2) for each in ("wav", "flac", "mp3")],
    "video": lambda: [make_video(frames=6, format=each) for each in ("mp4", "mkv", "webm")],
    "fast-png": lambda: [make_image(format="png"), make_image(format="png", height=9)],
    "npy": lambda: [npy(np.eye(9)), npy(np.arange(50))],
    "text": lambda: ["déjà vu\n".encode(), b"two\nlines"],
    "json": lambda: [b'{"boxes": [[1, 2]], "name": "a"}', b"12345"],
}


@pytest.mark.parametrize("name", BUILT_IN)
def test_a_built_in_decoder_passes(name):
    if name == "jpeg":
        pytest.importorskip("simplejpeg")
    check_decoder(BUILT_IN[name], SAMPLES[name]())


# A toy format: the magic, the number of rows, and 16 values for each row.
FILES = [b"toy" + bytes([rows]) + bytes(range(256))[-rows * 16 :] for rows in (16, 8)]
SHARED = np.zeros((16, 16), np.uint8)


def rows(data):
    return np.frombuffer(data, np.uint8, offset=4).reshape(data[3], 16).copy()


def padded(data):
    return rows(data.ljust(4 + data[3] * 16, b"\0"))


def into_one_buffer(data):
    SHARED[: data[3]] = rows(data)
    return SHARED[: data[3]]


def frames_in_one_buffer(data):
    frame = np.zeros((4, 4, 1), np.uint8)
    for row in rows(data):
        frame.flat = row
        yield frame


def with_shared_scratch(data):
    pixels = into_one_buffer(data)
    time.sleep(0.001)  # As a native call does, this lets other threads in.
    return pixels.copy()


def frames(data):
    return rows(data).reshape(-1, 4, 4, 1)


def sound(data):
    return rows(data).reshape(-1, 1) / 256, 8000


def size(data, **more):
    return mmload.MediaInfo(**{"height": data[3], "width": 16} | more)


def toy(**options):
    usual = {"modality": "image", "extensions": "toy", "magic": b"toy", "decode": rows}
    return mmload.Decoder(name="toy", **usual | options)


def counting(data, calls=itertools.count()):  # noqa: B008
    return rows(data) + next(calls) % 256


def corner(data, request):
    return rows(data)[: data[3] // request.reduction, : 16 // request.reduction]


def length(data):
    return mmload.MediaInfo(frames=data[3] * 16, rate=8000)


def count(data):
    return mmload.MediaInfo(frames=data[3])


AUDIO, VIDEO = {"modality": "audio"}, {"modality": "video"}
MISTAKES = [
    ("claims", "neither", {"extensions": (), "magic": ()}),
    ("claims", "'toy.v2'", {"extensions": "toy.v2"}),
    ("claims", "its magic", {"magic": b"TOY"}),
    ("output", "None", {"decode": lambda data: None}),
    ("output", "ZeroDivisionError", {"decode": lambda data: 1 / 0}),
    ("output", "float64", {"decode": lambda data: rows(data) / 255}),
    ("output", r"\(1, 16, 16\)", {"decode": lambda data: rows(data)[None]}),
    ("output", "not an mmload.MediaInfo", {"probe": lambda data: (16, 16)}),
    ("output", "sample_rate", AUDIO),
    ("output", r"\(1, 256\)", AUDIO | {"decode": lambda data: (sound(data)[0].T, 8000)}),
    ("output", "full scale", AUDIO | {"decode": lambda data: (rows(data).ravel() * 1.0, 8000)}),
    ("output", "a frame of", VIDEO),
    ("output", "overwritten", VIDEO | {"decode": frames_in_one_buffer}),
    ("output", "not a str", {"modality": "text"}),
    ("fresh output", "same ndarray", {"decode": into_one_buffer}),
    ("fresh output", "same ndarray", {"modality": "new", "decode": lambda data: {"a": SHARED}}),
    ("determinism", "later call", {"decode": counting}),
    ("bytes-like", "unhashable", {"decode": lambda data: {data: rows(data)}[data]}),
    ("probe", "height=9", {"probe": lambda data: size(data, height=9)}),
    ("probe", "rate=8", AUDIO | {"decode": sound, "probe": lambda _: mmload.MediaInfo(rate=8)}),
    ("probe", "frames=16", AUDIO | {"decode": sound, "probe": count}),
    ("probe", "times", VIDEO | {"decode": frames, "probe": lambda _: mmload.MediaInfo(times=[0])}),
    ("requests", "levels", {"probe": size, "decode": corner}),
    ("requests", "not uint8", {"probe": size, "decode": lambda d, r: rows(d)[:: r.reduction]}),
    ("requests", "window", AUDIO | {"probe": length, "decode": lambda data, request: sound(data)}),
    ("requests", "frames", VIDEO | {"probe": count, "decode": lambda data, request: frames(data)}),
    ("threads", "other threads", {"decode": with_shared_scratch}),
    ("cut files", "made up", {"decode": padded}),
    ("garbage", "random bytes", {"decode": lambda d: rows(d) if len(d) < 999 else SHARED}),
]


@pytest.mark.parametrize(("rule", "seen", "options"), MISTAKES)
def test_a_mistake_breaks_its_rule(rule, seen, options):
    with pytest.raises(AssertionError, match=f"'toy' breaks the rule '{rule}': .*{seen}"):
        check_decoder(toy(**options), FILES)


def test_a_decoder_that_hangs_on_a_cut_file_is_left_behind(monkeypatch):
    def hang():
        hangs.set()
        released.wait()

    def wait_patiently(rules, timeout=None):
        """Start the timeout at the hang, since a busy machine slows the earlier rules."""
        assert eventually(lambda: hangs.is_set() or all(rule.done() for rule in rules))
        return wait(rules, timeout)

    hangs, released, wait = threading.Event(), threading.Event(), concurrent.futures.wait
    monkeypatch.setattr(concurrent.futures, "wait", wait_patiently)
    decoder = toy(decode=lambda data: rows(data) if data in FILES else hang())
    with pytest.raises(AssertionError, match="'cut files': it hangs"):
        check_decoder(decoder, FILES, timeout=0.01)
    released.set()


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"decode": lambda data: np.frombuffer(data, np.uint8, offset=4).reshape(data[3], 16)},
        {"probe": size, "decode": lambda data, request: rows(data)},
        AUDIO | {"probe": length, "decode": sound},
        AUDIO | {"probe": lambda data: mmload.MediaInfo(frames=1024), "decode": sound},
        VIDEO | {"decode": frames},
        {"modality": "new", "decode": lambda data: {"rows": rows(data), "sum": rows(data).sum()}},
    ],
)
def test_a_plain_decoder_passes(options):
    check_decoder(toy(**options), FILES)


def test_samples_are_bytes_files_or_folders(tmp_path):
    write_files(tmp_path, {"a.toy": FILES[0], "in/b.toy.gz": gzip.compress(FILES[1]), "c.txt": "?"})
    for samples in (FILES[0], tmp_path, str(tmp_path / "a.toy"), tmp_path.glob("in/*")):
        check_decoder(toy(), samples)
    with pytest.raises(AssertionError, match=r"'c\.txt' has none of its extensions"):
        check_decoder(toy(), tmp_path / "c.txt")


@pytest.mark.parametrize(
    ("decoder", "samples", "error", "message"),
    [
        (rows, FILES, TypeError, "must be an mmload.Decoder"),
        (toy(), [], ValueError, "holds no file"),
        (toy(), [5], TypeError, "bytes or path"),
        (toy(), "some text", FileNotFoundError, "pass bytes"),
    ],
)
def test_a_wrong_argument_is_no_verdict_on_the_decoder(decoder, samples, error, message):
    with pytest.raises(error, match=message):
        check_decoder(decoder, samples)
