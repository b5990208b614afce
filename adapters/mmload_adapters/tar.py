"""The scanner of tar archives: V7, ustar, GNU, star and pax.

`tarfile` stops in silence at a cut or damaged header, which would make a shorter data set. This
reader checks every header and the end of the archive, and only ever seeks forwards.
"""

import array
import io
import logging
from collections.abc import Iterator
from typing import BinaryIO

import mmload

_log = logging.getLogger("mmload")

_BLOCK = 512
_RECORD = 20 * _BLOCK  # Writers pad an archive to a multiple of this, or of a power of two.
_ZERO_BLOCK = bytes(_BLOCK)
_DEFAULT_LIMITS = mmload.Limits()

_FILE_TYPES = (b"0", b"\0", b"7")
_HARD_LINK, _SYMBOLIC_LINK, _SPARSE, _CONTINUED = b"1", b"2", b"S", b"M"
_WITHOUT_DATA = (b"1", b"2", b"3", b"4", b"5", b"6")
_GNU_NAMES = {b"L": b"path", b"K": b"linkpath"}
_PAX_TYPES = (b"x", b"X")


def scan(file: BinaryIO, limits: mmload.Limits = _DEFAULT_LIMITS) -> Iterator[mmload.Member]:
    """Yield the regular files, and the hard links as members with their targets' bytes."""
    earlier = _Earlier()
    links_left_out = []
    extended: dict[bytes, bytes] = {}  # What earlier headers said about the next member.
    position = extended_size = 0
    while (header := _header_at(file, position)) != _ZERO_BLOCK:
        kind, size = header[156:157], _number(header[124:136], position)
        start = position + _BLOCK
        if kind in _GNU_NAMES or kind in _PAX_TYPES:
            extended_size += size
            limits.check("header_size", extended_size, f"the extended header at byte {position:,}")
        if kind in _GNU_NAMES:
            extended[_GNU_NAMES[kind]] = _until_nul(_extended_data(file, size, position))
        elif kind in _PAX_TYPES:
            extended |= _pax_records(_extended_data(file, size, position), position)
        else:
            name = extended.get(b"path") or _name(header)
            size = 0 if kind in _WITHOUT_DATA else int(extended.get(b"size") or size)
            if kind in (_SPARSE, _CONTINUED) or any(b"GNU.sparse" in key for key in extended):
                raise ValueError(f"{_text(name)!r} is sparse or split. Pack it as a plain file.")
            target = extended.get(b"linkpath") or _until_nul(header[157:257])
            if kind in _FILE_TYPES and not name.endswith(b"/"):
                yield earlier.add(name, start, size)
            elif kind == _HARD_LINK and (place := earlier.place_of(target)):
                yield earlier.add(name, *place)
            elif kind in (_HARD_LINK, _SYMBOLIC_LINK):
                links_left_out.append(_text(name))
            extended, extended_size = {}, 0
        position = start + -(-size // _BLOCK) * _BLOCK
    if extended:
        raise _damaged(position, "a member is announced, but missing")
    _check_end(file, position, limits)
    if links_left_out:
        _log.warning(
            "%s: %d links are left out, such as %r. `tar --dereference` packs their files.",
            file.name,
            len(links_left_out),
            links_left_out[0],
        )


class _Earlier:
    """The members that a hard link may name. Links are rare, so objects are made only for one."""

    def __init__(self) -> None:
        self._names, self._numbers = io.BytesIO(), array.array("q")
        self._places: dict[bytes, tuple[int, int]] = {}

    def add(self, name: bytes, start: int, size: int) -> mmload.Member:
        self._numbers.extend((self._names.write(name), start, size))
        return mmload.Member(_text(name), start, size)

    def place_of(self, name: bytes) -> tuple[int, int] | None:
        self._names.seek(0)
        numbers = iter(self._numbers)
        for length, start, size in zip(numbers, numbers, numbers, strict=True):
            self._places[self._names.read(length)] = start, size
        self._names, self._numbers = io.BytesIO(), array.array("q")
        return self._places.get(name)


def _header_at(file: BinaryIO, position: int) -> bytes:
    file.seek(position)
    header = file.read(_BLOCK)
    if position == 0 and header.startswith(
        (b"\x1f\x8b", b"BZh9", b"\xfd7zXZ", b"\x28\xb5\x2f\xfd")
    ):
        raise ValueError("it is compressed, whatever its name says. Read it with mmload.Stream.")
    if len(header) < _BLOCK:
        raise _cut_short(position)
    if header != _ZERO_BLOCK:
        # The checksum counts its own field as spaces. Some old writers summed signed bytes.
        stated = _number(header[148:156], position)
        unsigned = sum(header) - sum(header[148:156]) + 8 * ord(" ")
        if stated != unsigned and stated != unsigned - 256 * sum(byte > 127 for byte in header):
            raise _damaged(position, "a header has the wrong checksum")
    return header


def _check_end(file: BinaryIO, position: int, limits: mmload.Limits) -> None:
    """Check that the zero block at `position` is the end, and not a hole where members were."""
    zeros = _BLOCK
    while rest := file.read(2**16):
        if rest.count(0) != len(rest):
            raise _damaged(position, "data follows an end marker, as when tars are joined by `cat`")
        zeros += len(rest)
        limits.check("file_size", zeros - 2 * _RECORD, "the padding at the end")
    padding = zeros - 2 * _BLOCK
    if padding < 0:
        raise _cut_short(position + _BLOCK)
    fills_a_large_record = position > 0 and (position + zeros) % (1 << padding.bit_length()) == 0
    if padding >= _RECORD and not fills_a_large_record:
        raise _damaged(position, "the rest is zeros, as after an unfinished download")


def _name(header: bytes) -> bytes:
    name = _until_nul(header[:100])
    if header[257:263] != b"ustar\0":  # GNU and V7 headers have no prefix.
        return name
    prefix = _until_nul(header[345 : 476 if header.endswith(b"tar\0") else 500])  # star, or not.
    return prefix + b"/" + name if prefix else name


def _number(field: bytes, position: int) -> int:
    if field[0] == 0x80:  # GNU's base 256, for sizes from 8 GiB.
        return int.from_bytes(field[1:])
    digits = _until_nul(field).strip()
    if digits.strip(b"01234567"):
        raise _damaged(position, "there is no tar header")
    return int(digits or b"0", 8)


def _extended_data(file: BinaryIO, size: int, position: int) -> bytes:
    if len(data := file.read(size)) < size:
        raise _cut_short(position)
    return data


def _pax_records(data: bytes, position: int) -> dict[bytes, bytes]:
    """Parse records of the form `b"<length of the record> <key>=<value>\\n"`."""
    records = {}
    start, data = 0, data.rstrip(b"\0")
    while start < len(data):
        length = data[start : start + 10].partition(b" ")[0]
        stop = start + int(length) if length.isdigit() else start
        key, equals, value = data[start + len(length) + 1 : stop].partition(b"=")
        is_whole = equals and stop <= len(data) and value.endswith(b"\n")
        if not is_whole or (key == b"size" and not value[:-1].isdigit()):
            raise _damaged(position, "a pax header is malformed")
        records[key] = value[:-1]
        start = stop
    return records


def _until_nul(field: bytes) -> bytes:
    return field.partition(b"\0")[0]


def _text(name: bytes) -> str:
    return name.decode("utf-8", "surrogateescape")


def _cut_short(position: int) -> ValueError:
    return ValueError(f"the tar is cut short, before byte {position + _BLOCK:,}. Fetch it again.")


def _damaged(position: int, reason: str) -> ValueError:
    return ValueError(f"the tar is damaged at byte {position:,}: {reason}. Fetch or pack it again.")


@mmload.hookimpl
def mmload_containers() -> list[mmload.Container]:
    return [mmload.Container(name="tar", extensions=("tar",), scan=scan)]
