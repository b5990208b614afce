"""The reader of MP3 and MP2. It counts frames, as the stated length is often wrong or missing."""

import array
import functools
import re
from typing import NamedTuple

import mmload
from mmload_plugins.audio import sndfile
from mmload_plugins.audio.id3 import after_tags
from mmload_plugins.audio.samples import Samples, decode_run, format_changes, joined, silence
from mmload_plugins.truncation import cut_short

_HEADER = re.compile(rb"\xff[\xe2-\xe5\xf2-\xf5\xfa-\xfd][\x10-\xef]")
_KILOBITS = {  # By layer, for MPEG-1.
    2: (32, 48, 56, 64, 80, 96, 112, 128, 160, 192, 224, 256, 320, 384),
    3: (32, 40, 48, 56, 64, 80, 96, 112, 128, 160, 192, 224, 256, 320),
}
_LOW_RATE_KILOBITS = (8, 16, 24, 32, 40, 48, 56, 64, 80, 96, 112, 128, 144, 160)
_DECODER_DELAY = 529
_RESERVOIR = 511  # The bytes of a frame's audio that may lie in earlier frames.
_OVERHEAD = 38  # The most bytes of a frame that hold no audio.


class _Kind(NamedTuple):
    """The format that all of a stream's frames share. `block` is the samples in each."""

    layer: int
    rate: int
    block: int


class _Stated(NamedTuple):
    """The lengths that a Xing, Info or VBRI frame states. Zero is unknown.

    Such a frame comes first, and holds no audio.
    """

    blocks: int = 0
    size: int = 0
    gaps: tuple[int, int] | None = None  # The samples that the encoder added at each end.


