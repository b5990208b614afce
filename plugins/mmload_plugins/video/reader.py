"""The video reader, which decodes the frames that were asked for and turns them into RGB."""

import contextlib
import itertools
import threading
from collections.abc import Iterable, Iterator, Sequence

import av
import numpy as np
from av.video.reformatter import VideoReformatter

import mmload
from mmload_plugins import ffmpeg
from mmload_plugins.video.orientation import Pixels
from mmload_plugins.video.prober import State
from mmload_plugins.video.track import Frames, check_intact, decoded, packets_of, track_of


class _PerThread(threading.local):
    """Each thread's colour converter. A new converter would have to build its tables again."""

    def __init__(self) -> None:
        self.converter = VideoReformatter()


_per_thread = _PerThread()


def decode(file: mmload.MediaFile, request: mmload.Request) -> Iterable[Pixels]:
    """Return the frames asked for, lazily. If none are named, return all of them as one array."""
    if request.frames is None:
        return np.stack(list(_pictures(file, request.info, range(request.info.frames or 0))))
    return _pictures(file, request.info, request.frames)


def _pictures(
    file: mmload.MediaFile, info: mmload.MediaInfo, wanted: Sequence[int]
) -> Iterator[Pixels]:
    """Yield upright RGB frames, one at a time. Closing the generator closes the file.

    Where the size changes within the video, frames are scaled to the size of the first.
    """
    state, height, width = info.state, info.height, info.width
    if state.orientation.swaps:
        height, width = width, height
    with contextlib.closing(_frames(file, state, wanted)) as frames:
        for count, frame in enumerate(frames, 1):
            if count == len(wanted):
                next(frames, None)  # A borrowed container is kept only if its generator finishes.
            rgb = _per_thread.converter.reformat(frame, width, height, "rgb24", threads=1)
            yield state.orientation.upright(rgb.to_ndarray())


def _frames(file: mmload.MediaFile, state: State, wanted: Sequence[int]) -> Frames:
    """Yield the wanted frames by seeking and, if that fails, by decoding from the start.

    Only decoding from the start can tell that the file is at fault.
    """
    done = 0
    if state.seeker and len(wanted):
        with (
            contextlib.suppress(av.FFmpegError, ValueError),
            contextlib.closing(state.seeker.frames(file, wanted)) as frames,
        ):
            for frame in frames:
                yield frame
                done += 1
    if done < len(wanted):
        yield from _counted(file, state, wanted[done:])


def _counted(file: mmload.MediaFile, state: State, wanted: Sequence[int]) -> Frames:
    """Decode every frame, up to the last one wanted."""
    missing = set(wanted)
    with ffmpeg.opened(file) as container:
        track = track_of(container, state.track)
        packets = itertools.islice(packets_of(container, track), state.first_packet, None)
        for number, frame in enumerate(decoded(track.codec_context, packets)):
            check_intact(frame)
            if number in missing:
                missing.remove(number)
                yield frame
            if not missing:
                return
    raise ValueError(f"it is damaged: frame {min(missing)} does not decode")
