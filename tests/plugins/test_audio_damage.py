import numpy as np
import pytest

import mmload
from tests.making import load_all
from tests.making_audio import example, muxed, noise, sound, sounds, written

DECLARING = ["wav", "rf64", "aiff", "flac", "mp3", "ogg", "opus", "adts", "webm", "mka", "m4a"]


def patched(data, offset, new):
    return data[:offset] + new + data[offset + len(new) :]


@pytest.mark.parametrize("name", DECLARING)
@pytest.mark.parametrize("options", [{}, {"duration": 0.1}], ids=["whole", "window"])
def test_a_cut_file_is_a_sample_error(name, options):
    data = example(name)
    for size in (len(data) // 2 + 1, len(data) - 5):
        with pytest.raises(mmload.SampleError, match="cut short"):
            sound(data[:size], **options)


@pytest.mark.parametrize("name", DECLARING)
def test_a_cut_header_is_a_sample_error(name):
    for size in (3, 13, 30, 43):
        with pytest.raises(mmload.SampleError):
            sound(example(name)[:size])


def test_a_flac_cut_between_frames_is_a_sample_error():
    data = written(np.zeros(20000), format="FLAC")
    with pytest.raises(mmload.SampleError, match="16,384 samples, and declares at least 20,000"):
        sound(data[: data.rindex(b"\xff\xf8")], duration=0.1)


def test_a_streamed_flac_cut_inside_a_frame_is_a_sample_error():
    with pytest.raises(mmload.SampleError, match="cut short"):
        sound(muxed(noise(), 16000, "flac", "flac", seekable=False)[:-500])


def test_a_cut_wav_of_compressed_samples_is_a_sample_error():
    with pytest.raises(mmload.SampleError, match="cut short"):
        sound(written(noise(), subtype="ULAW")[:-100])


@pytest.mark.parametrize("name", ["flac", "ogg", "opus"])
def test_a_changed_byte_fails_the_checksum(name):
    data = example(name)
    middle = len(data) // 2
    with pytest.raises(mmload.SampleError, match="damaged"):
        sound(patched(data, middle, bytes([data[middle] ^ 1])))


def test_samples_that_are_not_numbers_are_a_sample_error():
    with pytest.raises(mmload.SampleError, match="not a number"):
        sound(written(np.array([0, np.nan]), subtype="FLOAT"))


def test_a_change_of_rate_is_a_sample_error():
    with pytest.raises(mmload.SampleError, match="rate or channels change"):
        sound(example("mp3") + written(noise(), 16000, "MP3"))


def test_what_is_no_sound_is_a_sample_error():
    with pytest.raises(mmload.SampleError, match=r"no audio format.*<html>"):
        sound(b"<html>Not found</html>")


def test_a_playlist_opens_no_file(tmp_path):
    (tmp_path / "a.mp3").write_bytes(example("mp3"))
    playlist = f"#EXTM3U\n#EXT-X-TARGETDURATION:3\n#EXTINF:3,\n{tmp_path}/a.mp3\n#EXT-X-ENDLIST\n"
    with pytest.raises(mmload.SampleError):
        sound(playlist.encode())


@pytest.mark.parametrize("rate", [0, 1, 2**31])
def test_an_absurd_rate_is_a_sample_error(rate):
    data = patched(written(noise()), 24, rate.to_bytes(4, "little"))
    with pytest.raises(mmload.SampleError, match=f"{rate} Hz"):
        sound(data, sample_rate=16000)


def test_an_absurd_length_is_a_sample_error():
    data = example("flac")
    with pytest.raises(mmload.SampleError, match="declares at least 68,719,476,735"):
        sound(patched(data, 21, bytes([data[21] | 15]) + b"\xff" * 4))


@pytest.mark.parametrize("name", ["flac", "m4a", "caf"])
def test_the_limit_is_on_the_window_and_not_the_whole_sound(name):
    rows = mmload.Dataset([{"audio": example(name)}], limits=mmload.Limits(decoded_size=400_000))
    assert load_all(rows, {"audio": mmload.Audio(duration=1)})["audio_lengths"] == 48000
    with pytest.raises(mmload.SampleError, match=r"duration=.*decoded_size=400_000"):
        load_all(rows, {"audio": mmload.Audio()})


def test_a_bad_sound_can_be_skipped():
    files = [written(noise(0.5)), written(noise())[:-2], written(noise(0.25))]
    batch = sounds(files, {"on_error": "skip"}, sample_rate=16000, channels=1, duration=1)
    assert batch["audio_lengths"].tolist() == [8000, 4000]
