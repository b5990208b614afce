"""How file names make samples."""

import logging
from collections.abc import Iterable
from typing import Literal, TypeVar

from mmload.errors import DatasetError, listed, shown

T = TypeVar("T")
KeyRule = Literal["first_dot", "last_dot"]

#: How the names of a shareable index's files begin.
INDEX_PREFIX = "mmload-index."

_log = logging.getLogger("mmload")
_SYSTEM_NAMES = frozenset({"__macosx", "thumbs.db", "desktop.ini"})
_PAPERWORK = frozenset({"readme", "license", "licence"})
_PAPERWORK_EXTENSIONS = frozenset({"", "md", "rst", "txt"})


def is_litter(path: str) -> bool:
    """Tell whether a path below the root is hidden, an operating system's, or our own index."""
    return any(
        name.lower() in _SYSTEM_NAMES
        or (name.startswith((".", INDEX_PREFIX)) and name not in (".", ".."))
        for name in path.split("/")
    )


def is_paperwork(path: str) -> bool:
    """Tell whether a path is the README or licence in the root of a folder."""
    stem, _, extension = path.lower().partition(".")
    return stem in _PAPERWORK and extension in _PAPERWORK_EXTENSIONS


def split_name(path: str, rule: KeyRule) -> tuple[str, str]:
    """Return a file's key and part, as spelled. Without a dot in the name, the part is empty."""
    name_start = path.rfind("/") + 1
    dot = path.find(".", name_start) if rule == "first_dot" else path.rfind(".", name_start)
    return (path, "") if dot < 0 else (path[:dot], path[dot + 1 :])


def group(files: Iterable[tuple[str, T]], rule: KeyRule, place: str) -> dict[str, dict[str, T]]:
    """Group `(path, file)` pairs by key, in the order of each key's first file, then by part."""
    samples: dict[str, dict[str, T]] = {}
    unnamed = []
    for path, file in files:
        key, part = split_name(path, rule)
        if not part:
            unnamed.append(path)
            continue
        parts = samples.setdefault(key, {})
        if (part := part.lower()) in parts:
            raise DatasetError(
                f"{shown(place)}: {path!r} occurs twice, in this or another letter case, so sample "
                f"{key!r} has two parts {part!r}. Remove or rename one."
            )
        parts[part] = file
    if unnamed:
        _log.warning(
            "%s: %d files have no extension, so they belong to no sample: %s",
            shown(place),
            len(unnamed),
            listed(unnamed),
        )
    return samples
