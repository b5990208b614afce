"""Conversions that the audio readers share: to floats from stored values and FFmpeg's frames."""

from collections.abc import Iterable
from typing import TYPE_CHECKING, Any

import numpy as np
import numpy.typing as npt

if TYPE_CHECKING:
    from av import AudioCodecContext, AudioFrame

Samples = npt.NDArray[np.float32]  # `(T, C)`, in either memory order. Full scale is 1.

_TYPES = {"u8": "u1", "s16": "i2", "s32": "i4", "s64": "i8", "flt": "f4", "dbl": "f8"}


def as_floats(stored: npt.NDArray[Any]) -> Samples:
    """Return a new array, with the range of the stored type scaled to -1 to 1."""
    if stored.dtype.kind == "f":
        return stored.astype(np.float32)
    scale = np.float32(2.0 ** (1 - 8 * stored.itemsize))
    floats: Samples = np.multiply(stored, scale, dtype=np.float32)
    if stored.dtype.kind == "u":
        floats -= 1
    return floats


def silence(frames: int, channels: int) -> Samples:
    return np.zeros((frames, channels), np.float32)


def joined(frames: Iterable["AudioFrame"], channels: int) -> Samples:
    """Return decoded frames end to end. Unlike NumPy, FFmpeg's queue keeps the GIL meanwhile."""
    import av

    queue = av.AudioFifo()
    for frame in frames:
        frame.pts = None
        try:
            queue.write(frame)
        except ValueError as error:
            raise format_changes() from error
    if (whole := queue.read()) is None:
        return silence(0, channels)
    if whole.layout.nb_channels != channels:
        raise format_changes()
    dtype = _TYPES[whole.format.packed.name]
    buffers: Any = whole.planes
    if not whole.format.is_planar:
        stored = np.frombuffer(buffers[0], dtype, whole.samples * channels)
        return as_floats(stored).reshape(-1, channels)
    planes = np.stack([np.frombuffer(plane, dtype, whole.samples) for plane in buffers])
    return (planes if dtype == "f4" else as_floats(planes)).T


def decode_run(codec: str, run: bytes | memoryview, setup: bytes = b"") -> list["AudioFrame"]:
    """Decode consecutive frames of a bare stream in one call, checking any checksums.

    Bad frames are left out, and may end the run, as does a tag after it. So count the result.
    """
    import av

    context: AudioCodecContext = av.CodecContext.create(codec, "r")  # type: ignore[assignment]
    context.thread_count = 1
    if setup:
        context.extradata = setup
        context.options = {"err_detect": "crccheck+explode"}
    packet = av.Packet(len(run))  # Not `Packet(run)`, which lacks the padding that decoders read.
    packet.update(run)  # type: ignore[arg-type]
    try:
        return context.decode(packet)
    except av.InvalidDataError:
        return []


def format_changes() -> ValueError:
    return ValueError("its sample rate or channels change part of the way through")
