"""Large Parquet columns, unpacked into the cache folder so that one cell can be read alone.

Each row group of a column is a `cell_file`. The processes of a machine share the files, and one
that is missing or damaged is made again. Anything here may be deleted at any moment: a reader keeps
what it has opened, and a lock only spares work, since every cell has a checksum.

A source file has one folder, in which the unpacked files' names begin with its version.
"""

import contextlib
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import NamedTuple

import filelock

from mmload.dataset.digests import digest
from mmload.dataset.manifests import cell_file, eviction
from mmload.dataset.manifests.cell_file import FORMAT_VERSION, StoredCell
from mmload.errors import StorageError, shown
from mmload.storage.cache_folder import cache_folder

Cells = Callable[[], Iterable[StoredCell]]

_ATTEMPTS = 100  # Each fails only if the folder is deleted before a file in it is open.


class ColumnSource(NamedTuple):
    """A Parquet file, with digests of where it lies and of what it holds now."""

    url: str
    address: str
    version: str


def cell(
    source: ColumnSource, group: int, column: str, row: int, limit: int, cells: Cells
) -> StoredCell:
    """Return the cell in a row of a row group, which `cells` yields if it must be unpacked."""
    folder = cache_folder() / f"parquet-{FORMAT_VERSION}" / source.address
    path = folder / f"{source.version}-{group}-{digest(column)}.cells"
    with contextlib.suppress(OSError):
        return _read(path, row, limit)
    try:
        for _ in range(_ATTEMPTS):
            with contextlib.suppress(FileNotFoundError, FileExistsError):
                return _unpack(path, source.version, row, limit, cells)
        return _unpack(path, source.version, row, limit, cells)
    except OSError as error:
        raise StorageError(
            f"Column {column!r} of {shown(source.url)} cannot be unpacked into {folder}: "
            f"{error}. Set MMLOAD_CACHE_DIR to a folder with room for it."
        ) from error


def _read(path: Path, row: int, limit: int) -> StoredCell:
    with path.open("rb") as file:
        eviction.note_use(file.fileno())
        return cell_file.read(file, path.name, row, limit)


def _unpack(path: Path, version: str, row: int, limit: int, cells: Cells) -> StoredCell:
    path.parent.mkdir(parents=True, exist_ok=True)
    with filelock.FileLock(path.with_suffix(".lock")):
        with contextlib.suppress(OSError):  # Another may have been first.
            return _read(path, row, limit)
        draft = path.with_suffix(".draft")
        try:
            draft.unlink(missing_ok=True)
            with draft.open("x+b") as file:
                cell_file.write(file, path.name, cells())
                size, value = file.tell(), cell_file.read(file, path.name, row, limit)
            with contextlib.suppress(FileNotFoundError):
                draft.replace(path)
        finally:
            draft.unlink(missing_ok=True)
    with contextlib.suppress(OSError):  # This version could be read, so it is the current one.
        for other in path.parent.glob("*.cells"):
            if not other.name.startswith(version):
                eviction.remove(other)
    eviction.make_room(path, size)
    return value
