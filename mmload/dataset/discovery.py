"""Works out what kind of data some paths or URLs hold."""

import contextlib
import dataclasses
import logging
import sys
from collections.abc import Sequence

from mmload.dataset import names
from mmload.dataset.manifests.formats import format_of
from mmload.errors import DatasetError, StorageError, listed, shown
from mmload.plugin.adapter import Entry
from mmload.storage import patterns, urls
from mmload.storage.storage import Storage

_log = logging.getLogger("mmload")
_COMPRESSED_SHARDS = (".tar.gz", ".tgz", ".tar.bz2", ".tar.xz", ".tar.zst")


class CompressedShardError(DatasetError):
    """A `Stream` can read these shards, and a `Dataset` cannot."""


@dataclasses.dataclass(frozen=True)
class Shards:
    """`missing` has the names of those that do not exist, if that was allowed."""

    entries: list[Entry]
    missing: list[str] = dataclasses.field(default_factory=list)


@dataclasses.dataclass(frozen=True)
class Manifests:
    """`may_be_samples` says that these are JSON files, whose content has the last word."""

    entries: list[Entry]
    may_be_samples: bool


@dataclasses.dataclass(frozen=True)
class LooseFiles:
    """Files below a root. `classes` gives, by URL, the name of each one's class folder or `""`.

    `class_folders` also has the empty ones, so that they shift no label.
    """

    root: str
    files: list[Entry]
    classes: dict[str, str]
    class_folders: list[str]


async def discover(
    storage: Storage,
    sources: Sequence[str],
    root: str | None,
    *,
    allow_manifests: bool,
    allow_missing_shards: bool = False,
) -> Shards | Manifests | LooseFiles:
    """Find the shards, manifests or files of some sources, without litter."""
    matches = await patterns.for_each(lambda source: patterns.match(storage, source), sources)
    missing = [name for match in matches for name in match.missing]
    if missing and not (
        allow_missing_shards and all(_is_shard(storage, Entry(m)) for m in missing)
    ):
        raise _not_found(missing)

    found: list[tuple[str, list[Entry]]] = []  # The root and the files of each source.
    for source, match in _without_listed_litter(storage, sources, matches, root):
        if not (files := await _files_of(storage, source, match)) and not match.missing:
            raise DatasetError(
                f"{shown(source)} matches no files, or only hidden ones. Check the path."
            )
        found.append((match.root, files))

    entries = [entry for _, files in found for entry in files]
    shards = [entry for entry in entries if _is_shard(storage, entry)]
    if not shards:
        if missing:
            raise _not_found(missing)
        entries = [*{entry.url: entry for entry in entries}.values()]  # Globs may overlap.
        if allow_manifests and (manifests := await _manifests(storage, sources, matches, entries)):
            return manifests
        folders = {entry.url for match in matches for entry in match.entries if entry.is_folder}
        return await _loose_files(storage, found, entries, folders, root)
    _check_shards(shards, [entry.url for entry in entries if not _is_shard(storage, entry)])
    return await _described_shards(storage, shards, missing, allow_missing_shards)


def _not_found(missing: list[str]) -> DatasetError:
    count = f"{len(missing):,} files do" if len(missing) > 1 else "This does"
    return DatasetError(f"{count} not exist: {listed(missing, 20)}. Check the path.")


async def _described_shards(
    storage: Storage, shards: list[Entry], missing: list[str], allow_missing: bool
) -> Shards:
    async def describe(shard: Entry) -> Entry | None:
        if allow_missing and shard.size is None:
            return await storage.stat(shard.url)
        return await _described(storage, shard)

    entries = await patterns.for_each(describe, shards)
    gone = [shard.url for shard, entry in zip(shards, entries, strict=True) if entry is None]
    if unsized := [entry.url for entry in entries if entry and entry.size is None]:
        raise DatasetError(
            f"The server gives no size for {listed(unsized, 3)}, and a Dataset reads ranges of a "
            "shard. mmload.Stream reads it from front to back."
        )
    return Shards([entry for entry in entries if entry], missing + gone)


