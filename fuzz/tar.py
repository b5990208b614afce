"""A scan refuses the archive, or finds the files that `tarfile` finds, all inside it."""

import io
import tarfile
from collections.abc import Iterator

import mmload
from mmload_adapters.tar import scan

BLOCK = 512


def seeds() -> Iterator[bytes]:
    for kind in (tarfile.USTAR_FORMAT, tarfile.GNU_FORMAT, tarfile.PAX_FORMAT):
        with tarfile.open(fileobj=(file := io.BytesIO()), mode="w", format=kind) as archive:
            member, link = tarfile.TarInfo("é" * 60 + "/a.txt"), tarfile.TarInfo("b.txt")
            member.size, member.pax_headers = 1, {"size": "1"}
            link.type, link.linkname = tarfile.LNKTYPE, "c.txt"
            archive.addfile(member, io.BytesIO(b"A"))
            archive.addfile(tarfile.TarInfo("c.txt"))
            archive.addfile(link)
            end = archive.offset
        yield file.getvalue()[:end]


def check(data: bytes) -> None:
    for shard in (data, _mended(data)):
        file = io.BytesIO(shard)
        file.name = "fuzzed.tar"
        try:
            members = list(scan(file))
        except (ValueError, mmload.Error, OverflowError):  # `BytesIO` cannot seek past 2**63.
            continue
        assert all(0 < member.offset <= len(shard) - member.size for member in members)
        assert _found_by_tarfile(shard) <= {(member.offset, member.size) for member in members}


def _mended(data: bytes) -> bytes:
    """Give each header its right checksum, and the archive its end."""
    shard = bytearray(data + bytes(-len(data) % BLOCK + 2 * BLOCK))
    for start in range(0, len(shard), BLOCK):
        if shard[start + 148]:
            shard[start + 148 : start + 156] = b" " * 8
            shard[start + 148 : start + 155] = b"%06o\0" % sum(shard[start : start + BLOCK])
    return bytes(shard)


def _found_by_tarfile(shard: bytes) -> set[tuple[int, int]]:
    try:
        with tarfile.open(fileobj=io.BytesIO(shard), mode="r:") as archive:
            return {(each.offset_data, each.size) for each in archive if _is_sample(each)}
    except (tarfile.TarError, ValueError):
        return set()


def _is_sample(member: tarfile.TarInfo) -> bool:
    return member.isreg() and member.name.endswith(".txt")
