"""The sound track of any container that FFmpeg reads, videos among them."""

import contextlib
import itertools
import statistics
from collections.abc import Iterator
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

import mmload
from mmload_plugins import ffmpeg
from mmload_plugins.audio import streams
from mmload_plugins.audio.samples import Samples, format_changes, joined, silence

if TYPE_CHECKING:
    from av import AudioFrame, AudioStream
    from av.container import InputContainer

_INDEXED = ("mov", "matroska")  # They seek well, and any packet that fails to decode is damage.
_WITH_GAPS = (*_INDEXED, "mpegts", "flv")  # Their timestamps can be trusted to show a dropout.
_SHORTEST_GAP, _LONGEST_GAP = 0.02, 60.0  # Seconds. Less is jitter, and more is a new clock.
_RUN_UP = 0.5  # Seconds that a lossy decoder needs after a seek, to give what it would without.
# Seconds. AAC's decoder makes up noise, which a seek changes, so short clips are not sought.
_NEAREST_SEEK, _NEAREST_AAC_SEEK = 1, 10
_VOTERS = 9  # The frames whose timestamps say where a seek landed. Any one may be off.
_STEPS = {"vorbis": 64, "opus": 120}
_VORBIS_JITTER = 1024
_FEWEST_BYTES_A_SECOND = 16

_Placed = tuple[int, "AudioFrame"]  # A frame, and the number of its first sample.


class _Clock(NamedTuple):
    """Turns timestamps into sample numbers. All of its attributes count samples.

    Attributes:
        tick: The unit of timestamps.
        origin: The time of the first sample.
        boundary, step: Frames begin a whole number of steps from the boundary. Without a step,
            they all have one size.
        jitter: How far a timestamp may be off with no sound missing.
    """

    tick: float
    origin: float
    boundary: int
    step: int | None
    jitter: int

    def position(self, timestamp: int, size: int) -> int:
        """Place a frame, undoing any rounding: Matroska's is to the millisecond."""
        due, step = timestamp * self.tick - self.origin, self.step or size
        exact = self.boundary + round((due - self.boundary) / step) * step
        return exact if self.tick > 1.001 and abs(exact - due) <= 1.5 * self.tick else round(due)


class _Reader(NamedTuple):
    """Reads the `stream` of that number, whose first sample is due at `start` seconds.

    Attributes:
        second_frame: The number of that frame's first sample. The first may have been trimmed.
        seeks_from: Windows that start at this sample or later are sought, if any are.
    """

    stream: int
    rate: int
    channels: int
    start: float
    second_frame: int
    seeks_from: int | None

    def read(self, data: bytes, first: int, stop: int | None) -> Samples:
        if self.seeks_from is not None and first >= self.seeks_from:
            with ffmpeg.opened(data) as container:
                if frames := self._from_near(container, first):
                    return self._window(frames, first, stop)
        with ffmpeg.opened(data) as container:
            frames = self._placed(container, _frames(container, self.stream), 0)
            return self._window(frames, first, stop)

    def _from_near(self, container: "InputContainer", first: int) -> Iterator[_Placed] | None:
        """Return the frames from a little before a sample, or `None` if seeking misses."""
        import av

        stream = container.streams[self.stream]
        assert stream.time_base
        target = int((self.start + first / self.rate - _RUN_UP) / stream.time_base)
        try:
            container.seek(target, stream=stream)
        except av.FFmpegError:
            return None
        frames = _frames(container, self.stream, earliest=target)
        landed = list(itertools.islice(frames, _VOTERS))
        clock, votes, before = self._clock(container), [], 0
        for frame in landed:
            if frame.pts is not None:
                votes.append(clock.position(frame.pts, frame.samples) - before)
            before += frame.samples
        if not votes or not 0 <= statistics.mode(votes) <= first - _RUN_UP * self.rate / 2:
            return None
        return self._placed(container, itertools.chain(landed, frames), statistics.mode(votes))

    def _placed(
        self, container: "InputContainer", frames: Iterator["AudioFrame"], position: int
    ) -> Iterator[_Placed]:
        """Number frames from a position.

        They follow each other directly, but for a dropout: closing it would put all later sound
        ahead of its picture.
        """
        clock, has_gaps, jumped = self._clock(container), _format_of(container) in _WITH_GAPS, 0
        for frame in frames:
            if frame.sample_rate != self.rate:
                raise format_changes()
            if has_gaps and frame.pts is not None:
                late = clock.position(frame.pts, frame.samples) - jumped - position
                if abs(late) > _LONGEST_GAP * self.rate:
                    jumped += late
                elif late > max(_SHORTEST_GAP * self.rate, 0.9 * frame.samples, clock.jitter):
                    position += late
            yield position, frame
            position += frame.samples

    def _clock(self, container: "InputContainer") -> _Clock:
        stream = container.streams[self.stream]
        codec, tick = stream.codec_context.name, float(stream.time_base or 0) * self.rate
        jitter = _VORBIS_JITTER if codec == "vorbis" else 0
        return _Clock(tick, self.start * self.rate, self.second_frame, _STEPS.get(codec), jitter)

    def _window(self, frames: Iterator[_Placed], first: int, stop: int | None) -> Samples:
        runs: list[tuple[int, list[AudioFrame]]] = []
        end = 0
        for position, frame in frames:
            if position + frame.samples > first:
                if not runs or position != end:
                    runs.append((position, []))
                runs[-1][1].append(frame)
            end = position + frame.samples
            if stop is not None and end >= stop:
                end = stop
                break
        pieces, position = [], first
        for start, run in runs:
            if start > position:
                pieces.append(silence(min(start, end) - position, self.channels))
            samples = joined(run, self.channels)
            pieces.append(samples[max(0, first - start) : max(0, end - start)])
            position = start + len(samples)
        if len(pieces) == 1:
            return pieces[0]
        return np.concatenate([silence(0, self.channels), *pieces])


