"""The decoder of sound files, and of the sound tracks of videos.

Plain PCM, FLAC and MP3 are taken apart here, because their structure gives an exact length and any
window without decoding the rest. FFmpeg demuxes everything else. soundfile is never required for
these: it speeds up MP3, and adds the formats that FFmpeg is not allowed.
"""

from typing import Protocol

import mmload
from mmload_plugins.audio import flac, mp3, pcm, sndfile, track
from mmload_plugins.audio.samples import Samples
from mmload_plugins.ffmpeg import VIDEO_EXTENSIONS

_SOUNDS = "wav wave rf64 w64 aif aiff aifc au caf sph flac mp3 mp2 ogg oga opus aac m4a m4b mka wma"


class _Reader(Protocol):
    """A reader of windows of one sound, which each format's `probe` puts in `MediaInfo.state`."""

    def read(self, data: bytes, first: int, stop: int | None) -> Samples:
        """Return the samples from `first` up to `stop`, or up to the end if that comes sooner."""


def probe(data: bytes) -> mmload.MediaInfo | None:
    """Describe a sound, and raise if it is cut short: a window alone would not show that."""
    data = bytes(data)
    for format in (pcm, flac, mp3, sndfile, track):
        info: mmload.MediaInfo | None = format.probe(data)
        if info:
            return info
    return None


def decode(data: bytes, request: mmload.Request) -> tuple[Samples, int]:
    reader: _Reader = request.info.state
    return reader.read(bytes(data), *request.window), int(request.info.rate)


@mmload.hookimpl
def mmload_decoders() -> list[mmload.Decoder]:
    return [
        mmload.Decoder(
            name="audio",
            modality="audio",
            extensions=(*_SOUNDS.split(), *VIDEO_EXTENSIONS),
            probe=probe,
            decode=decode,
        )
    ]
