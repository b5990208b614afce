"""Large Parquet columns, unpacked into the cache folder so that one cell can be read alone.

Each row group of a column is a `cell_file`. The processes of a machine share the files, and one
that is missing or damaged is made again.

A source file has one folder, in which the unpacked files' names begin with its version.
"""

import contextlib
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import NamedTuple

import filelock

from mmload.dataset.digests import digest
from mmload.dataset.manifests import cell_file
from mmload.dataset.manifests.cell_file import FORMAT_VERSION, StoredCell
from mmload.errors import StorageError, shown
from mmload.storage.cache_folder import cache_folder

Cells = Callable[[], Iterable[StoredCell]]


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
    name = f"{group}-{digest(column)}"
    path = folder / f"{source.version}-{name}.cells"
    with contextlib.suppress(OSError):
        return cell_file.read(path, path.name, row, limit)
    try:
        folder.mkdir(parents=True, exist_ok=True)
        with filelock.FileLock(folder / f"{name}.lock"):
            with contextlib.suppress(OSError):  # Another may have been first.
                return cell_file.read(path, path.name, row, limit)
            draft = folder / f"{name}.draft"
            try:
                cell_file.write(draft, path.name, cells())
                # Once it has its name, another process may remove it.
                value = cell_file.read(draft, path.name, row, limit)
                draft.replace(path)
            finally:
                draft.unlink(missing_ok=True)
    except OSError as error:
        raise StorageError(
            f"Column {column!r} of {shown(source.url)} cannot be unpacked into {folder}: "
            f"{error}. Set MMLOAD_CACHE_DIR to a folder with room for it."
        ) from error
    _remove_other_versions(folder, source.version)  # It could be read, so it is the current one.
    return value


def _remove_other_versions(folder: Path, version: str) -> None:
    """Delete the unpacked files of the source's other versions.

    This needs no lock: a reader keeps what it has opened, and locks and drafts stay.
    """
    with contextlib.suppress(OSError):
        for path in folder.glob("*.cells"):
            if not path.name.startswith(version):
                path.unlink(missing_ok=True)
