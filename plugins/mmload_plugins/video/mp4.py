"""A list of an MP4's packets from its index, which is far quicker than reading each of them."""

from collections.abc import Iterator

import av
import numpy as np

from mmload_plugins.video.schedule import Integers, Packets
from mmload_plugins.video.track import Packet

_CODECS = ("h264", "hevc")  # In others, such as VP9, only a packet's bytes say if it is shown.


def indexed(data: bytes, track: av.VideoStream, first: Packet) -> Packets | None:
    """Return what reading the packets would find, or `None` if the index does not prove it.

    FFmpeg's index lacks the display times, so those come from the file's own tables. The two line
    up unless the file is in fragments, or an edit list drops or moves packets.
    """
    if data[4:8] != b"ftyp" or track.codec_context.name not in _CODECS:
        return None
    facts = [
        (entry.pos, entry.size, entry.timestamp, entry.is_keyframe, entry.is_discard)
        for entry in track.index_entries
    ]
    if not facts or facts[0][:4] != (first.pos, first.size, first.dts, first.is_keyframe):
        return None
    position, size, dts, is_key, is_hidden = np.array(facts, np.int64).T
    # Every packet counts as a key frame in a file that does not say which are.
    if is_key.all() or is_hidden.any() or not size.all() or (np.diff(position) <= 0).any():
        return None
    tables = _tables(memoryview(data), track.id)
    durations = _expanded(tables.get(b"stts", b""), len(facts))
    delays = _expanded(tables[b"ctts"], len(facts)) if b"ctts" in tables else np.zeros_like(dts)
    if durations is None or delays is None or first.pts is None:
        return None
    pts = dts + delays
    return Packets(pts + (first.pts - pts[0]), dts, durations, size, is_key, 1 - is_hidden)


def _tables(file: memoryview, track_id: int) -> dict[bytes, memoryview]:
    """Return a track's sample tables by name."""
    for track in _inside(file, b"moov", b"trak"):
        for header in _inside(track, b"tkhd"):
            version = int.from_bytes(header[:1])  # Version 1 has longer dates before the number.
            if int.from_bytes(header[20:24] if version else header[12:16]) == track_id:
                for tables in _inside(track, b"mdia", b"minf", b"stbl"):
                    return dict(_boxes(tables))
    return {}


def _expanded(table: bytes | memoryview, packets: int) -> Integers | None:
    """Return each packet's value from a table of runs, if it covers just so many packets."""
    runs = int.from_bytes(table[4:8])
    if len(table) < 8 + 8 * runs:
        return None
    counts, values = np.frombuffer(table, ">i4", 2 * runs, 8).reshape(-1, 2).T.astype(np.int64)
    return np.repeat(values, counts) if counts.sum() == packets and counts.min() > 0 else None


def _inside(content: memoryview, name: bytes, *below: bytes) -> Iterator[memoryview]:
    """Yield the content of each box on a path of names."""
    for kind, box in _boxes(content):
        if kind == name:
            yield from _inside(box, *below) if below else (box,)


def _boxes(content: memoryview) -> Iterator[tuple[bytes, memoryview]]:
    while len(content) >= 8:
        start, size = 8, int.from_bytes(content[:4]) or len(content)
        if size == 1:
            start, size = 16, int.from_bytes(content[8:16])
        if size < start:
            return
        yield bytes(content[4:8]), content[start:size]
        content = content[size:]
