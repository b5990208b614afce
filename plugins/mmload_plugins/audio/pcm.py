"""WAV, RF64 and AIFF: the check for a cut, and plain samples straight from the file's bytes."""

import struct
from collections.abc import Iterator
from typing import Literal, NamedTuple

import numpy as np

import mmload
from mmload_plugins.audio.samples import Samples, as_floats
from mmload_plugins.truncation import cut_short

_Order = Literal["little", "big"]

_INTEGER, _FLOAT, _EXTENSIBLE = 1, 3, 0xFFFE
_AIFC_TYPES = {b"NONE": ">i", b"twos": ">i", b"sowt": "<i", b"fl32": ">f", b"fl64": ">f"}
_WIDTHS = {"u": (1,), "i": (1, 2, 3, 4), "f": (4, 8)}

# What programs that cannot seek back write in place of a size: FFmpeg, arecord, GStreamer, SoX.
_UNKNOWN_SIZES = (range(2**32 - 2**16, 2**32), range(2**31 - 2**17, 2**31 + 64))
_UNKNOWN_IN_AIFF = range(0x7F000000 - 64, 0x7F000000 + 64)


class _Reader(NamedTuple):
    """A reader of windows of uncompressed samples, which begin at byte `offset`.

    `kind` is NumPy's, with the byte order, and `width` is the bytes of one value.
    """

    offset: int
    frames: int
    channels: int
    kind: str
    width: int

    def read(self, data: bytes, first: int, stop: int | None) -> Samples:
        stop = self.frames if stop is None else min(stop, self.frames)
        first = min(first, stop)
        offset = self.offset + first * self.channels * self.width
        count = (stop - first) * self.channels
        if self.width == 3:  # Read each with a neighbour's byte, which the mask then clears.
            if self.kind == "<i":
                stored = np.ndarray(count, "<i4", data, offset - 1, (3,)) & -256
            else:
                stored = np.ndarray(count, ">i4", data, offset - 1, (3,)) << 8
        else:
            stored = np.frombuffer(data, f"{self.kind}{self.width}", count, offset)
        samples = as_floats(stored).reshape(-1, self.channels)
        if stored.dtype.kind == "f" and not np.isfinite(samples).all():
            raise ValueError("it has samples that are infinite or not a number")
        return samples


def probe(data: bytes) -> mmload.MediaInfo | None:
    """Raise if such a file is cut short, and pass it on if its samples are compressed."""
    if data[:4] in (b"RIFF", b"RIFX", b"RF64", b"BW64") and data[8:12] == b"WAVE":
        return _probe_wav(data)
    if data[:4] == b"FORM" and data[8:12] in (b"AIFF", b"AIFC"):
        return _probe_aiff(data)
    return None


def _probe_wav(data: bytes) -> mmload.MediaInfo | None:
    order: _Order = "big" if data.startswith(b"RIFX") else "little"
    sign = ">" if order == "big" else "<"
    header, long_size = b"", None
    for name, offset, size in _chunks(data, order):
        if name == b"fmt ":
            header = data[offset : offset + min(size, 40)]
        elif name == b"ds64":
            long_size = int.from_bytes(data[offset + 8 : offset + 16], order)
        elif name == b"data":
            break
    else:
        raise ValueError("it is cut short or damaged: it has no chunk of samples")

    if long_size is None:
        size = _size_present(data, offset, size, order, _is_unknown(size))
    else:
        size = _size_present(data, offset, long_size, order, long_size >= 2**63 - 1)
    if len(header) < 16:
        return None
    tag, channels, rate, _, block, bits = struct.unpack_from(sign + "HHIIHH", header)
    if tag == _EXTENSIBLE:
        tag = int.from_bytes(header[24:28], order)
    width = -(-bits // 8)
    if tag not in (_INTEGER, _FLOAT) or block != width * channels:
        return None
    kind = "f" if tag == _FLOAT else "u" if width == 1 else "i"
    return _info(offset, size, rate, channels, sign + kind, width)


def _probe_aiff(data: bytes) -> mmload.MediaInfo | None:
    header, sound = b"", None
    for name, offset, size in _chunks(data, "big"):
        if name == b"COMM":
            header = data[offset : offset + min(size, 22)]
        elif name == b"SSND":
            is_unknown = _is_unknown(size) or size in _UNKNOWN_IN_AIFF
            skipped = 8 + int.from_bytes(data[offset : offset + 4])
            sound = offset + skipped, _size_present(data, offset, size, "big", is_unknown) - skipped
        if header and sound:
            break
    if len(header) < 18 or sound is None or sound[1] < 0:
        raise ValueError("it is cut short or damaged: it lacks its header or its samples")

    channels, frames, bits, exponent, mantissa = struct.unpack_from(">HIHHQ", header)
    rate = round(mantissa * 2.0 ** (min(exponent - 16383, 63) - 63))
    kind = _AIFC_TYPES.get(header[18:22]) if data[8:12] == b"AIFC" else ">i"
    if kind is None:
        return None
    (offset, size), width = sound, -(-bits // 8)
    return _info(offset, min(size, frames * channels * width or size), rate, channels, kind, width)


def _info(
    offset: int, size: int, rate: int, channels: int, kind: str, width: int
) -> mmload.MediaInfo | None:
    if not rate or not channels:
        raise ValueError(f"its header is damaged: it gives {channels} channels at {rate} Hz")
    if width not in _WIDTHS[kind[1]]:
        return None
    reader = _Reader(offset, size // (channels * width), channels, kind, width)
    return mmload.MediaInfo(frames=reader.frames, rate=rate, channels=channels, state=reader)


def _chunks(data: bytes, order: _Order) -> Iterator[tuple[bytes, int, int]]:
    """Yield each chunk's name, and the offset and declared size of its content."""
    position = 12
    while len(header := data[position : position + 8]) == 8:
        size = int.from_bytes(header[4:], order)
        yield header[:4], position + 8, size
        position += 8 + size
        if size % 2 and not data[position : position + 1].isalpha():  # Some omit the pad byte.
            position += 1


def _is_unknown(size: int) -> bool:
    return any(size in sizes for sizes in _UNKNOWN_SIZES)


def _size_present(data: bytes, offset: int, size: int, order: _Order, is_unknown: bool) -> int:
    """Return the bytes of samples at an offset. Raise if a real `size` promises more."""
    rest = len(data) - offset
    if size > rest and not is_unknown:
        raise cut_short(len(data), offset + size)
    if size == 0:  # Unknown too, unless the file's own size is right and other chunks follow.
        is_finished = int.from_bytes(data[4:8], order) + 8 == len(data)
        return 0 if is_finished and data[offset : offset + 3].isalpha() else rest
    return min(size, rest)
