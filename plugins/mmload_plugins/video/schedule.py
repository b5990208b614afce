"""A video's schedule: which packet holds which frame, and when it is shown.

Headers often misstate the number of frames, so it comes from the packets. Where those may not be
one frame each, in the order of their timestamps, only decoding all of them can tell.
"""

from array import array
from collections.abc import Iterable
from typing import NamedTuple

import av
import numpy as np
import numpy.typing as npt

from mmload_plugins.video.track import Packet

Integers = npt.NDArray[np.int64]

_PREDICTABLE = frozenset(
    ("h264", "hevc", "vp8", "vp9", "av1", "mpeg4", "mjpeg", "prores", "dnxhd", "ffv1", "rawvideo")
)
_WITH_DISPLAY_TIMES = ("mov", "matroska", "mpegts", "flv")
_PROGRESSIVE = (0, 1)  # Field orders. An interlaced frame may take a packet for each field.
_LARGEST_PLACEHOLDER = 19  # MPEG-4 packets up to this size may stand for no picture.
_NO_TIME = -(2**63)


class Packets(NamedTuple):
    """A track's packets in stored order, an array for each of their facts."""

    pts: Integers
    dts: Integers
    duration: Integers
    size: Integers
    is_key: Integers
    is_shown: Integers

    @property
    def first_key(self) -> int:
        """Where decoding begins. A recording of a broadcast starts with packets of no use."""
        return int(self.is_key.argmax())


class Schedule(NamedTuple):
    """A map from frames to packets, with which some frames can be decoded without the others.

    Attributes:
        packets: The number of each frame's packet.
        keys: The numbers of the frames that decoding can begin at, rising.
    """

    packets: Integers
    keys: Integers


def listed(track: av.VideoStream, packets: Iterable[Packet]) -> Packets:
    """Go through the packets, and raise if one is incomplete."""
    is_hidden = {"vp8": _is_hidden_vp8, "vp9": _is_hidden_vp9}.get(_codec(track))
    # A TS joined from pieces has its packets marked at each seam, so there the decoder judges.
    trusts_marks = track.container.format.name != "mpegts"
    facts = array("q")
    for packet in packets:
        if packet.is_corrupt and trusts_marks:
            raise ValueError("it is cut short or damaged: a packet is incomplete")
        pts, dts = packet.pts, packet.dts
        facts.extend(
            (
                _NO_TIME if pts is None else pts,
                _NO_TIME if dts is None else dts,
                packet.duration or 0,
                packet.size,
                packet.is_keyframe,
                not (packet.is_discard or (is_hidden and is_hidden(memoryview(packet)))),
            )
        )
    if not facts:
        raise ValueError("its video track has no frames")
    return Packets(*np.frombuffer(facts, np.int64).reshape(-1, len(Packets._fields)).T)


def predicted(track: av.VideoStream, packets: Packets) -> Schedule | None:
    """Return the schedule, or `None` if the packets do not prove it."""
    first, codec = packets.first_key, _codec(track)
    shown = first + np.flatnonzero(packets.is_shown[first:])
    pts = packets.pts[shown]
    if (
        codec not in _PREDICTABLE
        or not (len(shown) and packets.is_key[first] and has_one_clock(packets))
        or pts.min() < packets.pts[first]  # These may need frames from before the file began.
        or (codec == "h264" and track.codec_context.field_order not in _PROGRESSIVE)
        or (codec == "mpeg4" and packets.size.min() <= _LARGEST_PLACEHOLDER)
    ):
        return None
    if track.codec_context.has_b_frames:
        has_display_times = track.container.format.name.startswith(_WITH_DISPLAY_TIMES)
        if not has_display_times or (np.diff(pts) >= 0).all():
            return None
    in_order = shown[pts.argsort(kind="stable")]
    return Schedule(in_order, np.flatnonzero(packets.is_key[in_order]))


def has_one_clock(packets: Packets) -> bool:
    """Whether every packet has a time, and time never starts again."""
    dts = packets.dts[(packets.dts != _NO_TIME) & (packets.is_shown != 0)]
    return bool((packets.pts != _NO_TIME).all() and (np.diff(dts) >= 0).all())


def timing(
    track: av.VideoStream, packets: Packets, shown: Integers
) -> tuple[float, npt.NDArray[np.floating]]:
    """Return `MediaInfo`'s `start` and `times`, given each frame's packet."""
    tick = float(track.time_base or 0)
    usual = 1 / float(track.average_rate or track.guessed_rate or 25)
    pts = np.sort(packets.pts[shown])
    if not has_one_clock(packets) or pts[0] == pts[-1]:
        start = pts[0] if len(pts) == 1 and pts[0] != _NO_TIME else track.start_time or 0
        return float(start * tick), np.arange(len(shown) + 1) * usual
    times = (pts - pts[0]) * tick
    last = max(packets.duration[shown[-1]] * tick, 0) or times[-1] / (len(times) - 1)
    return float(pts[0] * tick), np.append(times, times[-1] + last)


def _codec(track: av.VideoStream) -> str:
    return track.codec_context.codec.canonical_name


def _is_hidden_vp8(packet: memoryview) -> bool:
    return not packet[0] & 0x10


def _is_hidden_vp9(packet: memoryview) -> bool:
    if packet[-1] & 0xE0 == 0xC0:  # A superframe, which packs hidden frames with a shown one.
        return False
    header = packet[0] << 1 if packet[0] & 0x30 == 0x30 else packet[0]  # Profile 3 has a spare bit.
    return not header & 0x0A  # It neither repeats an earlier frame nor shows its own.
