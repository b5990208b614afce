"""The video decoder, on PyAV. The modules that import PyAV load when the first file is probed."""

from collections.abc import Iterable
from typing import Any

import mmload
from mmload_plugins.ffmpeg import VIDEO_EXTENSIONS


@mmload.hookimpl
def mmload_decoders() -> list[mmload.Decoder]:
    return [
        mmload.Decoder(
            name="video",
            modality="video",
            extensions=VIDEO_EXTENSIONS,
            probe=_probe,
            decode=_decode,
        )
    ]


def _probe(data: bytes) -> mmload.MediaInfo | None:
    from mmload_plugins.video.prober import probe

    return probe(bytes(data))


def _decode(data: bytes, request: mmload.Request) -> Iterable[Any]:
    from mmload_plugins.video.reader import decode

    return decode(bytes(data), request)
