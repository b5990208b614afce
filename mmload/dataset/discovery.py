"""Works out what kind of data some paths or URLs hold."""

import dataclasses
from collections.abc import Sequence

from mmload.dataset import names
from mmload.errors import DatasetError, listed, shown
from mmload.plugin.adapter import Entry
from mmload.storage import patterns, urls
from mmload.storage.storage import Storage

_COMPRESSED_SHARDS = (".tar.gz", ".tgz", ".tar.bz2", ".tar.xz", ".tar.zst")


@dataclasses.dataclass(frozen=True)
class Shards:
    entries: list[Entry]


@dataclasses.dataclass(frozen=True)
class LooseFiles:
    """Files below a root, each with the name of its class folder or `""`."""

    root: str
    files: list[tuple[Entry, str]]


async def discover(
    storage: Storage, sources: Sequence[str], root: str | None
) -> Shards | LooseFiles:
    """Find the shards or files of some sources, without litter."""
    matches = await patterns.for_each(lambda source: patterns.match(storage, source), sources)
    if missing := [name for match in matches for name in match.missing]:
        count = f"{len(missing):,} files do" if len(missing) > 1 else "This does"
        raise DatasetError(f"{count} not exist: {listed(missing, 20)}.")

    found: list[tuple[Entry, str]] = []  # Each file, and the root of the source that gave it.
    for source, match in zip(sources, matches, strict=True):
        if not (files := await _files_of(storage, source, match)):
            raise DatasetError(f"{shown(source)} has no files that could be samples.")
        found += [(entry, match.root) for entry in files]

    shards = [entry for entry, _ in found if _is_shard(storage, entry)]
    if not shards:
        return _loose_files(found, root)
    _check_shards(shards, [entry.url for entry, _ in found if not _is_shard(storage, entry)])
    return Shards(await patterns.for_each(lambda shard: _described(storage, shard), shards))


async def _files_of(storage: Storage, source: str, match: patterns.Match) -> list[Entry]:
    files: list[Entry] = []
    for entry in match.entries:
        files += await _folder_contents(storage, entry.url) if entry.is_folder else [entry]
    paths = ((entry, urls.below(match.root, entry.url) or "") for entry in files)
    return [
        entry
        for entry, path in paths
        if not names.is_litter(path) and (entry.url == source or not names.is_paperwork(path))
    ]


async def _folder_contents(storage: Storage, folder: str) -> Sequence[Entry]:
    """Return the shards directly in a folder or, if there are none, all the files below it."""
    top = await storage.list(folder, depth=1)
    if shards := [entry for entry in top if _is_shard(storage, entry)]:
        return sorted(shards)
    return await storage.list(folder) if any(entry.is_folder for entry in top) else top


def _is_shard(storage: Storage, entry: Entry) -> bool:
    name = urls.file_name(entry.url).lower()
    if entry.is_folder or name.startswith("."):
        return False
    return name.endswith(_COMPRESSED_SHARDS) or bool(
        storage.registry.container_for(urls.file_extension(name))
    )


def _check_shards(shards: list[Entry], other_files: list[str]) -> None:
    for shard in shards:
        if urls.file_name(shard.url).lower().endswith(_COMPRESSED_SHARDS):
            raise DatasetError(
                f"{shown(shard.url)} is compressed, so its samples cannot be read in any order. "
                "Decompress it to a .tar."
            )
    if other_files:
        raise DatasetError(
            f"The source mixes shards, such as {shown(shards[0].url)}, with other files: "
            f"{listed(other_files, 3)}. Name one kind only, as in 'folder/*.tar'."
        )


async def _described(storage: Storage, shard: Entry) -> Entry:
    """Return an entry with its size and version, which a listing may have left out."""
    entry = shard if shard.size is not None else await storage.stat(shard.url)
    if entry is None:
        raise DatasetError(f"{shown(shard.url)} is listed, but does not exist.")
    return entry


def _loose_files(found: list[tuple[Entry, str]], root: str | None) -> LooseFiles:
    """Choose the root and the classes.

    A class is the first folder below the file's own source or, failing that, below the root. So
    `["train", "val"]` has the classes inside those two, and `["cats", "dogs"]` has those two.
    """
    common = urls.common_folder(list({own for _, own in found})) if root is None else root
    files = {}  # By URL, since globs may overlap.
    for entry, own_root in found:
        url = urls.split_query(entry.url)[0]
        if (path := urls.below(common, url)) is None:
            raise DatasetError(f"{shown(url)} is not below root={shown(common)!r}.")
        own_path = urls.below(own_root, url) or ""
        folder, slash, _ = (own_path if root is None and "/" in own_path else path).partition("/")
        files[entry.url] = entry, folder if slash else ""
    return LooseFiles(common, list(files.values()))
