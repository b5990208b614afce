"""Makes the sounds that tests load."""

import functools
import io
from fractions import Fraction

import av
import numpy as np

import mmload
from mmload.testing.makers.audio import noise, written
from tests.making import load_all


def muxed(samples, rate, format, codec, *, seekable=True, options=None):
    """Return a file's bytes, as FFmpeg writes them."""
    file = io.BytesIO() if seekable else _Pipe()
    with av.open(file, "w", format) as container:
        stream = container.add_stream(codec, rate, options, layout=_layout(samples))
        container.mux(stream.encode(_frame(samples, rate, 0)))
        container.mux(stream.encode())
    return file.getvalue()


@functools.cache
def example(name):
    """Return three seconds of stereo `noise` at 48 kHz, in the format of that name."""
    samples = noise(3, 48000, 2)
    by_ffmpeg = {
        "m4a": ("mp4", "aac"),
        "alac": ("mp4", "alac"),
        "adts": ("adts", "aac"),
        "opus": ("ogg", "libopus"),
        "webm": ("webm", "libopus"),
        "mka": ("matroska", "aac"),
        "mp2": ("mp2", "mp2"),
    }
    if name in by_ffmpeg:
        return muxed(samples, 48000, *by_ffmpeg[name])
    return written(samples, 48000, name)


def flash_and_click(format, codec, *, at=2.0, origin=0.0, sound_from=0.0, dropout=None):
    """Return 3 s of video at 10 fps, in which one white frame and one click come `at` a time.

    Times count from the first picture, which is due at `origin`. A `dropout` is a pair of times
    between which the sound's packets are left out.
    """
    file, rate = io.BytesIO(), 48000
    with av.open(file, "w", format) as container:
        pictures = container.add_stream("libx264", 10, {"g": "10"}, width=32, height=32)
        track = container.add_stream(codec, rate, layout="mono")
        packets = []
        for number in range(30):
            pixels = np.full((32, 32, 3), 255 * (number == round(at * 10)), np.uint8)
            frame = av.VideoFrame.from_ndarray(pixels, "rgb24")
            frame.pts = round(origin * 10) + number
            packets += pictures.encode(frame)
        packets += pictures.encode()
        samples = click(at - sound_from, 3 - sound_from, rate)
        frame = _frame(samples, rate, round((origin + sound_from) * rate))
        for packet in track.encode(frame) + track.encode():
            if not (dropout and dropout[0] <= packet.pts * packet.time_base - origin < dropout[1]):
                packets.append(packet)
        container.mux(sorted(packets, key=lambda packet: packet.dts * packet.time_base))
    return file.getvalue()


def click(at, seconds, rate):
    samples = np.zeros((round(seconds * rate), 1), np.float32)
    samples[round(at * rate) :][: rate // 1000] = 0.9
    return samples


def sounds(files, loader=None, **options):
    """Return the batch for `Audio(**options)`, from each file's bytes."""
    rows = [{"audio": data} for data in files]
    return load_all(rows, {"audio": mmload.Audio(**options)}, threads=0, **loader or {})


def sound(data, loader=None, **options):
    """Return one file's `(T, C)` samples."""
    return sounds([data], loader, **options)["audio"][0].numpy().T


def _layout(samples):
    return ("mono", "stereo")[samples.shape[1] - 1]


def _frame(samples, rate, first):
    frame = av.AudioFrame.from_ndarray(np.ascontiguousarray(samples.T), "fltp", _layout(samples))
    frame.sample_rate, frame.time_base, frame.pts = rate, Fraction(1, rate), first
    return frame


class _Pipe(io.BytesIO):
    def seekable(self):
        return False
