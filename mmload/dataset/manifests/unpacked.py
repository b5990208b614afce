"""Large Parquet columns, unpacked into the cache folder so that one cell can be read alone.

Each row group of a column is an Arrow file with one record batch for each row. The processes of a
machine share the files, and one that is missing or cut short is made again.
"""

import contextlib
import itertools
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import filelock

from mmload.dataset.table import digest
from mmload.errors import StorageError, needing_extra, shown
from mmload.plugin.adapter import Entry
from mmload.storage.cache_folder import cache_folder

with needing_extra("parquet"):
    import pyarrow as pa

FORMAT_VERSION = 1

Batches = Callable[[], Iterator[Any]]


def cell(entry: Entry, group: int, column: str, row: int, batches: Batches) -> Any:
    """Return the cell in a row of a row group, which `batches` yields if it must be unpacked."""
    folder = digest(shown(entry.url), entry.size, entry.version)
    path = cache_folder() / f"parquet-{FORMAT_VERSION}" / folder / f"{group}-{digest(column)}.arrow"
    with contextlib.suppress(OSError, pa.ArrowException):
        return _read(path, row)
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        with filelock.FileLock(path.with_suffix(".lock")):
            with contextlib.suppress(OSError, pa.ArrowException):  # Another may have been first.
                return _read(path, row)
            _write(path, batches())
            return _read(path, row)
    except OSError as error:
        raise StorageError(
            f"Column {column!r} of {shown(entry.url)} cannot be unpacked into {path.parent}: "
            f"{error}. Set MMLOAD_CACHE_DIR to a folder with room for it."
        ) from error


def _read(path: Path, row: int) -> Any:
    # Mapped for one cell only, so that neither open files nor resident pages add up.
    with pa.memory_map(str(path)) as file:
        return pa.ipc.open_file(file).get_batch(row)[0][0].as_py()


def _write(path: Path, batches: Iterator[Any]) -> None:
    draft, first = path.with_suffix(".draft"), next(batches)
    try:
        with pa.OSFile(str(draft), "wb") as file, pa.ipc.new_file(file, first.schema) as writer:
            for batch in itertools.chain([first], batches):
                for row in range(len(batch)):
                    writer.write_batch(batch.slice(row, 1))
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)
