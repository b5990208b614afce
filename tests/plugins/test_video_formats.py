import io

import av
import numpy as np
import PIL.Image
import pytest

import mmload
from tests.making import jpeg, load_all, picture, run_script, write_files
from tests.making_video import clip, clips, numbered, numbers_in, packet_spans, played, video

OPEN_GOP = {"x264-params": "keyint=10:scenecut=0:bframes=3:b-adapt=0:open-gop=1"}
FORMATS = [
    ("mp4", "libx264", {}),
    ("mp4", "libx264", OPEN_GOP),
    ("mp4", "libx264", {"x264-params": "keyint=10:intra-refresh=1:bframes=0"}),
    ("mp4", "libx264", {"x264-params": "keyint=10:interlaced=1"}),
    ("mov", "libx265", {}),
    ("mp4", "libx265", {"x265-params": "keyint=10:temporal-layers=3:log-level=none:pools=none"}),
    ("mp4", "mpeg4", {}),
    ("matroska", "libx264", OPEN_GOP),
    ("matroska", "libsvtav1", {}),
    ("webm", "libvpx", {}),
    ("webm", "libvpx-vp9", {}),
    ("avi", "mpeg4", {}),
    ("avi", "mpeg4", {"bf": "0"}),
    ("avi", "libx264", {}),
    ("mpegts", "libx264", {}),
    ("mpegts", "libx265", {}),
    ("mpegts", "mpeg2video", {"bf": "2"}),
]


def sampled(data, choices):
    """Return a clip for each list of frame numbers."""
    fields = {
        str(place): mmload.Video("video", clip=lambda *_, numbers=numbers: numbers)
        for place, numbers in enumerate(choices)
    }
    return [column[0] for column in load_all([{"video": data}], fields).values()]


@pytest.mark.parametrize(("format", "codec", "options"), FORMATS)
def test_sampled_frames_are_those_of_a_full_decode(format, codec, options):
    data = video(numbered(32, 64, 64), format, codec, rate=25, options=options)
    every = played(data)
    assert numbers_in(every) == list(range(32))
    choices = [*([n] for n in range(32)), range(32), range(1, 32, 3), [2, 29], [9, 10, 19, 31]]
    for numbers, found in zip(choices, sampled(data, choices), strict=True):
        assert np.array_equal(found, every[list(numbers)]), numbers


@pytest.mark.parametrize(
    "muxing",
    [
        {"movflags": "negative_cts_offsets"},
        {"movflags": "frag_keyframe"},
        {"use_editlist": "0"},
        {"output_ts_offset": "-0.1"},  # An edit list hides the first frames.
        {"output_ts_offset": "2"},
    ],
    ids=str,
)
def test_an_mp4_may_state_its_times_in_any_way(muxing):
    data = video(30, muxing=muxing)
    every = numbers_in(played(data))
    choices = [range(len(every)), [1, 12, 25], [22]]
    for numbers, found in zip(choices, sampled(data, choices), strict=True):
        assert numbers_in(found) == [every[number] for number in numbers]


@pytest.mark.parametrize("table", [b"stss", b"ctts"])
def test_an_mp4_that_lacks_a_table_is_sampled_all_the_same(table):
    data = video(30).replace(table, b"free")
    assert np.array_equal(clip(data, clip=lambda *_: [5, 13, 27]), played(data)[[5, 13, 27]])


@pytest.mark.parametrize("options", [{}, OPEN_GOP])
def test_a_recording_may_begin_between_key_frames(options):
    data = video(30, "mpegts", options=options)
    data = data[: 3 * 188] + data[packet_spans(data)[3][0] :]
    assert numbers_in(clip(data)) == list(range(10, 30))


def test_joined_recordings_play_one_after_the_other():
    assert numbers_in(clip(video(12, "mpegts") * 2)) == [*range(12)] * 2


def test_a_header_that_overstates_the_frames_is_ignored():
    data = bytearray(video(12, "avi", "mpeg4"))
    for place in (data.index(b"avih") + 24, data.index(b"strh") + 40):
        data[place : place + 4] = (431).to_bytes(4, "little")
    assert numbers_in(clip(bytes(data), frames=2)) == [0, 11]


@pytest.mark.parametrize("mirrored", [False, True])
@pytest.mark.parametrize("turns", [0, 1, 2, 3])
def test_frames_are_turned_upright(turns, mirrored):
    data = video(2, prepare=lambda stream: stream.set_display_rotation(90 * turns, hflip=mirrored))
    upright = np.rot90(played(data), turns, (2, 3))
    assert np.array_equal(clip(data), upright[..., ::-1] if mirrored else upright)


def test_frames_that_change_size_take_the_first_size():
    data = video(3, "mpegts") + video(numbered(3, 96, 128), "mpegts")
    assert clip(data).shape == (6, 3, 48, 64)


def test_a_tag_need_not_be_utf_8():
    data = video(3, "matroska", prepare=lambda stream: stream.metadata.update(title="caf??"))
    assert len(clip(data.replace(b"caf??", b"caf\xe9\xff"))) == 3


def test_content_decides_the_format(tmp_path):
    folder = write_files(tmp_path, {"a.mp4": video(3, "webm", "libvpx")})
    assert len(load_all(folder, {"clip": mmload.Video()})["clip"][0]) == 3


