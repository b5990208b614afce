"""Checks of Ogg and ADTS streams, whose cuts and lost pieces FFmpeg passes over in silence.

Neither declares its whole length, so a cut that falls exactly between two pages or frames cannot be
told from a recording that was stopped.
"""

import zlib

from mmload_plugins.audio.samples import after_tags, cut_short

_MIRRORED = bytes(int(f"{byte:08b}"[::-1], 2) for byte in range(256))
_ADTS_RATES = (96000, 88200, 64000, 48000, 44100, 32000, 24000, 22050, 16000, 12000, 11025, 8000)
_ADTS_SYNCS = (b"\xff\xf0", b"\xff\xf1", b"\xff\xf8", b"\xff\xf9")
_BEGINS_STREAM = 2


def check_ogg(data: bytes) -> bool:
    """Raise if an Ogg file is cut or damaged. Return whether it is several, end to end."""
    position, is_chained, has_begun = 0, False, False
    while data.startswith(b"OggS", position):
        table = position + 27
        body = table + sum(data[table - 1 : table])
        end = body + sum(data[table:body])
        if end > len(data):
            raise cut_short(len(data), end)
        if not _matches_checksum(data[position:end]):
            raise ValueError(f"it is damaged: the page at byte {position:,} fails its checksum")
        is_first = bool(data[position + 5] & _BEGINS_STREAM)
        is_chained |= is_first and has_begun
        has_begun |= not is_first
        position = end
    if 0 < position < len(data):
        if b"OggS".startswith(data[position : position + 4]):
            raise cut_short(len(data), position + 27)
        if data.find(b"OggS\0", position) >= 0:
            raise ValueError(f"it is damaged: no page begins at byte {position:,}")
    return is_chained


def check_adts(data: bytes) -> float | None:
    """Raise if a bare AAC stream ends inside a frame. Return its seconds, if it is one."""
    position, seconds = after_tags(data), 0.0
    while data.startswith(_ADTS_SYNCS, position):
        header = int.from_bytes(data[position : position + 7].ljust(7, b"\xff"))
        size, rate_code = header >> 13 & 8191, header >> 34 & 15
        if position + size > len(data):
            raise cut_short(len(data), position + size)
        if size < 7 or rate_code >= len(_ADTS_RATES):
            return None
        seconds += 1024 * (1 + (header & 3)) / _ADTS_RATES[rate_code]
        position = after_tags(data, position + size)
    return seconds if seconds and len(data) - position <= 128 else None


def _matches_checksum(page: bytes) -> bool:
    """Ogg's checksum is zlib's with the bits of every byte, and of the result, mirrored."""
    mirrored = page.translate(_MIRRORED)
    checksum = zlib.crc32(mirrored[:22] + bytes(4) + mirrored[26:], 0xFFFFFFFF) ^ 0xFFFFFFFF
    return checksum == int.from_bytes(mirrored[22:26])
