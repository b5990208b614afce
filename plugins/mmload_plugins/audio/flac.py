"""The reader of FLAC. Its frames are numbered and independent, so bisection finds a window."""

from typing import NamedTuple

import mmload
from mmload_plugins.audio.id3 import after_tags
from mmload_plugins.audio.samples import Samples, decode_run, joined, silence
from mmload_plugins.truncation import cut_short

_BLOCK_SIZES = (0, 192, 576, 1152, 2304, 4608, 0, 0, *(256 << n for n in range(8)))
_RATE_BYTES = {12: 1, 13: 2, 14: 2}
_LONGEST_HEADER = 16


class _Frame(NamedTuple):
    """Where a frame begins in the file, its first sample, and the one after its last."""

    offset: int
    first: int
    stop: int


class _Framing(NamedTuple):
    """A parser of one file's frame headers, which tells them from audio that looks like one.

    Attributes:
        model: The first frame's first four bytes. Its rate and depth are those of every frame.
        unit: The samples that a step in the frames' numbers stands for.
    """

    model: bytes
    unit: int

    def at(self, data: bytes, offset: int) -> _Frame | None:
        header, model = data[offset : offset + _LONGEST_HEADER], self.model
        if len(header) < 8 or (header[2] ^ model[2]) & 15 or (header[3] ^ model[3]) & 15:
            return None
        ones = 8 - (header[4] ^ 255).bit_length()  # The number is coded as UTF-8 is.
        number, end = header[4] & (127 >> ones), 4 + max(1, ones)
        for byte in header[5:end]:
            number = number << 6 | byte & 63
        size = _BLOCK_SIZES[code := header[2] >> 4]
        if code in (6, 7):
            size = int.from_bytes(header[end : end + code - 5]) + 1
            end += code - 5
        end += _RATE_BYTES.get(header[2] & 15, 0)
        checksum = 0
        for byte in header[: end + 1]:
            checksum = _CRC8[checksum ^ byte]
        if checksum or not size or ones in (1, 8):
            return None
        return _Frame(offset, number * self.unit, number * self.unit + size)

    def between(self, data: bytes, offset: int, low: _Frame, high: _Frame) -> _Frame | None:
        """Return the first frame from an offset on, if one comes after `low` and before `high`."""
        while (offset := data.find(self.model[:2], offset, high.offset)) >= 0:
            if (frame := self.at(data, offset)) and low.stop <= frame.first < high.first:
                return frame
            offset += 1
        return None

    def before(self, data: bytes, offset: int, head: _Frame) -> _Frame | None:
        while (offset := data.rfind(self.model[:2], head.offset, offset)) >= 0:
            if frame := self.at(data, offset):
                return frame
        return None


class _Reader(NamedTuple):
    """A reader of windows of one FLAC file.

    `head` is the first frame, and `end` is an empty frame just past the last one.
    """

    stream_info: bytes
    channels: int
    framing: _Framing
    head: _Frame
    end: _Frame

    def read(self, data: bytes, first: int, stop: int | None) -> Samples:
        first += self.head.first
        stop = self.end.first if stop is None else min(self.head.first + stop, self.end.first)
        if first >= stop:
            return silence(0, self.channels)
        low = self.head if first < self.head.stop else self._around(data, first)[0]
        high = self.end if stop == self.end.first else self._around(data, stop - 1)[1]
        run = memoryview(data)[low.offset : high.offset]
        samples = joined(decode_run("flac", run, self.stream_info), self.channels)
        if len(samples) != high.first - low.first:
            raise ValueError("it is damaged: a frame is missing, or does not match its checksum")
        return samples[first - low.first : stop - low.first]

    def _around(self, data: bytes, sample: int) -> tuple[_Frame, _Frame]:
        """Return the frame that holds a sample, and the next."""
        low, high = self.head, self.end
        limit = high.offset  # No frame begins from here up to `high`.
        guesses = 3  # A steady bit rate needs no more, and bisection copes with any.
        while limit - low.offset > 1 and low.stop < high.first:
            middle = (low.offset + limit + 1) // 2
            if sample < low.stop:
                middle = low.offset + 1
            elif (guesses := guesses - 1) >= 0:
                share = (sample - low.stop) / (high.first - low.first)
                middle = low.offset + max(1, int(share * (limit - low.offset)))
            frame = self.framing.between(data, middle, low, high)
            if frame and frame.first <= sample:
                low = frame
            else:
                high, limit = frame or high, middle
        return low, high


def probe(data: bytes) -> mmload.MediaInfo | None:
    """Take the length from the last frame. The header's may be unknown, or that of a cut file."""
    position = after_tags(data)
    if not data.startswith(b"fLaC", position):
        return None
    stream_info = data[position + 8 : position + 42]
    packed = int.from_bytes(stream_info[10:18])
    rate, channels, declared = packed >> 44, (packed >> 41 & 7) + 1, packed & (2**36 - 1)

    position, is_last = position + 4, False
    while not is_last and len(block := data[position : position + 4]) == 4:
        position, is_last = position + 4 + int.from_bytes(block[1:]), block[0] > 127
    model = data[position : position + 4]
    framing = _Framing(model, 1)
    if model[:2] not in (b"\xff\xf8", b"\xff\xf9") or not (head := framing.at(data, position)):
        if declared or position > len(data) or not is_last:
            raise ValueError("it is cut short or damaged: no audio follows its header")
        return None
    if not model[1] & 1:  # Frames are numbered, not samples.
        unit = head.stop - head.first
        framing = _Framing(model, unit)
        head = _Frame(position, head.first * unit, (head.first + 1) * unit)

    end = _end(data, stream_info, channels, framing, head, declared)
    if end.first < declared:
        raise cut_short(end.first, declared, "samples")
    reader = _Reader(stream_info, channels, framing, head, end)
    frames = end.first - head.first
    return mmload.MediaInfo(frames=frames, rate=rate, channels=channels, state=reader)


def _end(
    data: bytes, stream_info: bytes, channels: int, framing: _Framing, head: _Frame, declared: int
) -> _Frame:
    """Return the place after the last frame, which must be whole."""
    last = framing.before(data, len(data), head) or head
    previous = framing.before(data, last.offset, head)
    if previous and last.stop != declared and previous.stop != last.first:
        last = previous  # The other was chance, inside this one's audio or in a tag.

    rest = data[last.offset : last.offset + 64 + 5 * channels * (last.stop - last.first)]
    if len(decode_run("flac", rest, stream_info)) == 1:
        return _Frame(last.offset + len(rest), last.stop, last.stop)
    if last.first < declared:
        raise cut_short(last.first, declared, "samples")
    raise ValueError("it is cut short in its last frame")


def _crc8(byte: int) -> int:
    for _ in range(8):
        byte = (byte << 1 ^ (7 if byte > 127 else 0)) & 255
    return byte


_CRC8 = bytes(map(_crc8, range(256)))
