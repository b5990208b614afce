"""The table of a dataset of loose files."""

import itertools
from collections.abc import Sequence

import numpy as np

from mmload.dataset import names
from mmload.dataset.arrays import Strings, chunks, compact
from mmload.dataset.class_folders import LooseFiles
from mmload.dataset.digests import digest
from mmload.dataset.records import FileRecords
from mmload.dataset.table import FolderLabel, Record, Table
from mmload.order.permutation import Indices
from mmload.plugin.registry import Registry
from mmload.storage import urls
from mmload.storage.location import Locations
from mmload.storage.storage import Storage


class FileTable(Table):
    """A table of loose files. Files whose paths are equal up to a dot form one sample.

    A sample in a class folder also has the part `label`.
    """

    def __init__(self, found: LooseFiles, rule: names.KeyRule, storage: Storage) -> None:
        """This empties `found.files`, whose entries take more memory than everything else."""
        self.root = found.root
        self._base = found.root if found.root in ("", "/") else f"{found.root}/"
        addresses, start = [file.url for file in found.files], len(self._base)
        versions = [file.version for file in found.files]
        found.files.clear()
        order = _folder_by_folder(addresses)
        rests = [addresses[number][start:] for number in order.data]  # After the base.
        del addresses
        paths = self._paths(rests)
        self._rule = _exact_rule(rule, paths, storage.registry)
        grouped = names.group(paths, self._rule, found.root)
        keys = _stems(paths, grouped) if self._rule == "extension" else grouped.keys.joined()
        del paths
        self._first_files, self._part_names = grouped.first_files, grouped.part_names
        rests, order = [rests[n] for n in grouped.positions.data], order[grouped.positions]
        self._rests = Strings.taking(rests)
        self._versions = (
            Strings.taking([versions[n] or "" for n in order.data]) if any(versions) else None
        )
        self.has_remote_files = not (self._base + self._rests.prefix).startswith("/")

        sample_classes = [found.classes[n] for n in order[self._first_files[:-1]].data]
        self.classes = sorted({*sample_classes, *found.class_folders} - {""})
        self._labels = [None, *itertools.starmap(FolderLabel, enumerate(self.classes))]
        numbers = {name: number for number, name in enumerate(["", *self.classes])}
        self._class_numbers = compact(map(numbers.__getitem__, sample_classes))  # 0 for none.
        self._fingerprint = digest("files", keys, *self.classes)
        if archives := storage.access.archives:
            first_files = self._rests.take(self._first_files[:-1].astype(np.int64))
            self.zip_positions = compact(
                archives.zip_positions(self._base + rest for rest in first_files)
            )

    def __len__(self) -> int:
        return len(self._class_numbers)

    def record(self, number: int) -> Record:
        (record,) = self.take(np.array([number]))
        return record

    def take(self, numbers: Indices) -> FileRecords:
        firsts = self._first_files[numbers].astype(np.int64)
        counts = self._first_files[numbers + 1].astype(np.int64) - firsts
        ends = counts.cumsum()
        files = (firsts + counts - ends).repeat(counts) + np.arange(counts.sum())
        rests = self._rests.take(files)
        keys, part_names = names.split_names(self._paths(rests), self._rule)
        versions = self._versions.take(files) if self._versions else [""] * len(rests)
        return FileRecords(
            keys=[keys[end - 1] for end in ends.tolist()],
            places=[self.root or None] * len(numbers),
            roots=[self.root or "/"] * len(numbers),
            labels=[self._labels[number] for number in self._class_numbers[numbers].tolist()],
            counts=counts.tolist(),
            names=[*map(str.lower, part_names)],
            files=Locations(
                urls=[self._base + rest for rest in rests],
                starts=[0] * len(rests),
                stops=[None] * len(rests),
                versions=[version or None for version in versions],
            ),
        )

    def keys(self, numbers: Indices) -> list[str]:
        paths = self._paths(self._rests.take(self._first_files[numbers].astype(np.int64)))
        return names.split_names(paths, self._rule)[0]

    def fingerprint(self) -> str:
        return self._fingerprint

    def _find_part_names(self) -> Sequence[str]:
        return (*self._part_names, "label") if self.classes else self._part_names

    def _paths(self, rests: list[str]) -> list[str]:
        """Return the paths without their queries, which signed URLs have."""
        if not any("?" in "".join(chunk) for chunk in chunks(rests)):
            return rests
        return [urls.split_query(self._base + rest)[0][len(self._base) :] for rest in rests]


def _exact_rule(rule: names.KeyRule, paths: list[str], registry: Registry) -> names.Rule:
    """Take `nii.gz` for one extension, unless a plugin decodes the extension `gz` itself."""
    may_join = rule == "last_dot" and not registry.modalities_of("gz")
    return "extension" if may_join and names.has_gzipped_parts(paths) else rule


def _stems(paths: list[str], grouped: names.Grouping) -> str:
    """Return the path of each sample's first file, up to its last dot.

    Saved states hold a digest of these paths, even where the keys end at an earlier dot.
    """
    firsts = grouped.positions[grouped.first_files[:-1]]
    return "\0".join(paths[number].rpartition(".")[0] for number in firsts.data)


def _folder_by_folder(paths: list[str]) -> Indices:
    """Return the order in which ImageFolder has these files: "a/z" comes before "a b/c"."""
    keys = [path.replace("/", "\0") for path in paths]
    return np.array(sorted(range(len(keys)), key=keys.__getitem__), np.int64)
