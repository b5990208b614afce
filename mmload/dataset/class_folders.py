"""Class folders: the choice of a root for some loose files, and of a class for each file."""

import dataclasses
import sys

from mmload.dataset import names
from mmload.errors import DatasetError, shown
from mmload.plugin.adapter import Entry
from mmload.storage import urls
from mmload.storage.storage import Storage


@dataclasses.dataclass(frozen=True)
class LooseFiles:
    """Files below a root. `classes` gives, by URL, the name of each one's class folder or `""`.

    `class_folders` also has the empty ones, so that they shift no label.
    """

    root: str
    files: list[Entry]
    classes: dict[str, str]
    class_folders: list[str]


async def classified(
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
