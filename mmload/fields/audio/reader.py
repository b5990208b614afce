"""Reads one window of an audio file from whichever decoder accepts the file."""

import dataclasses
import numbers
from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from mmload.errors import SampleError
from mmload.fields.audio.channels import mixed_blocks
from mmload.fields.audio.resampler import Resampler
from mmload.fields.audio.window import WindowSampler
from mmload.fields.context import Context
from mmload.fields.decoders import DecoderChain, attempt
from mmload.fields.selection import Part
from mmload.fields.tensors import NDArray
from mmload.plugin.decoder import MediaInfo, Request
from mmload.plugin.limits import Limits

_HIGHEST_RATE = 4_000_000
_MOST_CHANNELS = 1024
_SAMPLE_SIZE = 4


class Wanted(NamedTuple):
    """The window, rate and channels that a field asks for. `None` keeps the file's own."""

    windowing: WindowSampler
    rate: int | None
    channels: int | None


class _DecodedAudio(NamedTuple):
    """Decoded `(T, C)` samples. The first of them is sample number `offset` of the whole file."""

    samples: NDArray
    rate: int
    offset: int
    info: MediaInfo
    reaches_end: bool


class AudioReader:
    """A reader of one part's audio. The constructor probes the file, and `load` decodes the window.

    Attributes:
        rate: The sample rate of the waveform that `load` returned.
    """

    def __init__(self, part: Part, context: Context, wanted: Wanted) -> None:
        self.rate = 0
        self.keep_as = part.keep_as
        self._part = part
        self._context = context
        self._wanted = wanted
        self._limits = part.limits
        self._decoders = None if _is_decoded(part.content) else self._probe()

    @property
    def is_absent(self) -> bool:
        """Whether the file is a video with no audio track."""
        if self._decoders is None:
            return False
        info = self._decoders.request.info
        return info.frames == 0 and not info.channels

    def load(self, out: NDArray | None = None) -> NDArray:
        """Return the window as `(C, T)`: the start of `out`, if there is one."""
        wanted, windowing = self._wanted, self._wanted.windowing
        samples, stored_rate, offset, info, reaches_end = self._decode()
        frames = offset + len(samples)
        if windowing.crop == "random" and info.frames is not None:
            if reaches_end and frames < info.frames:  # The window was drawn on a false length.
                self._decoders = self._probe(frames=frames if len(samples) else None)
                return self.load(out)
            frames = info.frames
        elif not len(samples):
            frames = 0

        resampler = Resampler(stored_rate, wanted.rate)
        span = windowing.span(info, self._context)
        total = resampler.length(frames)
        first, stop = windowing.to_keep(span, resampler.rate, total, self._context.seed)
        channels = wanted.channels or samples.shape[1]
        _check_size(self._limits, max(stop - first, windowing.room(resampler.rate) or 0), channels)

        sound = np.empty((channels, stop - first), np.float32) if out is None else out
        lead = min(stop, 0) - min(first, 0)
        sound[:, :lead] = 0
        first, stop = max(first, 0), max(stop, 0)
        low, high = resampler.source(first, stop)
        source = samples[low - offset : (high or 0) - offset] if first < stop else samples[:0]
        blocks = mixed_blocks(source, wanted.channels)
        written = resampler.write(blocks, first, sound[:, lead : lead + stop - first].T)
        self.rate = resampler.rate
        return sound[:, : lead + written]

    def _probe(self, **corrections: Any) -> DecoderChain:
        """Probe the file, and plan its window with any `corrections` to the `MediaInfo`."""
        # A method of ours would make a cycle, and keep the file's bytes until a collection.
        wanted, context, limits = self._wanted, self._context, self._limits

        def plan(info: MediaInfo) -> Request:
            info = dataclasses.replace(info, **corrections) if corrections else info
            return Request(info=info, window=_stored_window(info, wanted, context, limits))

        return DecoderChain(self._part, "audio", context.registry, plan)

    def _decode(self) -> _DecodedAudio:
        if self._decoders is None:
            result = attempt("array", self._part, _from_cell, self._part.content)
            return _DecodedAudio(*self._checked(result), 0, MediaInfo(), True)
        samples, rate = self._checked(self._decoders.result())
        request = self._decoders.request
        if not (self._decoders.decoder._takes_request and request.info.rate):
            return _DecodedAudio(
                samples, rate, 0, dataclasses.replace(request.info, frames=None), True
            )
        if rate != round(request.info.rate):
            raise SampleError(
                f"the decoder {self._decoders.decoder.name!r} gave {rate} Hz, where its probe said "
                f"{request.info.rate:g}."
            )
        first, stop = request.window
        if stop is not None and len(samples) > stop - first:
            raise SampleError(
                f"the decoder {self._decoders.decoder.name!r} gave {len(samples):,} samples for "
                f"request.window={request.window}. Have it return that window alone."
            )
        reaches_end = stop is None or first + len(samples) < stop
        return _DecodedAudio(samples, rate, first, request.info, reaches_end)

    def _checked(self, result: Any) -> tuple[NDArray, int]:
        samples, rate = result if isinstance(result, tuple) and len(result) == 2 else (result, None)
        if not isinstance(rate, numbers.Real):
            raise SampleError(
                f"{self._part.name!r} gave a {type(result).__name__}, not (samples, sample_rate)."
            )
        samples = np.asarray(samples)
        if samples.ndim == 1:
            samples = samples[:, None]
        if samples.dtype.kind != "f" or samples.ndim != 2 or not samples.shape[1]:
            raise SampleError(
                f"{self._part.name!r} gave {samples.dtype} {samples.shape}, not float32 (T, C)."
            )
        _check_header(float(rate), samples.shape[1])
        _check_size(self._limits, *samples.shape)
        return samples.astype(np.float32, copy=False), round(float(rate))


def _stored_window(
    info: MediaInfo, wanted: Wanted, context: Context, limits: Limits
) -> tuple[int, int | None]:
    """Return the stored samples to ask for: never many more than the limits allow."""
    if not info.rate:
        return 0, None
    _check_header(info.rate, info.channels)
    resampler = Resampler(round(info.rate), wanted.rate)
    total = None if info.frames is None else resampler.length(info.frames)
    span = wanted.windowing.span(info, context)
    first, stop = wanted.windowing.to_decode(span, resampler.rate, total, context.seed)
    # At least one sample, which shows that the audio goes on after any silence before it.
    low, high = resampler.source(max(first, 0), None if stop is None else max(stop, first + 1, 1))
    channels = max(1, info.channels)
    if info.frames is not None:
        _check_size(limits, min(high or info.frames, info.frames) - low, channels)
        return low, high
    too_many = low + limits.decoded_size // (_SAMPLE_SIZE * channels) + 1
    return low, min(high or too_many, too_many)


def _check_size(limits: Limits, frames: int, channels: int) -> None:
    subject = "the sound, which duration= and length= can shorten,"
    limits.check("decoded_size", _SAMPLE_SIZE * frames * channels, subject)


def _check_header(rate: float, channels: int) -> None:
    if not 1 <= rate <= _HIGHEST_RATE or channels > _MOST_CHANNELS:
        raise SampleError(f"its header is damaged: it gives {channels} channels at {rate:.0f} Hz.")


def _is_decoded(cell: Any) -> bool:
    return isinstance(cell, Mapping) and "array" in cell and "sampling_rate" in cell


def _from_cell(cell: Mapping[str, Any]) -> tuple[NDArray, Any]:
    """Read a cell as Hugging Face datasets give them, with `(T,)` or `(C, T)` samples."""
    return np.asarray(cell["array"]).T, cell["sampling_rate"]
