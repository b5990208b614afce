"""Makes the videos that tests load."""

import io
import os

import av
import numpy as np

import mmload
from mmload.testing.makers.video import filmed, numbered
from tests.making import load_all


def numbers_in(clip):
    """Read the numbers off a `(T, C, H, W)` clip."""
    height, width = clip.shape[2:]
    bars = np.asarray(clip)[:, 1, height // 6, width // 16 :: width // 8]
    return ((bars > 127) << np.arange(8)).sum(1).tolist()


def video(frames=30, format="mp4", codec="libx264", *, seekable=True, **settings):
    """Return a file's bytes, from pixels, PyAV's frames or a number of `numbered` frames."""
    frames = numbered(frames) if isinstance(frames, int) else frames
    file = filmed(frames, format, codec, file=None if seekable else _Pipe(), **settings)
    if codec == "libsvtav1":  # As root it makes this thread real-time, which starves other tests.
        os.sched_setscheduler(0, os.SCHED_OTHER, os.sched_param(0))
    return file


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


class _Pipe(io.BytesIO):
    def seekable(self):
        return False
