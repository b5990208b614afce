"""The video reader, which decodes the frames that were asked for, and as few others as it can."""

import contextlib
import itertools
from collections.abc import Generator, Iterable, Iterator, Sequence

import av
import numpy as np
from av.container import InputContainer
from av.video.reformatter import VideoReformatter

import mmload
from mmload_plugins import ffmpeg
from mmload_plugins.video.orientation import Pixels
from mmload_plugins.video.prober import State
from mmload_plugins.video.schedule import Schedule
from mmload_plugins.video.track import Packet, check_intact, decoded, packets_of, track_of

Frames = Generator[av.VideoFrame, None, None]
Numbered = Iterator[tuple[int, Packet]]

# These decide for each packet. AV1's decoder would keep the first packet's setting for all.
_SKIPPING = ("h264", "hevc", "mpeg4")


def decode(data: bytes, request: mmload.Request) -> Iterable[Pixels]:
    """Return the frames asked for, lazily. If none are named, return all of them as one array."""
    if request.frames is None:
        return np.stack(list(_pictures(data, request.info, range(request.info.frames or 0))))
    return _pictures(data, request.info, request.frames)


def _pictures(data: bytes, info: mmload.MediaInfo, wanted: Sequence[int]) -> Iterator[Pixels]:
    """Yield upright RGB frames, one at a time. Closing the generator closes the file.

    Where the size changes within the video, frames are scaled to the size of the first.
    """
    state, height, width = info.state, info.height, info.width
    if state.orientation.swaps:
        height, width = width, height
    converter = VideoReformatter()  # A frame's own would build its tables anew each time.
    with contextlib.closing(_frames(data, state, wanted)) as frames:
        for frame in frames:
            rgb = converter.reformat(frame, width, height, "rgb24", threads=1)
            yield state.orientation.upright(rgb.to_ndarray())


def _frames(data: bytes, state: State, wanted: Sequence[int]) -> Frames:
    """Yield the wanted frames by seeking and, if that fails, by decoding from the start.

    Only decoding from the start can tell that the file is at fault.
    """
    done = 0
    if state.schedule:
        with (
            contextlib.suppress(av.FFmpegError, ValueError),
            contextlib.closing(_sought(data, state, state.schedule, wanted)) as frames,
        ):
            for frame in frames:
                yield frame
                done += 1
    if done < len(wanted):
        yield from _counted(data, state, wanted[done:])


def _sought(data: bytes, state: State, schedule: Schedule, wanted: Sequence[int]) -> Frames:
    """Decode each run from its key frame. Raise if the track is not as its schedule says.

    Without an index to show where a seek lands, the packets between runs are read and dropped.
    """
    with ffmpeg.opened(data, trust_mp4=True) as container:
        track = track_of(container, state.track)
        packets: Numbered = enumerate(packets_of(container, track))
        for start, run in _runs(state.first_packet, schedule, wanted):
            if state.seek_times is not None and start > state.first_packet:
                packets = _from_key_frame(container, track, int(state.seek_times[start]))
            expected = iter(run)
            due, has_begun = next(expected, None), start == state.first_packet
            for frame in decoded(track, _fed(track, packets, start, run)):
                has_begun = has_begun or (frame.pts == start and frame.key_frame)
                if has_begun:
                    check_intact(frame)
                    if frame.pts == due:
                        yield frame
                        due = next(expected, None)
            if due is not None:
                raise ValueError("a frame did not come")


def _from_key_frame(container: InputContainer, track: av.VideoStream, time: int) -> Numbered:
    """Seek to the key frame that is shown at a time, and number the packets by the index."""
    container.seek(time, stream=track)
    packets, index = packets_of(container, track), track.index_entries
    if (landed := next(packets, None)) is not None:
        number = index.search_timestamp(landed.dts or 0, any_frame=True)
        if number >= 0 and index[number].pos == landed.pos:
            return enumerate(itertools.chain([landed], packets), number)
    raise ValueError("the seek missed")


def _runs(
    first_packet: int, schedule: Schedule, wanted: Sequence[int]
) -> list[tuple[int, list[int]]]:
    """Group the wanted frames' packets, each group with the key packet to start it from."""
    starts = np.append(first_packet, schedule.packets[schedule.keys])
    starts = starts[schedule.keys.searchsorted(wanted, "right")]
    runs: list[tuple[int, list[int]]] = []
    reached = -1
    for start, packet in zip(starts.tolist(), schedule.packets[wanted].tolist(), strict=True):
        if not runs or start > reached + 1:
            runs.append((start, []))
        runs[-1][1].append(packet)
        reached = max(reached, packet)
    return runs


def _fed(track: av.VideoStream, packets: Numbered, start: int, run: list[int]) -> Iterator[Packet]:
    """Yield a run's packets, and have the decoder skip those that nothing wanted depends on."""
    codec, needed, last = track.codec_context, {start, *run}, max(run)
    skips = codec.name in _SKIPPING
    for number, packet in packets:
        if number >= start:
            packet.pts = number  # The decoder hands it on to the frame.
            if skips:
                codec.skip_frame = "DEFAULT" if number in needed else "NONREF"
            yield packet
        if number == last:
            return


def _counted(data: bytes, state: State, wanted: Sequence[int]) -> Frames:
    """Decode every frame, up to the last one wanted."""
    missing = set(wanted)
    with ffmpeg.opened(data) as container:
        track = track_of(container, state.track)
        packets = itertools.islice(packets_of(container, track), state.first_packet, None)
        for number, frame in enumerate(decoded(track, packets)):
            check_intact(frame)
            if number in missing:
                missing.remove(number)
                yield frame
            if not missing:
                return
    raise ValueError(f"it is damaged: frame {min(missing)} does not decode")
