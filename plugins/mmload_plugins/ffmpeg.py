"""A safe way to open a file's bytes with FFmpeg, for its sound or its pictures."""

import contextlib
import io
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from av import Packet
    from av.container import InputContainer
    from av.stream import Stream

_VIDEOS = "mp4 m4v mov 3gp mkv webm avi ts mts m2ts mpg mpeg flv wmv ogv"
VIDEO_EXTENSIONS = tuple(_VIDEOS.split())

# A playlist is not among these, and with no protocol allowed no format can open another file.
_FORMATS = "mov,matroska,avi,mpegts,mpeg,flv,asf,ogg,wav,w64,aiff,au,caf,flac,mp3,aac"
_SAFE = {"format_whitelist": _FORMATS, "protocol_whitelist": "none"}


@contextlib.contextmanager
def opened(data: bytes, *, trust_mp4: bool = False) -> Iterator["InputContainer"]:
    """Give a PyAV container over a file's bytes, and close it on every path.

    It follows no playlist and opens no other file. Tags that are not UTF-8 do no harm.

    FFmpeg decodes a little of every track to describe it. With `trust_mp4`, an MP4's header has to
    do: opening takes a quarter of the time, and what only a decoder knows is missing until it runs.
    """
    import av

    options = _SAFE | ({"codec_whitelist": "none"} if trust_mp4 and data[4:8] == b"ftyp" else {})
    # PyAV 19, which needs Python 3.12, forgives such tags by itself and has no such argument.
    tags: dict[str, Any] = {"metadata_errors": "ignore"} if av.__version__.startswith("18.") else {}
    with av.open(io.BytesIO(data), "r", container_options=options, **tags) as file:
        yield file


def demuxed(container: "InputContainer", stream: "Stream") -> Iterator["Packet[Any]"]:
    """Yield a stream's packets.

    PyAV 18's generator leaks its buffers if it is dropped half way. This one then closes it.
    """
    yield from container.demux(stream)
