"""Data sets of tiny samples, each with a caption and a class.

Each function fills an empty folder with `count` samples, and returns the source to open.
"""

import hashlib
import json
import os
import tarfile
import uuid
from collections.abc import Callable, Iterator
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq

_BLOCK, _NAME = tarfile.BLOCKSIZE, tarfile.LENGTH_NAME
_CHECKSUM = slice(148, 156)
_CLASS_SAMPLES = 1000


def numbered(number: int) -> str:
    return f"sample{number:09}"


def by_uuid(number: int) -> str:
    return str(uuid.UUID(bytes=hashlib.sha256(b"%d" % number).digest()[:16]))


def shards(
    folder: Path, count: int, *, each: int | None = None, key: Callable[[int], str] = numbered
) -> Path:
    """Write shards of `each` samples, or one of all. `tarfile` would take ten times as long."""
    info = tarfile.TarInfo()
    info.size = 1
    header = bytearray(info.tobuf(tarfile.USTAR_FORMAT))
    header[_CHECKSUM] = b" " * 8
    nameless_sum, before = sum(header), header[_NAME : _CHECKSUM.start]
    after = header[_CHECKSUM.stop :] + b"7".ljust(_BLOCK, b"\0")

    def member(name: bytes) -> bytes:
        checksum = nameless_sum + sum(name)
        return b"%b%b%06o\0 %b" % (name.ljust(_NAME, b"\0"), before, checksum, after)

    each = each or count
    for shard, first in enumerate(range(0, count, each)):
        with (folder / f"{shard:05}.tar").open("wb", buffering=2**20) as file:
            for name in map(str.encode, map(key, range(first, min(first + each, count)))):
                file.write(member(name + b".txt") + member(name + b".cls"))
            file.write(bytes(2 * _BLOCK))
    return folder


def class_folders(folder: Path, count: int) -> Path:
    """Write one file for each class. Its other samples are hard links, which are quick to make."""
    for number in range(count):
        path = f"{folder}/{_path(number)}"
        if number % _CLASS_SAMPLES:
            os.link(f"{folder}/{_path(number - 1)}", path)
        else:
            Path(path).parent.mkdir()
            Path(path).write_text("7")
    return folder


def csv(folder: Path, count: int) -> Path:
    lines = (f"{row['path']},{row['txt']},{row['label']}\n" for row in _rows(count))
    (path := folder / "rows.csv").write_text("path,txt,label\n" + "".join(lines))
    return path


def json_lines(folder: Path, count: int) -> Path:
    (path := folder / "rows.jsonl").write_text("\n".join(map(json.dumps, _rows(count))))
    return path


def parquet(folder: Path, count: int) -> Path:
    pq.write_table(pa.Table.from_pylist([*_rows(count)]), path := folder / "rows.parquet")
    return path


def _path(number: int) -> str:
    return f"class{number // _CLASS_SAMPLES:04}/{numbered(number)}.txt"


def _rows(count: int) -> Iterator[dict[str, object]]:
    for number in range(count):
        yield {"path": _path(number), "txt": f"photo {number}", "label": number // _CLASS_SAMPLES}
