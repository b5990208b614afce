"""The check of whether a file of sound or video is shorter than it declares."""

_BOXES = frozenset(
    b"ftyp styp moov mdat moof mfra sidx meta udta uuid free skip wide pnot emsg prft".split()
)
_EBML, _SEGMENT, _CLUSTER = b"\x1a\x45\xdf\xa3", b"\x18\x53\x80\x67", b"\x1f\x43\xb6\x75"
_UNKNOWN_RIFF_SIZES = (0, 0xFFFFFFFF)
_TS_PACKETS = ((188, 0), (192, 4), (204, 0))  # A packet's size, and where its sync byte lies.


def cut_short(has: int, declares: int, unit: str = "bytes") -> ValueError:
    return ValueError(f"it is cut short: it has {has:,} {unit}, and declares at least {declares:,}")


def check_whole(data: bytes) -> None:
    """Raise `ValueError` if an MP4, Matroska, AVI or TS file is shorter than it declares.

    FFmpeg reads most such files up to the cut in silence. A size that was unknown when the file was
    written is not damage, nor are bytes after its end. Other formats pass.
    """
    if data[4:8] in _BOXES:
        declared = _end_of_boxes(data)
    elif data[:4] == _EBML:
        declared = _end_of_elements(data)
    elif data[:4] == b"RIFF" and data[8:12] == b"AVI ":
        declared = _end_of_chunks(data)
    else:
        declared = _end_of_packets(data)
    if declared > len(data):
        raise cut_short(len(data), declared)


def _end_of_boxes(data: bytes) -> int:
    position, last = 0, b""
    while (kind := bytes(data[position + 4 : position + 8])) in _BOXES:
        size = int.from_bytes(data[position : position + 4])
        if size == 1:
            size = max(16, int.from_bytes(data[position + 8 : position + 16]))
        if size < 8:  # It runs to the end of the file, wherever that is.
            return position
        position, last = position + size, kind
    return position + 8 if last == b"moof" else position  # A fragment's media must follow it.


def _end_of_elements(data: bytes) -> int:
    """Step over Matroska's elements, and into those of unknown size, as a live recording has."""
    position = 0
    while position < len(data) and data[position] >= 0x10:
        size_at = position + _width(data[position])
        if size_at >= len(data):
            return size_at + 1
        if not data[size_at]:
            break
        name, width = data[position:size_at], _width(data[size_at])
        position, unknown = size_at + width, (1 << 7 * width) - 1
        size = int.from_bytes(data[size_at:position]) & unknown
        if size != unknown:
            position += size
            if name == _SEGMENT:
                break
        elif name not in (_SEGMENT, _CLUSTER):
            break
    return position


def _width(first_byte: int) -> int:
    """Return the length of one of Matroska's numbers, which its leading zeros give."""
    return 9 - first_byte.bit_length()


def _end_of_chunks(data: bytes) -> int:
    """Step over AVI's chunks, and into the lists whose size was never filled in."""
    position, end, is_inside = 0, 0, False
    while len(header := bytes(data[position : position + 8])) == 8:
        kind, size = header[:4], int.from_bytes(header[4:], "little")
        if kind != b"RIFF" and not (is_inside and kind.isalnum()):
            break
        if kind in (b"RIFF", b"LIST") and size in _UNKNOWN_RIFF_SIZES:
            position, is_inside = position + 12, True
        else:
            end = position + 8 + size
            position = end + size % 2
    return end


def _end_of_packets(data: bytes) -> int:
    for size, offset in _TS_PACKETS:
        syncs = data[offset : 8 * size : size]
        if len(syncs) >= 3 and set(syncs) == {0x47}:
            whole = len(data) - len(data) % size
            is_packet = data[whole + offset : whole + offset + 1] == b"\x47"
            return whole + size if is_packet else whole
    return 0
