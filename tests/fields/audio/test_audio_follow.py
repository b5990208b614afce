import pytest

import mmload
from tests.making import load_all
from tests.making_audio import click, flash_and_click, written
from tests.making_video import video

RATE = 16000
TRACKS = [("mp4", "aac"), ("matroska", "libopus"), ("matroska", "flac"), ("mpegts", "aac")]


def load(rows, source="clip", video=None, **options):
    fields = {
        "audio": mmload.Audio(source, follow="video", sample_rate=RATE, channels=1, **options),
        "video": mmload.Video("clip", size=8, **video or {"frames": 22, "clip": "random"}),
    }
    return load_all(rows, fields)


def assert_in_sync(batch):
    flashes = batch["video"].float().mean((2, 3, 4)).argmax(1) / 10
    clicks = batch["audio"][:, 0].abs().argmax(1) / RATE
    assert clicks.tolist() == pytest.approx(flashes.tolist(), abs=0.03)
    assert min(flashes) > 0


@pytest.mark.parametrize(("format", "codec"), TRACKS)
@pytest.mark.parametrize(
    "timing",
    [{}, {"origin": 5}, {"sound_from": 1}, {"origin": 1, "sound_from": -0.5}],
    ids=str,
)
def test_the_click_comes_with_the_flash(format, codec, timing):
    assert_in_sync(load([{"clip": flash_and_click(format, codec, **timing)}] * 4))


@pytest.mark.parametrize(("format", "codec"), TRACKS)
def test_sync_holds_after_a_seek(format, codec):
    clip = flash_and_click(format, codec, origin=2, sound_from=0.3)
    assert_in_sync(load([{"clip": clip}], video={"frames": 8, "clip": "start", "start": 1.7}))


@pytest.mark.parametrize("format", ["matroska", "mpegts"])
def test_a_dropout_does_not_shift_later_sound(format):
    assert_in_sync(load([{"clip": flash_and_click(format, "aac", dropout=(1, 1.5))}] * 4))


def test_a_separate_sound_starts_with_the_video():
    clip = flash_and_click("matroska", "aac", origin=5)
    assert_in_sync(load([{"clip": clip, "wav": written(click(2, 3, 8000), 8000)}] * 4, "wav"))


def test_the_sound_is_as_long_as_the_clip():
    batch = load([{"clip": flash_and_click("mp4", "aac")}], video={"frames": 5, "clip": "center"})
    assert batch["audio_lengths"].tolist() == [RATE // 2]


def test_a_clip_before_the_sound_starts_is_silent():
    clip = flash_and_click("matroska", "aac", sound_from=1.5)
    batch = load([{"clip": clip}], video={"frames": 5, "clip": "start"})
    assert batch["audio"].shape == (1, 1, RATE // 2)
    assert not batch["audio"].any()


def test_a_clip_after_the_sound_ends_has_no_length():
    rows = [{"clip": video(), "wav": written(click(0, 1, RATE))}]
    batch = load(rows, "wav", {"frames": 5, "clip": "start", "start": 2}, duration=0.5)
    assert batch["audio_lengths"].tolist() == [0]


def test_a_video_without_sound_names_the_remedy():
    with pytest.raises(mmload.SampleError, match=r"no sound track.*optional=True"):
        load([{"clip": video()}])


def test_a_video_without_sound_may_be_optional():
    batch = load([{"clip": video()}, {"clip": flash_and_click("mp4", "aac")}], optional=True)
    assert batch["audio_present"].tolist() == [False, True]


def test_follow_must_name_a_video_field():
    fields = {"audio": mmload.Audio(follow="clip"), "video": mmload.Video()}
    with pytest.raises(ValueError, match=r"follow='clip'.*has: video"):
        load_all([{}], fields)
