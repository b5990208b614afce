"""Makes the videos that tests load."""

import io
from fractions import Fraction

import av
import numpy as np

import mmload
from tests.making import load_all, picture

_QUICK = {
    "libx264": {"x264-params": "keyint=10:scenecut=0:bframes=3:b-adapt=0"},
    "libx265": {"x265-params": "keyint=10:scenecut=0:log-level=none:pools=none"},
    "libvpx": {"g": "10", "crf": "10", "b": "1M"},
    "libvpx-vp9": {"g": "10", "cpu-used": "8"},
    "libsvtav1": {"g": "10", "preset": "12"},
    "mpeg4": {"g": "10", "bf": "2"},
}


def numbered(count=30, height=48, width=64):
    """Return `(T, H, W, 3)` pixels: a moving picture, with its number in bars along the top."""
    frames = np.stack([np.roll(picture(height, width), n, axis=1) for n in range(count)])
    bits = np.arange(count)[:, None] >> (np.arange(width) * 8 // width) & 1
    frames[:, : height // 3] = 255 * bits[:, None, :, None]
    return frames


def numbers_in(clip):
    """Read the numbers off a `(T, C, H, W)` clip."""
    height, width = clip.shape[2:]
    bars = np.asarray(clip)[:, 1, height // 6, width // 16 :: width // 8]
    return ((bars > 127) << np.arange(8)).sum(1).tolist()


def video(
    frames=30,
    format="mp4",
    codec="libx264",
    *,
    rate=10,
    times=None,
    options=None,
    muxing=None,
    prepare=None,
    seekable=True,
):
    """Return a file's bytes, from pixels, PyAV's frames or a number of `numbered` frames.

    `times` are in milliseconds, and `prepare(stream)` is called before encoding.
    """
    frames = numbered(frames) if isinstance(frames, int) else frames
    frames = [_as_frame(each) for each in frames]
    file = io.BytesIO() if seekable else _Pipe()
    with av.open(file, "w", format, container_options=muxing) as container:
        stream = container.add_stream(codec, rate, _QUICK.get(codec, {}) | (options or {}))
        stream.height, stream.width = frames[0].height, frames[0].width
        stream.thread_count = 1
        if times is not None:
            stream.codec_context.time_base = Fraction(1, 1000)
        if prepare:
            prepare(stream)
        for number, frame in enumerate(frames):
            frame.pts = number if times is None else times[number]
            container.mux(stream.encode(frame))
        container.mux(stream.encode())
    return file.getvalue()


def packet_spans(data):
    """Return where each video packet starts and ends in a file."""
    with av.open(io.BytesIO(data)) as container:
        return [(p.pos, p.pos + p.size) for p in container.demux(video=0) if p.size]


def played(data):
    """Return every frame as PyAV decodes it, `(T, C, H, W)`."""
    with av.open(io.BytesIO(data)) as container:
        frames = [frame.to_ndarray(format="rgb24") for frame in container.decode(video=0)]
    return np.stack(frames).transpose(0, 3, 1, 2)


def clips(files, loader=None, **options):
    """Return the batch's column for `Video(**options)`, from each file's bytes."""
    rows = [{"video": data} for data in files]
    return load_all(rows, {"video": mmload.Video(**options)}, **loader or {})["video"]


def clip(data, **options):
    return clips([data], **options)[0]


def _as_frame(pixels):
    if isinstance(pixels, av.VideoFrame):
        return pixels
    return av.VideoFrame.from_ndarray(np.ascontiguousarray(pixels), "rgb24")


class _Pipe(io.BytesIO):
    def seekable(self):
        return False
