"""The sample makers, as mmload loads what they make."""

import pytest

import mmload
from mmload import testing
from tests.making import load_all


def loaded(data, field):
    return load_all([{"it": data}], {"it": field}, threads=0)["it"][0]


@pytest.mark.parametrize("format", ["jpg", "png", "webp"])
def test_an_image_has_its_size(make_image, format):
    assert loaded(make_image(height=5, width=7, format=format), mmload.Image()).shape == (3, 5, 7)


@pytest.mark.parametrize("format", ["wav", "flac", "mp3"])
def test_a_sound_has_its_length(make_audio, format):
    data = make_audio(duration=0.5, sample_rate=32000, channels=2, format=format)
    assert loaded(data, mmload.Audio()).shape == (2, 16000)


@pytest.mark.parametrize("format", ["mp4", "mkv", "webm"])
def test_a_video_has_its_frames(make_video, format):
    data = make_video(frames=5, height=16, width=32, format=format)
    assert loaded(data, mmload.Video()).shape == (5, 3, 16, 32)


def test_a_text_has_its_words(make_text):
    assert len(make_text(words=5).split()) == 5


@pytest.mark.parametrize("part", ["jpg", "wav", "mp4", "webm", "txt"])
def test_samples_differ_and_are_the_same_each_time(make_folder, tmp_path, part):
    folders = [make_folder(tmp_path / name, samples=2, parts=[part]) for name in "ab"]
    first, again = ([path.read_bytes() for path in sorted(each.iterdir())] for each in folders)
    assert first == again
    assert first[0] != first[1]


@pytest.mark.parametrize("make", [testing.make_folder, testing.make_shards])
def test_a_data_set_has_its_samples_in_order(make, tmp_path):
    folder = make(tmp_path / "data", samples=5, parts=["png", "txt", "cls", "json"])
    fields = {"key": mmload.Key(), "text": mmload.Text("txt"), "label": mmload.Label()}
    batch = load_all(folder, fields | {"number": mmload.Value("json:number")})
    assert batch["key"] == [f"{number:06}" for number in range(5)]
    assert batch["text"] == [testing.make_text(seed=number) for number in range(5)]
    assert (batch["label"].tolist(), batch["number"].tolist()) == ([0, 1, 2, 3, 0], [0, 1, 2, 3, 4])


def test_an_unknown_part_lists_the_known_ones(make_shards, tmp_path):
    with pytest.raises(ValueError, match=r"'gif'.*'jpg'"):
        make_shards(tmp_path, parts=["gif"])
