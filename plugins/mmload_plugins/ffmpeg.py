"""Opens audio and video files safely with FFmpeg, and keeps them open for later samples."""

import contextlib
import io
from collections.abc import Hashable, Iterator
from typing import TYPE_CHECKING, Any, TypeAlias

import mmload
from mmload_plugins import mp4_boxes, pool, ranges

if TYPE_CHECKING:
    from av import Packet, VideoCodecContext
    from av.container import InputContainer
    from av.stream import Stream

Opening: TypeAlias = "contextlib.AbstractContextManager[InputContainer]"

_VIDEOS = "mp4 m4v mov 3gp mkv webm avi ts mts m2ts mpg mpeg flv wmv ogv"
VIDEO_EXTENSIONS = tuple(_VIDEOS.split())

# A playlist is not among these, and with no protocol allowed no format can open another file.
# Nor are the formats of still images, and those that FFmpeg would mistake text for.
_FORMATS = (
    "mov,matroska,avi,mpegts,mpeg,flv,asf,ogg,nut,mxf,rm,dv,"
    "gif,apng,ivf,yuv4mpegpipe,h264,hevc,obu,m4v,mpegvideo,"
    "wav,w64,aiff,au,caf,flac,mp3,aac,ac3,eac3,dts,amr,wv,ape,tta,nistsphere,shn"
)
_SAFE = {"format_whitelist": _FORMATS, "protocol_whitelist": "none"}
# Without decoders, FFmpeg would read 5 s of MPEG-4 in vain. The time is in microseconds.
_TRUSTING = {"codec_whitelist": "none", "analyzeduration": "500000"}

_BYTES_A_PIXEL = 24  # A decoder holds up to sixteen frames.
_BYTES_AN_ENTRY = 64  # FFmpeg's index, and the tables that it was made from.


def opened(file: mmload.MediaFile, *, trust_mp4: bool = False) -> Opening:
    """Return a context manager that opens a file as a PyAV container, and always closes it.

    FFmpeg follows no playlist and opens no other file. Tags that are not UTF-8 do no harm. If a
    read fails, the `with` block raises that read's error, even if FFmpeg or the block caught it.

    FFmpeg normally decodes a little of every track to describe it. With `trust_mp4`, it reads only
    an MP4's header. Opening then takes a quarter of the time, but facts that only a decoder knows
    are missing until the decoder runs. FFmpeg also does not look for the fragments of a long MP4,
    so its packets must be read in order.
    """
    return _lent(file, None, None, trust_mp4)


def borrowed(file: mmload.MediaFile, purpose: Hashable, *, trust_mp4: bool = False) -> Opening:
    """Open a file as `opened` does, but keep the container open for the file's next sample.

    A reused container may be at any position, so seek first, which also resets its decoders. Only a
    caller with the same `purpose` gets the container again. If the block raises, the container is
    closed.
    """
    return _lent(file, file.key, purpose, trust_mp4)


def demuxed(container: "InputContainer", stream: "Stream") -> Iterator["Packet[Any]"]:
    """Yield a stream's packets.

    PyAV 18's generator leaks its buffers if it is dropped half way. This one then closes it.
    """
    yield from container.demux(stream)


def memory_of(codec: "VideoCodecContext") -> int:
    """Estimate the bytes that a video decoder holds."""
    return codec.width * codec.height * _BYTES_A_PIXEL if codec.is_open else 0


@contextlib.contextmanager
def _lent(
    file: mmload.MediaFile, key: Hashable, purpose: Hashable, trust_mp4: bool
) -> Iterator["InputContainer"]:
    with (
        pool.lent(key, (purpose, trust_mp4), lambda: _Demuxer(file, trust_mp4)) as demuxer,
        demuxer.source.reading(file),
    ):
        yield demuxer.container


class _Demuxer:
    """An open container, and the source that it reads from."""

    def __init__(self, file: mmload.MediaFile, trust_mp4: bool) -> None:
        import av

        if index := mp4_boxes.index_of(file):
            file.prefetch(index.start, index.stop)
        options, format = dict(_SAFE), None
        if trust_mp4 and file[4:8] == b"ftyp":
            options, format = options | _TRUSTING, "mov"  # Or FFmpeg would try every format.
            if ranges.is_long(file) and mp4_boxes.is_fragmented(file):
                options["fflags"] = "+ignidx"
        # PyAV 19, which needs Python 3.12, forgives any tags by itself and has no such argument.
        tags: Any = {"metadata_errors": "ignore"} if av.__version__.startswith("18.") else {}
        self.source: Any = _Source()
        with self.source.reading(file):
            self.container = av.open(self.source, "r", format, container_options=options, **tags)

    def memory(self) -> int:
        streams = self.container.streams
        entries = sum(len(stream.index_entries) for stream in streams)
        codecs = (stream.codec_context for stream in streams.video)
        return entries * _BYTES_AN_ENTRY + sum(memory_of(codec) for codec in codecs if codec)

    def close(self) -> None:
        self.container.close()


class _Source:
    """The file object that FFmpeg reads. It has its own position, and outlives each `MediaFile`."""

    def __init__(self) -> None:
        self._file = mmload.MediaFile()
        self._position = 0
        self._failure: BaseException | None = None

    @contextlib.contextmanager
    def reading(self, file: mmload.MediaFile) -> Iterator[None]:
        """Read from a file during the block, and then raise the error of a read that failed."""
        self._file = file
        try:
            yield
        finally:
            self._file = mmload.MediaFile()
            try:
                if self._failure:
                    raise self._failure from self._failure.__cause__
            finally:
                self._failure = None  # Its traceback leads back here.

    def read(self, size: int) -> bytes:
        """Fail just once, and with a plain error: PyAV prints any other, and any second one."""
        if self._failure:
            return b""
        try:
            self._file.seek(self._position)
            data = self._file.read(size)
        except BaseException as error:
            self._failure = error
            raise OSError("a read failed") from None
        self._position += len(data)
        return data

    def seek(self, offset: int, whence: int = io.SEEK_SET) -> int:
        self._position = max(0, offset + (0, self._position, len(self._file))[whence])
        return self._position

    def tell(self) -> int:
        return self._position
