"""Keeps shard indexes in the user's cache folder, so that a machine scans each shard once."""

import contextlib
import functools
import hashlib
import json
import logging
import os
from collections.abc import Callable
from pathlib import Path

import filelock
import platformdirs

from mmload.dataset.shard_index import FORMAT_VERSION, ShardIndex
from mmload.errors import shown
from mmload.plugin.adapter import Entry

_log = logging.getLogger("mmload")


def cache_folder() -> Path:
    return Path(os.environ.get("MMLOAD_CACHE_DIR") or platformdirs.user_cache_dir("mmload"))


def kept_or_scanned(shard: Entry, method: str, scan: Callable[[], ShardIndex]) -> ShardIndex:
    """Return the kept index of this version of a shard, or make and keep one.

    While one process scans, the others wait for its result. A damaged index is made again.
    `method` names whatever else the index depends on.
    """
    if shard.version is None:  # Nothing would tell us that the shard has changed.
        return scan()
    identity = json.dumps([shown(shard.url), shard.size, shard.version, method])
    folder = cache_folder() / f"index-{FORMAT_VERSION}"
    path = folder / hashlib.sha256(identity.encode()).hexdigest()[:32]
    if (index := _read(path)) is not None:
        return index
    with contextlib.ExitStack() as held:
        with contextlib.suppress(OSError):  # Writing fails in the same way, and reports it.
            folder.mkdir(parents=True, exist_ok=True)
            held.enter_context(filelock.FileLock(path.with_suffix(".lock")))
        if (index := _read(path)) is None:
            index = scan()
            _write(path, index)
        return index


def _read(path: Path) -> ShardIndex | None:
    try:
        return ShardIndex.from_bytes(path.read_bytes())
    except (OSError, ValueError):
        return None


def _write(path: Path, index: ShardIndex) -> None:
    try:
        partial = path.with_suffix(".partial")
        partial.write_bytes(index.to_bytes())
        partial.replace(path)
    except OSError as error:
        _warn_once(path.parent, error.strerror)


@functools.cache
def _warn_once(folder: Path, reason: str) -> None:
    _log.warning(
        "Shard indexes cannot be kept in %s (%s), so every run scans the shards again. "
        "Set MMLOAD_CACHE_DIR to a writable folder.",
        folder,
        reason,
    )