def probe(data: bytes) -> mmload.MediaInfo | None:
    """Decode the first frame, for headers misstate the rate and channels of HE-AAC, among others.

    A video's `height` and `width` are given too. If it has no sound, it has no `channels`.
    """
    import av

    ffmpeg.check_whole(data)
    is_chained, seconds = streams.check_ogg(data), streams.check_adts(data)
    with contextlib.ExitStack() as stack:
        try:
            container = stack.enter_context(ffmpeg.opened(data))
        except av.FFmpegError:
            return None
        height, width = _picture_size(container)
        stream = container.streams.best("audio")
        if not isinstance(stream, av.AudioStream):
            return mmload.MediaInfo(height=height, width=width, frames=0)
        frame = next(_frames(container, stream.index), None)
        if frame is None:
            raise ValueError("it is cut short or damaged: none of its sound decodes")
        format, rate, channels = _format_of(container), frame.sample_rate, frame.layout.nb_channels
        start = float((frame.pts or 0) * (stream.time_base or 0))
        if not is_chained:
            seconds = seconds or _declared_seconds(container, stream)
        is_credible = seconds is not None and 0 < seconds * _FEWEST_BYTES_A_SECOND < len(data)
        can_seek = format in (*_INDEXED, "ogg") and not is_chained
        nearest = _NEAREST_AAC_SEEK if stream.codec_context.name == "aac" else _NEAREST_SEEK
        seeks_from = nearest * rate if can_seek else None
        return mmload.MediaInfo(
            height=height,
            width=width,
            frames=round(seconds * rate) if seconds and is_credible else None,
            rate=rate,
            channels=channels,
            start=start,
            state=_Reader(stream.index, rate, channels, start, frame.samples, seeks_from),
        )


def _frames(
    container: "InputContainer", index: int, earliest: int | None = None
) -> Iterator["AudioFrame"]:
    """Decode a stream, from the packet that is due at `earliest`.

    A broadcast may begin and end inside a packet, so those at its ends are allowed to fail.
    """
    import av
    from av.stream import Discard

    for other in container.streams:
        if other.index != index:
            other.discard = Discard.all
    stream = container.streams[index]
    assert isinstance(stream, av.AudioStream)
    if stream.codec_context is None:
        raise ValueError("FFmpeg has no decoder for its sound")
    stream.codec_context.thread_count = 1
    is_strict, has_begun, failure = _format_of(container) in _INDEXED, False, None
    for packet in container.demux(stream):
        if earliest is not None and packet.pts is not None:
            if packet.pts + (packet.duration or 0) < earliest:
                continue
            earliest = None
        if not packet.size and packet.pts is not None:
            continue  # Only the last packet, which has no time, may flush the decoder.
        if failure and packet.size:
            raise ValueError(f"its sound is damaged ({failure})")
        try:
            frames = stream.codec_context.decode(packet)
        except av.InvalidDataError as error:
            if is_strict:
                raise ValueError(f"its sound is damaged ({error.strerror})") from error
            failure = error.strerror if has_begun else None
            continue
        for frame in frames:
            if frame.samples:
                has_begun = True
                yield frame


def _declared_seconds(container: "InputContainer", stream: "AudioStream") -> float | None:
    """Return the track's length, where the format states it and FFmpeg need not guess."""
    format = _format_of(container)
    if format in ("mov", "ogg") and stream.duration and stream.time_base:
        return float(stream.duration * stream.time_base)
    if format == "matroska" and container.duration:
        return container.duration / 1e6
    return None


def _picture_size(container: "InputContainer") -> tuple[int, int]:
    from av.stream import Disposition

    for stream in container.streams.video:
        if not stream.disposition & Disposition.attached_pic:
            codec = stream.codec_context  # Without one it is a video still, of an unknown size.
            return (max(1, codec.height), max(1, codec.width)) if codec else (1, 1)
    return 0, 0


def _format_of(container: "InputContainer") -> str:
    return container.format.name.partition(",")[0]