class _Reader(NamedTuple):
    """A reader of windows of one MP3 stream, whose frames of audio begin at `offsets`.

    Attributes:
        skipped: The decoded samples before the sound's first.
        plain: The bytes to give libsndfile, if it will see the stream as we do.
    """

    kind: _Kind
    channels: int
    offsets: "array.array[int]"
    skipped: int
    frames: int
    plain: slice | None

    def read(self, data: bytes, first: int, stop: int | None) -> Samples:
        stop = self.frames if stop is None else min(stop, self.frames)
        if first >= stop:
            return silence(0, self.channels)
        # libsndfile decodes twice as fast, but its seeking is unreliable and writes to stderr.
        if self.plain and first <= stop // 2 and sndfile.is_installed():
            samples = sndfile.read_start(data[self.plain], stop)
            if samples is not None and samples.shape == (stop, self.channels):
                return samples[first:]
        return self._decode(data, first + self.skipped, stop + self.skipped)

    def _decode(self, data: bytes, first: int, stop: int) -> Samples:
        block, sizes = self.kind.block, _sizes(self.kind)

        def frame(number: int) -> bytes:
            offset = self.offsets[number]
            return data[offset : offset + sizes[data[offset : offset + 3]]]

        low, high, borrowed = max(0, first // block - 2), -(-stop // block), 0
        while low and borrowed < _RESERVOIR:
            low -= 1
            borrowed += max(1, len(frame(low)) - _OVERHEAD)
        frames = [frame(number) for number in range(low, high)]
        codec = f"mp{self.kind.layer}float"
        decoded = decode_run(codec, b"".join(frames))
        if len(decoded) == len(frames) - 1 and high == len(self.offsets):
            frames.pop()  # A tag often overwrites the end of the last one.
            decoded = decode_run(codec, b"".join(frames))
        if len(decoded) != len(frames):
            raise ValueError(f"it is damaged: {len(frames) - len(decoded)} frames do not decode")
        return joined(decoded, self.channels)[first - low * block : stop - low * block]


def probe(data: bytes) -> mmload.MediaInfo | None:
    start = after_tags(data)
    if start > len(data):
        raise cut_short(len(data), start)
    if not (start or _HEADER.match(data)):
        return None
    if not (found := _next_stream(data, start, start + 2**16 if start else 3)):
        return None
    start, kind = found
    offsets, end, is_plain = _walk(data, start, kind)
    channels = 1 if data[start + 3] >> 6 == 3 else 2

    skipped = trimmed = 0
    if stated := _stated(data[start : offsets[1] if len(offsets) > 1 else end], kind, channels):
        del offsets[0]
        _check_whole(data, start, end, len(offsets), stated)
        is_right = stated.blocks == len(offsets)
        if stated.gaps:
            skipped = stated.gaps[0] + _DECODER_DELAY
            trimmed = max(0, stated.gaps[1] - _DECODER_DELAY) if is_right else 0
        is_plain &= is_right and bool(stated.gaps) and abs(stated.size / (end - start) - 1) < 0.009
    frames = max(0, len(offsets) * kind.block - skipped - trimmed)
    plain = slice(start, end) if is_plain else None
    reader = _Reader(kind, channels, offsets, skipped, frames, plain)
    return mmload.MediaInfo(frames=frames, rate=kind.rate, channels=channels, state=reader)


def _check_whole(data: bytes, start: int, end: int, blocks: int, stated: _Stated) -> None:
    """Tell a cut from a wrong count of frames: after a cut, bytes are missing too."""
    if blocks >= stated.blocks or data[-128:-125] == b"TAG":
        return
    if stated.size > len(data) - start:
        raise cut_short(len(data), start + stated.size)
    if not stated.size and data.startswith(b"\xff", end):
        raise cut_short(blocks, stated.blocks, "frames")


def _walk(data: bytes, position: int, kind: _Kind) -> tuple["array.array[int]", int, bool]:
    """Return where each whole frame begins, where the last ends, and whether no junk parts them."""
    offsets, sizes, length, is_unbroken = array.array("q"), _sizes(kind), len(data), True
    while True:
        while position + (size := sizes.get(data[position : position + 3], length + 1)) <= length:
            offsets.append(position)
            position += size
        if not (found := _next_stream(data, max(position + 1, after_tags(data, position)), length)):
            return offsets, position, is_unbroken
        if found[1] != kind:
            raise format_changes()
        position, is_unbroken = found[0], False


def _next_stream(data: bytes, start: int, stop: int) -> tuple[int, _Kind] | None:
    """Find frames that follow each other, as chance matches do not."""
    for match in _HEADER.finditer(data, start, stop):
        if not (described := _describe(match[0])):
            continue
        position, sizes, count = match.start(), _sizes(described[0]), 0
        while count < 4 and (size := sizes.get(data[position : position + 3])):
            position, count = position + size, count + 1
        is_all = position == len(data) and count > 1
        is_cut = position > len(data) and count > 1 and match.start() == start
        if count == 4 or is_all or is_cut:
            return match.start(), described[0]
    return None


def _stated(frame: bytes, kind: _Kind, channels: int) -> _Stated | None:
    if frame[36:40] == b"VBRI":
        return _Stated(int.from_bytes(frame[50:54]) - 1, int.from_bytes(frame[46:50]))
    position = 4 + ((17, 32) if kind.block == 1152 else (9, 17))[channels - 1]
    if frame[position : position + 4] not in (b"Xing", b"Info"):
        return None
    flags, position = int.from_bytes(frame[position + 4 : position + 8]), position + 8
    numbers = []
    for flag, size in ((1, 4), (2, 4), (4, 100), (8, 4)):
        size = size if flags & flag else 0
        numbers.append(int.from_bytes(frame[position : position + size]))
        position += size
    has_gaps = frame[position : position + 4] in (b"LAME", b"Lavf", b"Lavc")
    gaps = divmod(int.from_bytes(frame[position + 21 : position + 24]), 4096)
    return _Stated(numbers[0], numbers[1], gaps if has_gaps else None)


def _describe(header: bytes) -> tuple[_Kind, int] | None:
    """Return the kind and size of a frame, from three bytes that match `_HEADER`."""
    version, layer, rate_code = header[1] >> 3 & 3, 4 - (header[1] >> 1 & 3), header[2] >> 2 & 3
    if rate_code == 3:
        return None
    rate = (44100, 48000, 32000)[rate_code] // (4, 0, 2, 1)[version]
    block = 1152 if version == 3 or layer == 2 else 576
    kilobits = (_KILOBITS[layer] if version == 3 else _LOW_RATE_KILOBITS)[(header[2] >> 4) - 1]
    return _Kind(layer, rate, block), block * kilobits * 125 // rate + (header[2] >> 1 & 1)


@functools.cache
def _sizes(kind: _Kind) -> dict[bytes, int]:
    """Return the size of each frame of a kind, by its first three bytes."""
    headers = (
        bytes((255, second, third)) for second in range(0xE2, 0xFE) for third in range(0x10, 0xF0)
    )
    described = ((header, _describe(header)) for header in headers if _HEADER.match(header))
    return {header: each[1] for header, each in described if each and each[0] == kind}
