"""Finds the shards that some paths or URLs stand for."""

import re
from collections.abc import Sequence

from mmload.dataset import names
from mmload.dataset.manifests.formats import format_of
from mmload.errors import DatasetError, listed, shown
from mmload.plugin.adapter import Entry
from mmload.plugin.container import Container
from mmload.storage import patterns, urls
from mmload.storage.storage import Storage

_SHORT_FOR_TAR = re.compile(r"\.(tgz|tbz2?|txz|tzst)$")
_COMPRESSION = re.compile(r"\.(gz|bz2|xz|zstd?)$")


def container_by_name(storage: Storage, url: str) -> Container | None:
    name = _COMPRESSION.sub("", _SHORT_FOR_TAR.sub(".tar", urls.file_name(url).lower()))
    return storage.registry.container_for(urls.file_extension(name))


async def find_shards(storage: Storage, sources: Sequence[str]) -> tuple[list[Entry], list[str]]:
    """Return the shards in order, and the names that are spelled out but do not exist.

    In a folder, shards are told by their names. Elsewhere they may have any, unless others have
    a shard's: then a file without one is more likely a stray than a shard.
    """
    matches = await patterns.for_each(lambda source: patterns.match(storage, source), sources)
    shards: list[Entry] = []
    for source, match in zip(sources, matches, strict=True):
        found = await _files_of(storage, source, match)
        if not found and not match.missing:
            raise DatasetError(
                f"{shown(source)} matches no shards. Check the path. For loose files or a "
                "manifest, use mmload.Dataset."
            )
        named = [file.url for file in found if container_by_name(storage, file.url)]
        if 0 < len(named) < len(found):
            others = (file.url for file in found if not container_by_name(storage, file.url))
            raise DatasetError(
                f"The source mixes shards, such as {shown(named[0])}, with other files: "
                f"{listed(others, 3)}. Name the shards only, as in 'folder/*.tar.gz'."
            )
        if manifest := next((file.url for file in found if format_of(file.url)), None):
            raise DatasetError(
                f"{shown(manifest)} is a manifest, and a Stream reads shards. Read it with "
                "mmload.Dataset, or give Stream an iterable of its rows as dicts."
            )
        shards += found
    entries = await patterns.for_each(lambda shard: _described(storage, shard), shards)
    missing = [name for match in matches for name in match.missing]
    missing += [shard.url for shard, entry in zip(shards, entries, strict=True) if not entry]
    return [entry for entry in entries if entry], missing


async def _described(storage: Storage, file: Entry) -> Entry | None:
    """Add the size and version, which a listing may have left out. A broken link gives `None`."""
    return file if file.size is not None or urls.is_web(file.url) else await storage.stat(file.url)


async def _files_of(storage: Storage, source: str, match: patterns.Match) -> list[Entry]:
    files = []
    for entry in match.entries:
        if entry.is_folder:
            inside = await storage.list(entry.url, depth=1)
            files += sorted(
                e for e in inside if not e.is_folder and container_by_name(storage, e.url)
            )
        else:
            files.append(entry)
    paths = ((file, urls.below(match.root, file.url) or "") for file in files)
    return [
        file
        for file, path in paths
        if file.url == source or not (names.is_litter(path) or names.is_paperwork(path))
    ]
