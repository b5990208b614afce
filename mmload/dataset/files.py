"""Samples that are loose files."""

import itertools
import warnings
from collections.abc import Sequence
from typing import Any

import numpy as np

from mmload.dataset import names
from mmload.dataset.arrays import Strings, compact
from mmload.dataset.class_folders import LooseFiles
from mmload.dataset.digests import digest
from mmload.dataset.table import FolderLabel, Record, Table, new_record
from mmload.errors import listed
from mmload.order.permutation import Indices
from mmload.storage import urls
from mmload.storage.location import new_location


class FileTable(Table):
    """Files that share a path up to a dot are one sample, labelled by its class folder."""

    def __init__(self, found: LooseFiles, rule: names.KeyRule) -> None:
        self._root = root = found.root
        self._rule = rule
        # Folder by folder, as ImageFolder sorts: "a/z" comes before "a b/c".
        files = sorted(found.files, key=lambda file: file.url.replace("/", "\0"))
        grouped = names.group((self._path(file.url) for file in files), rule, root)
        files = [files[position] for position in grouped.positions.data]
        self._first_files, self._part_names = grouped.first_files, grouped.part_names
        self._urls = Strings.taking([file.url for file in files])
        self._versions = Strings.taking([file.version or "" for file in files])
        self.has_remote_files = not self._urls.prefix.startswith("/")
        self._has_versions = any(file.version for file in files)

        sample_classes = [found.classes[files[first].url] for first in self._first_files[:-1].data]
        self.classes = sorted({*sample_classes, *found.class_folders} - {""})
        self._labels = [FolderLabel(number, name) for number, name in enumerate(self.classes)]
        numbers = {name: number for number, name in enumerate(["", *self.classes])}
        self._class_numbers = compact(numbers[name] for name in sample_classes)  # 0 for none.
        self._fingerprint = digest("files", "\0".join(grouped.keys), *self.classes)
        _warn_if_numbers_mislead(self.classes)

    def __len__(self) -> int:
        return len(self._class_numbers)

    def record(self, number: int) -> Record:
        return self.take(np.array([number]))[0]

    def take(self, numbers: Indices) -> list[Record]:
        records, place, labels = [], self._root or None, self._labels
        below = len(self._root) + (self._root not in ("", "/"))
        firsts = self._first_files[numbers].astype(np.int64)
        counts = self._first_files[numbers + 1].astype(np.int64) - firsts
        files = np.repeat(firsts + counts - counts.cumsum(), counts) + np.arange(counts.sum())
        versions = self._versions.take(files) if self._has_versions else itertools.repeat("")
        found = zip(self._urls.take(files), versions, strict=False)
        for count, number in zip(
            counts.tolist(), self._class_numbers[numbers].tolist(), strict=True
        ):
            parts: dict[str, Any] = {}
            for url, version in itertools.islice(found, count):
                path = self._path(url) if "?" in url else url[below:]
                key, part = names.split_name(path, self._rule)
                parts[part.lower()] = new_location((url, 0, None, version or None, False, None))
            if number:
                parts.setdefault("label", labels[number - 1])
            records.append(new_record((key, parts, place, "/", None, False, None, None)))
        return records

    def fingerprint(self) -> str:
        return self._fingerprint

    def _find_part_names(self) -> Sequence[str]:
        return (*self._part_names, "label") if self.classes else self._part_names

    def _path(self, url: str) -> str:
        return urls.below(self._root, urls.split_query(url)[0] if "?" in url else url) or url


def _warn_if_numbers_mislead(classes: Sequence[str]) -> None:
    if not all(name.isdecimal() for name in classes):
        return
    by_value = sorted(classes, key=int)
    if by_value != classes:
        name = next(name for name, own in zip(classes, by_value, strict=True) if name != own)
        warnings.warn(
            f"Class folders are sorted as text, as ImageFolder sorts them ({listed(classes)}), so "
            f"folder {name} is label {classes.index(name)}, not {name}. To make each folder's "
            f"number its label, use Label(classes=range({int(by_value[-1]) + 1})).",
            stacklevel=5,
        )