def test_a_plain_field_gets_every_frame():
    batch = load_all([{"video": video(3)}], {"video": mmload.Field("video")})
    assert batch["video"].shape == (1, 3, 48, 64, 3)


def tagged(color_range, colorspace):
    """Return a video of one colour: Y is 120, U is 100 and V is 170."""

    def retag(stream):
        stream.codec_context.color_range = color_range
        stream.codec_context.colorspace = colorspace

    planes = np.full((72, 64), 120, np.uint8)
    planes[48:60], planes[60:] = 100, 170
    return video([av.VideoFrame.from_ndarray(planes, "yuv420p")], prepare=retag)


@pytest.mark.parametrize("color_range", [1, 2])
@pytest.mark.parametrize(("colorspace", "red", "blue"), [(1, 0.2126, 0.0722), (6, 0.299, 0.114)])
def test_colours_follow_the_range_and_matrix(color_range, colorspace, red, blue):
    data = tagged(color_range, colorspace)
    y, chroma = (120, 1) if color_range == 2 else (104 * 255 / 219, 255 / 224)
    r, b = y + 2 * (1 - red) * 42 * chroma, y - 2 * (1 - blue) * 28 * chroma
    g = (y - red * r - blue * b) / (1 - red - blue)
    assert clip(data)[0, :, 20, 20].tolist() == pytest.approx([r, g, b], abs=3)


def test_colours_do_not_depend_on_the_video_that_a_thread_decoded_before():
    videos = [tagged(1, 1), tagged(2, 1), tagged(2, 6), tagged(1, 6), tagged(1, 2)]
    for data, found in zip(videos, clips(videos, {"threads": 0}), strict=True):
        assert np.array_equal(found, clip(data))


@pytest.mark.parametrize(
    ("format", "codec"),
    [
        ("ivf", "libvpx"),
        ("nut", "ffv1"),
        ("yuv4mpegpipe", "rawvideo"),
        ("h264", "libx264"),
        ("mxf", "mpeg2video"),
    ],
)
def test_other_everyday_formats_load(format, codec):
    assert numbers_in(clip(video(12, format, codec, rate=25), frames=2)) == [0, 11]


def animation(format, durations):
    first, *others = map(PIL.Image.fromarray, numbered(len(durations)))
    file = io.BytesIO()
    first.save(file, format, save_all=True, append_images=others, duration=durations)
    return file.getvalue()


@pytest.mark.parametrize("format", ["GIF", "PNG"])
def test_an_animation_has_its_frames_at_their_times(format):
    data = animation(format, [100, 300, 50, 200])
    batch = load_all([{"video": data}], {"video": mmload.Video(times=True)})
    assert numbers_in(batch["video"][0]) == [0, 1, 2, 3]
    assert batch["video_times"][0].tolist() == pytest.approx([0, 0.1, 0.4, 0.45])


@pytest.mark.parametrize("data", [animation("GIF", [100]), jpeg(), b"Some words.\n" * 99], ids=len)
def test_a_still_image_or_text_is_not_a_video(data):
    with pytest.raises(mmload.SampleError, match=r"still image|no video format"):
        clip(data)


def test_a_gif_beside_a_video_is_its_image(tmp_path):
    folder = write_files(tmp_path, {"a.mp4": video(3), "a.gif": animation("GIF", [100, 100])})
    batch = load_all(folder, {"clip": mmload.Video(), "poster": mmload.Image()})
    assert len(batch["clip"][0]) == 3


def test_one_frame_is_a_video():
    assert len(clip(video([picture()]), frames=3, clip="random", fps=2)) == 3


def test_without_av_the_error_names_the_extra():
    source = """
        import sys
        sys.modules["av"] = None
        import mmload
        list(mmload.Loader(mmload.Dataset([{"video": b"x"}]), {"video": mmload.Video()}))
    """
    assert 'pip install ".[video]"' in run_script(source).stderr


@pytest.mark.corpus("video/")
def test_real_files_match_their_facts(facts):
    (frames,) = clips([facts["file"].read_bytes()])
    count, height, width = facts["frames"], facts["height"], facts["width"]
    assert frames.shape == (count, 3, height, width)
    for name, number in {"first": 0, "middle": count // 2, "last": -1}.items():
        assert frames[number].numpy().mean((1, 2)) == pytest.approx(
            facts[f"mean_rgb_{name}"], abs=3
        )
    halves = np.split(frames[count // 2].numpy(), [height // 2], 1)
    means = [part.mean((1, 2)) for half in halves for part in np.split(half, [width // 2], 2)]
    np.testing.assert_allclose(means, facts["quadrant_mean_rgb_middle"], atol=4)


@pytest.mark.corpus("video/")
def test_real_files_give_the_same_frames_however_sampled(facts):
    count = facts["frames"]
    choices = [range(count), [count - 1], range(count // 2, count, 4), range(1, count, 11)]
    every, *others = sampled(facts["file"].read_bytes(), choices)
    for numbers, found in zip(choices[1:], others, strict=True):
        assert np.array_equal(found, every[list(numbers)]), numbers
