"""Large Parquet columns, unpacked into the cache folder so that one cell can be read alone.

Each row group of a column is an Arrow file with one record batch for each row. The processes of a
machine share the files, and one that is missing or cut short is made again.

A source file has one folder, in which the unpacked files' names begin with its version.
"""

import contextlib
import itertools
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any, NamedTuple

import filelock

from mmload.dataset.table import digest
from mmload.errors import StorageError, needing_extra, shown
from mmload.storage.cache_folder import cache_folder

with needing_extra("parquet"):
    import pyarrow as pa

FORMAT_VERSION = 1

Batches = Callable[[], Iterator[Any]]


class Source(NamedTuple):
    """A Parquet file, with digests of where it lies and of what it holds now."""

    url: str
    address: str
    version: str


def cell(source: Source, group: int, column: str, row: int, batches: Batches) -> Any:
    """Return the cell in a row of a row group, which `batches` yields if it must be unpacked."""
    folder = cache_folder() / f"parquet-{FORMAT_VERSION}" / source.address
    name = f"{group}-{digest(column)}"
    path = folder / f"{source.version}-{name}.arrow"
    with contextlib.suppress(OSError, pa.ArrowException):
        return _read(path, row)
    try:
        folder.mkdir(parents=True, exist_ok=True)
        with filelock.FileLock(folder / f"{name}.lock"):
            with contextlib.suppress(OSError, pa.ArrowException):  # Another may have been first.
                return _read(path, row)
            draft = folder / f"{name}.draft"
            try:
                _write(draft, batches())
                value = _read(draft, row)  # Once it has its name, another process may remove it.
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


def _read(path: Path, row: int) -> Any:
    # Mapped for one cell only, so that neither open files nor resident pages add up.
    with pa.memory_map(str(path)) as file:
        return pa.ipc.open_file(file).get_batch(row)[0][0].as_py()


def _write(path: Path, batches: Iterator[Any]) -> None:
    first = next(batches)
    with pa.OSFile(str(path), "wb") as file, pa.ipc.new_file(file, first.schema) as writer:
        for batch in itertools.chain([first], batches):
            for row in range(len(batch)):
                writer.write_batch(batch.slice(row, 1))


def _remove_other_versions(folder: Path, version: str) -> None:
    """It needs no lock: a reader keeps what it has mapped, and locks and drafts stay."""
    with contextlib.suppress(OSError):
        for path in folder.glob("*.arrow"):
            if not path.name.startswith(version):
                path.unlink(missing_ok=True)
