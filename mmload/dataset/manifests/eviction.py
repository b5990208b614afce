"""The bound on unpacked Parquet columns. The files that were used longest ago go first.

A file's modification time is that of its last use, since many disks keep no access times.
"""

import contextlib
import functools
import logging
import os
import shutil
import time
from pathlib import Path

from mmload import options

_log = logging.getLogger("mmload")

_VARIABLE = "MMLOAD_PARQUET_SIZE"
_SHARE = 0.8  # Of the disk that other files leave, if the variable is not set.
_MINUTE, _HOUR, _MONTH = 60, 3600, 30 * 86400
_SLACK = 0.01  # Counting the files is slow, so it waits until this share of the bound is written.

# The bytes that this process may write before it counts again, by folder and setting. Threads that
# race for an entry only count a little sooner or later.
_allowances: dict[tuple[Path, str | None], float] = {}


def note_use(descriptor: int) -> None:
    if os.fstat(descriptor).st_mtime < time.time() - _MINUTE:
        with contextlib.suppress(OSError):  # The folder may be another user's.
            os.utime(descriptor)


def make_room(new: Path, size: int) -> None:
    """Bring the folders of all sources within the bound, after a new file, which stays."""
    root, setting = new.parents[1], os.environ.get(_VARIABLE) or None
    allowance = _allowances.get((root, setting), 0) - size
    if allowance < 0:
        with contextlib.suppress(OSError):
            allowance = _SLACK * _evict(root, setting, new)
    _allowances[root, setting] = allowance


def remove(path: Path) -> None:
    """Delete an unpacked file with its lock, and its folder if that is empty then."""
    with contextlib.suppress(OSError):
        path.unlink(missing_ok=True)
        path.with_suffix(".lock").unlink(missing_ok=True)
        path.parent.rmdir()


def _evict(root: Path, setting: str | None, new: Path) -> float:
    """Delete what is over the bound or has lain unused for a month, and return the bound."""
    files = []
    for path in root.glob("*/*"):
        with contextlib.suppress(OSError):
            status = path.stat()
            files.append((time.time() - status.st_mtime, status.st_size, path))
    total = sum(size for _, size, _ in files)
    room = total + shutil.disk_usage(root).free
    bound = options.size(_VARIABLE, setting) if setting else _SHARE * room
    for idle, size, path in sorted(files, reverse=True):
        may_be_in_work = path == new or (path.suffix != ".cells" and idle < _HOUR)
        if (total > bound or idle > _MONTH) and not may_be_in_work:
            remove(path)
            total -= size
            if idle < _HOUR:
                _warn_once(root)
    return bound


@functools.cache
def _warn_once(root: Path) -> None:
    _log.warning(
        "The unpacked Parquet columns in use do not fit in %s, so they are unpacked again and "
        "again, which is very slow under shuffling. Raise %s, or set MMLOAD_CACHE_DIR to a larger "
        "disk.",
        root,
        _VARIABLE,
    )
