"""The video probe, which finds a video's size and the times of its frames."""

import contextlib
import itertools
from collections.abc import Iterator
from typing import NamedTuple

import av
import numpy as np

import mmload
from mmload_plugins import ffmpeg
from mmload_plugins.truncation import check_whole, cut_short
from mmload_plugins.video import mp4, schedule
from mmload_plugins.video.orientation import Orientation, orientation_of
from mmload_plugins.video.track import Packet, check_intact, decoded, packets_of, track_of


class State(NamedTuple):
    """What the probe found that `decode` needs.

    Without a `schedule`, `decode` counts frames from `first_packet` on.

    `seek_times` has each packet's display time, if the packets are those of FFmpeg's index.
    """

    track: int
    orientation: Orientation
    first_packet: int
    seek_times: schedule.Integers | None
    schedule: schedule.Schedule | None


class _FrameShape(NamedTuple):
    """The stored size and the orientation of a video's first frame."""

    height: int
    width: int
    orientation: Orientation


def probe(data: bytes) -> mmload.MediaInfo | None:
    """List every packet, so that a cut file is refused wherever its clip lies."""
    check_whole(data)
    with contextlib.ExitStack() as stack:
        try:
            container = stack.enter_context(ffmpeg.opened(data, trust_mp4=True))
        except av.FFmpegError as error:
            if data[4:8] == b"ftyp":
                raise ValueError("its index, the moov box, is missing or damaged") from error
            return None
        track = track_of(container)
        remaining = packets_of(container, track)
        read: list[Packet] = []
        picture = _first_picture(track, remaining, read)
        indexed = mp4.indexed(data, track, read[0])
        packets = indexed or schedule.listed(track, itertools.chain(read, remaining))
        _check_index(track, len(data))

        known = schedule.predicted(track, packets)
        shown = known.packets if known else _counted(data, track.index, packets.first_key)
        start, times = schedule.timing(track, packets, shown)
        height, width, orientation = picture
        aspect = float(track.sample_aspect_ratio or track.codec_context.sample_aspect_ratio or 1)
        if orientation.swaps:
            height, width, aspect = width, height, 1 / aspect
        seek_times = indexed.pts if indexed else None
        return mmload.MediaInfo(
            height=height,
            width=width,
            pixel_aspect=aspect,
            frames=len(shown),
            rate=_rate(track, len(shown) / float(times[-1])),
            start=start,
            times=times,  # type: ignore[arg-type]
            state=State(track.index, orientation, packets.first_key, seek_times, known),
        )


def _first_picture(
    track: av.VideoStream, packets: Iterator[Packet], read: list[Packet]
) -> _FrameShape:
    """Decode one frame, since PyAV shows the display matrix nowhere else. Packets go to `read`."""

    def reading() -> Iterator[Packet]:
        for packet in packets:
            read.append(packet)
            yield packet

    key = next((packet for packet in reading() if packet.is_keyframe), None)
    # The key frame alone is quickest, but an edit list may hide it, or it may be half a frame.
    attempts = ([key], itertools.chain([key], reading())) if key else (read,)
    for attempt in attempts:
        for frame in decoded(track, attempt):
            return _FrameShape(frame.height, frame.width, orientation_of(frame))
    raise ValueError("its video track has no frame that decodes")


def _check_index(track: av.VideoStream, size: int) -> None:
    """Catch an MP4 that is cut between boxes, or inside one that does not give its size."""
    entries = track.index_entries
    if track.container.format.name.startswith("mov") and len(entries):
        last = entries[len(entries) - 1]
        if last.pos + last.size > size:
            raise cut_short(size, last.pos + last.size)


def _counted(data: bytes, index: int, first_packet: int) -> schedule.Integers:
    """Decode the whole track, and return the number of each frame's packet."""

    def numbered(packets: Iterator[Packet]) -> Iterator[Packet]:
        for number, packet in itertools.islice(enumerate(packets), first_packet, None):
            packet.pts = number  # The decoder hands it on to the frame.
            yield packet

    numbers: list[int] = []
    with ffmpeg.opened(data) as container:
        track = track_of(container, index)
        for frame in decoded(track, numbered(packets_of(container, track))):
            check_intact(frame)
            numbers.append(-1 if frame.pts is None else frame.pts)  # Only a last frame has none.
    return np.array(numbers, np.int64)


def _rate(track: av.VideoStream, measured: float) -> float:
    """Prefer the stated rate where it is true, since timestamps are rounded."""
    stated = float(track.average_rate or 0)
    return stated if abs(stated - measured) < 0.005 * measured else measured
