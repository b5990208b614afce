"""The check of an Ogg file, whose cuts and lost pages FFmpeg passes over in silence.

It declares no length, so a cut exactly between two pages looks like a recording that was stopped.
"""

import zlib

from mmload_plugins.truncation import cut_short

_MIRRORED = bytes(int(f"{byte:08b}"[::-1], 2) for byte in range(256))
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


def _matches_checksum(page: bytes) -> bool:
    """Ogg's checksum is zlib's with the bits of every byte, and of the result, mirrored."""
    mirrored = page.translate(_MIRRORED)
    checksum = zlib.crc32(mirrored[:22] + bytes(4) + mirrored[26:], 0xFFFFFFFF) ^ 0xFFFFFFFF
    return checksum == int.from_bytes(mirrored[22:26])