def _without_listed_litter(
    storage: Storage, sources: Sequence[str], matches: list[patterns.Match], root: str | None
) -> list[tuple[str, patterns.Match]]:
    """Pair sources with their matches, less the litter that a list from `Path.rglob` has."""
    root = root or urls.common_folder(list({match.root for match in matches}))
    kept, litter = [], []
    for source, match in zip(sources, matches, strict=True):
        # Folders, patterns and shards are named on purpose, wherever they lie.
        files = (each for each in match.entries if each.url == source and not each.is_folder)
        path = urls.below(root, source) or ""
        if names.is_litter(path) and any(not _is_shard(storage, file) for file in files):
            litter.append(source)
        else:
            kept.append((source, match))
    if not kept:
        raise DatasetError(f"Hidden files are never samples. Rename them: {listed(litter)}.")
    if hidden := [url for url in litter if not urls.file_name(url).startswith(names.INDEX_PREFIX)]:
        _log.warning("Listed files that are hidden are left out: %s", listed(hidden))
    return kept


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
            raise CompressedShardError(
                f"{shown(shard.url)} is compressed, so its samples cannot be read in any order. "
                "Decompress it to a .tar, or read it from front to back with mmload.Stream. If it "
                "is no shard, name the other files with a glob."
            )
    if other_files:
        raise DatasetError(
            f"The source mixes shards, such as {shown(shards[0].url)}, with other files: "
            f"{listed(other_files, 3)}. Name one kind only, as in 'folder/*.tar'."
        )


async def _manifests(
    storage: Storage, sources: Sequence[str], matches: list[patterns.Match], files: list[Entry]
) -> Manifests | None:
    """Return the files as manifests, unless some are of another kind or they describe media."""
    in_folder = any(entry.is_folder for match in matches for entry in match.entries)

    def is_marker(file: Entry) -> bool:  # Spark leaves `_SUCCESS` beside its Parquet files.
        return in_folder and urls.file_name(file.url).startswith("_")

    if not all(format_of(file.url) or is_marker(file) for file in files):
        return None
    if not (files := [file for file in files if format_of(file.url)]):
        return None
    by_format = {format_of(entry.url): entry.url for entry in files}
    if in_folder and by_format.keys() != {"Parquet"}:
        return None
    if len(by_format) > 1:
        raise DatasetError(
            f"The source mixes kinds of manifest: {listed(by_format.values())}. Name one kind "
            'only or, if each file is a sample, pass key="last_dot".'
        )
    is_named_alone = [files[0].url] == list(sources)
    may_be_samples = "JSON" in by_format and not is_named_alone
    if may_be_samples and await _lies_beside_media(storage, files[0]):
        return None
    entries = await patterns.for_each(
        lambda file: _described(storage, file), sorted(files) if in_folder else files
    )
    return Manifests(entries, may_be_samples)


async def _lies_beside_media(storage: Storage, file: Entry) -> bool:
    """Tell whether `a.json` has a neighbour such as `a.jpg`, where the folder can be listed."""
    stem, neighbours = urls.file_name(file.url).rpartition(".")[0], []
    with contextlib.suppress(StorageError):
        if not urls.is_web(file.url):
            listing = await storage.list(urls.parent(file.url), depth=1)
            neighbours = [urls.file_name(entry.url) for entry in listing]
    return any(
        storage.registry.modalities_of(urls.file_extension(name)) - {"json", "text"}
        for name in neighbours
        if stem in (name, name.rpartition(".")[0])
    )


async def _described(storage: Storage, file: Entry) -> Entry:
    """Return an entry with its size and version, which a listing may have left out."""
    entry = file if file.size is not None else await storage.stat(file.url)
    if entry is None:
        raise DatasetError(f"{shown(file.url)} is a broken link, or was just removed.")
    return entry


async def _loose_files(
    storage: Storage,
    found: list[tuple[str, list[Entry]]],
    files: list[Entry],
    folders: set[str],
    root: str | None,
) -> LooseFiles:
    """Choose the root and the classes. `folders` are those that the sources name or match.

    A class is the first folder below the file's own source or, if no source has any, below the
    root. So `["train", "val"]` has the classes inside those two, and `["cats", "dogs"]` has those.
    """
    common = root or urls.common_folder(list({own for own, _ in found}))
    nested = root is None and any(_first_folder(own, e) for own, entries in found for e in entries)
    names_by_url: dict[str, str] = {}
    homes = set()  # The folders that hold class folders.
    for own_root, entries in found:
        home = own_root if nested else common
        for entry in entries:
            if urls.below(common, entry.url) is None:
                raise DatasetError(f"{shown(entry.url)} is not below root={shown(common)!r}.")
            if name := _first_folder(home, entry):
                homes.add(home)
            if name or entry.url not in names_by_url:  # Globs may overlap.
                names_by_url[entry.url] = sys.intern(name)
    listings = [await storage.list(home, depth=1) for home in homes & folders]
    folders = folders | {entry.url for top in listings for entry in top if entry.is_folder}
    classes = (urls.file_name(folder) for folder in folders if urls.parent(folder) in homes)
    return LooseFiles(common, files, names_by_url, [c for c in classes if not names.is_litter(c)])


def _first_folder(root: str, file: Entry) -> str:
    folder, slash, _ = (urls.below(root, urls.split_query(file.url)[0]) or "").partition("/")
    return folder if slash else ""
