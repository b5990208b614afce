"""Finds the decoder for a part's bytes, and turns the decoder's failures into `SampleError`."""

import io
from collections.abc import Callable, Iterator, Mapping
from typing import Any

from mmload.dataset.decompression import decompressed
from mmload.dataset.json_depth import check_nesting
from mmload.errors import Error, SampleError, listed, missing_extra
from mmload.fields.json_paths import value_at
from mmload.fields.probes import remembered
from mmload.fields.selection import Part
from mmload.plugin.decoder import Decoder, MediaInfo, Request
from mmload.plugin.extensions import extension_of
from mmload.plugin.limits import Limits
from mmload.plugin.media_file import MediaFile
from mmload.plugin.registry import Registry
from mmload.storage.file import LongFile

_MAGIC_SIZE = 1024
_NPZ_MAGIC, _BY_NAME = b"PK\3\4", {"by_name": True}
# The built-in decoders that are named after an extra, and import its modules at first use.
_EXTRAS = {"audio": ("av", "soundfile"), "video": ("av", "soundfile"), "heic": ("pillow_heif",)}


class DecoderChain:
    """The decoders that may accept one part, which are tried in turn.

    The constructor probes the part, and `result` decodes it. Both raise `SampleError` if a decoder
    raises, or if no decoder accepts the part.

    Attributes:
        decoder: The decoder that is being tried.
        request: The request that `plan` made from that decoder's probe.
    """

    def __init__(
        self,
        part: Part,
        modality: str,
        registry: Registry,
        plan: Callable[[MediaInfo], Request] = lambda info: Request(info=info),
    ) -> None:
        self.part = part
        self._plan = plan
        self._limits = part.limits
        self._willing = _willing_decoders(part, modality, registry, self._limits)
        self._ask_next()

    def result(self) -> Any:
        while True:
            decoder = self.decoder
            if isinstance(self._data, MediaFile):
                self._data.seek(0)
            arguments = (self._data, self.request) if decoder._takes_request else (self._data,)
            if (value := attempt(decoder.name, self.part, decoder.decode, *arguments)) is not None:
                return value
            self._ask_next()

    def _ask_next(self) -> None:
        self.decoder, self._data, info = next(self._willing)
        self.request = self._plan(info)
        self.request.limits = self._limits


def _willing_decoders(
    part: Part, modality: str, registry: Registry, limits: Limits
) -> Iterator[tuple[Decoder, bytes | MediaFile, MediaInfo]]:
    data, name = part.content, part.extension.lower()
    if not isinstance(data, bytes | LongFile):
        raise SampleError(
            f"{part.name!r} holds a {type(data).__name__}, where a path or bytes should be."
        )
    if not data and modality != "text":
        raise SampleError(f"{part.name!r} is empty.")
    if name.endswith(".gz"):
        data, name = attempt("gzip", part, _unzipped, data[:], limits), name.removesuffix(".gz")
    head = data if isinstance(data, bytes) else remembered(data, None, lambda: data[:_MAGIC_SIZE])
    for decoder in registry.decoders_for(modality, extension_of(name), head):
        if decoder.name == "json":  # The built-in one, which would recurse as deeply.
            check_nesting(data[:], limits, "the JSON")
        own, info = _probed(decoder, part, data)
        if isinstance(info, MediaInfo):
            yield decoder, own, info
        elif info is not None:
            raise TypeError(
                f"Decoder {decoder.name!r}: probe must return an mmload.MediaInfo or None, not a "
                f"{type(info).__name__}."
            )
    raise SampleError(
        f"{part.name!r} is in no {modality} format that a decoder knows. It begins {head[:16]!r}."
    )


def _probed(decoder: Decoder, part: Part, data: bytes | LongFile) -> tuple[bytes | MediaFile, Any]:
    """Return the file in the form that a decoder takes, and the result of the decoder's probe."""

    def probe() -> Any:
        return attempt(decoder.name, part, decoder.probe, own) if decoder.probe else MediaInfo()

    own: bytes | MediaFile
    if decoder.seeks and isinstance(data, LongFile):
        (own := data).seek(0)
        return own, remembered(data, decoder, probe)
    own = MediaFile(data[:]) if decoder.seeks else data[:]
    return own, probe()


def look_up(part: Part, registry: Registry) -> Any:
    """Return the value at the first of a part's JSON paths that exists, or `ABSENT`.

    The arrays of an `.npz` file are looked up by name in the same way.
    """
    document = part.content
    if isinstance(document, str):
        document = document.encode("utf-8", "surrogatepass")
    if isinstance(document, bytes):
        part = part._replace(content=document)
        if document.startswith(_NPZ_MAGIC):
            decoding = DecoderChain(part, "array", registry, lambda _: Request(options=_BY_NAME))
        else:
            decoding = DecoderChain(part, "json", registry)
        document = decoding.result()
    return value_at(document, part.json_paths)


def no_such_path(part: Part, registry: Registry) -> SampleError:
    document = look_up(part._replace(json_paths=("",)), registry)
    has = f" (at the top it has: {listed(document)})" if isinstance(document, Mapping) else ""
    return SampleError(
        f"{part.name!r} has nothing at {part.json_paths[0]!r}{has}. "
        "Correct the path, or pass optional=True."
    )


def attempt(decoder: str, part: Part, function: Callable[..., Any], *arguments: Any) -> Any:
    """Call one step of decoding. A failure raises `SampleError`, unless a failed read caused it."""
    if not isinstance(file := part.content, LongFile):
        return _attempt(decoder, part, function, arguments)
    try:
        return _attempt(decoder, part, function, arguments)
    finally:
        file.check()


def _attempt(decoder: str, part: Part, function: Callable[..., Any], arguments: Any) -> Any:
    try:
        return function(*arguments)
    except Error:
        raise
    except ImportError as error:  # Not the sample's fault.
        if error.name not in _EXTRAS.get(decoder, ()):
            raise
        raise missing_extra(error, decoder) from error
    except Exception as error:
        reason = str(error).rstrip(".\n") or type(error).__name__
        raise SampleError(f"{part.name!r} cannot be decoded ({decoder}): {reason}.") from error


def _unzipped(data: bytes, limits: Limits) -> bytes:
    def check(size: int) -> None:
        limits.check("file_size", size, "the unpacked file")

    return b"".join(decompressed(lambda: io.BytesIO(data), check))
