"""`ShardIndex`, which lists the samples of one shard, and its stored format."""

import array
import dataclasses
import itertools
import json
import struct
import sys
import zlib
from collections.abc import Iterable, Sequence
from typing import Self

import numpy as np

from mmload.dataset import names
from mmload.dataset.arrays import Integers, Strings, narrowed
from mmload.dataset.digests import digest
from mmload.dataset.identity import plain_path
from mmload.dataset.records import FileRecords
from mmload.dataset.table import Record
from mmload.plugin.adapter import Entry
from mmload.plugin.container import Member
from mmload.storage import urls
from mmload.storage.location import Location, Locations

FORMAT_VERSION = 1

# Stored as this preamble, a JSON header, the columns that it lists, and a CRC-32 of all of those.
# The CRC starts from that of an owner, which is not stored. A shareable index has none.
_PREAMBLE = struct.Struct("<8sII")  # Magic, format version, length of the header.
_MAGIC = b"mmloadix"


@dataclasses.dataclass(frozen=True, slots=True)
class ShardIndex:
    """One shard's samples, as columns.

    Sample `n` has the members from `first_members[n]` up to `first_members[n + 1]`.
    """

    keys: Strings
    first_members: Integers
    part_names: tuple[str, ...]
    part_numbers: Integers
    offsets: Integers
    sizes: Integers

    @classmethod
    def of(cls, batches: Iterable[Sequence[Member]], rule: names.KeyRule, url: str) -> Self:
        """Index a shard's members. They come in batches, so that no Python runs for each one."""
        offsets, sizes = array.array("Q"), array.array("Q")

        def paths_in(batch: Sequence[Member]) -> Sequence[str]:
            paths, starts, lengths = zip(*batch, strict=True)
            joined = "/" + "/".join(paths)
            if "/__" in joined or names.is_ignored(joined):
                kept = [*map(belongs_to_a_sample, paths)]
                paths, starts, lengths = (
                    (*itertools.compress(each, kept),) for each in (paths, starts, lengths)
                )
            offsets.fromlist([*starts])
            sizes.fromlist([*lengths])
            return paths

        grouped = names.group(itertools.chain.from_iterable(map(paths_in, batches)), rule, url)
        return cls(
            grouped.keys,
            grouped.first_files,
            grouped.part_names,
            grouped.part_numbers,
            narrowed(np.asarray(offsets)[grouped.positions]),
            narrowed(np.asarray(sizes)[grouped.positions]),
        )

    def __len__(self) -> int:
        return len(self.keys)

    def record(self, shard: Entry, root: str, sample: int) -> Record:
        """Look up one sample. `records_of` is faster for many."""
        parts = {}
        for member in range(self.first_members.item(sample), self.first_members.item(sample + 1)):
            start, name = self.offsets.item(member), self.part_names[self.part_numbers.item(member)]
            parts[name] = Location(shard.url, start, start + self.sizes.item(member), shard.version)
        return Record(self.keys[sample], parts, shard.url, root)

    def fingerprint(self, url: str) -> str:
        """Return a digest of the shard's file name and keys, which a copy elsewhere shares."""
        return digest(urls.file_name(plain_path(url)), len(self), self.keys.prefix, self.keys.text)

    def to_bytes(self, owner: bytes = b"") -> bytes:
        """Serialise the index. The checksum covers `owner`, which `from_bytes` must repeat."""
        key_text = np.frombuffer(self.keys.text, np.uint8)
        members = (self.first_members, self.part_numbers, self.offsets, self.sizes)
        columns = (key_text, self.keys.bounds, *members)
        header = {
            "key_prefix": self.keys.prefix,
            "parts": self.part_names,
            "columns": [(column.itemsize, len(column)) for column in columns],
        }
        text = json.dumps(header).encode()
        data = _PREAMBLE.pack(_MAGIC, FORMAT_VERSION, len(text)) + text
        data += b"".join(column.astype(f"<u{column.itemsize}").tobytes() for column in columns)
        return data + zlib.crc32(data, zlib.crc32(owner)).to_bytes(4, "little")

    @classmethod
    def from_bytes(cls, data: bytes, owner: bytes = b"") -> Self:
        """Parse a stored index.

        Raises:
            ValueError: The data is damaged, has another `owner`, or is of a later format version.
        """
        body, checksum = data[:-4], int.from_bytes(data[-4:], "little")
        if len(body) < _PREAMBLE.size or zlib.crc32(body, zlib.crc32(owner)) != checksum:
            raise ValueError("it is damaged")
        magic, version, header_length = _PREAMBLE.unpack_from(body)
        if (magic, version) != (_MAGIC, FORMAT_VERSION):
            raise ValueError(f"it has format version {version}, which needs a newer mmload")
        try:
            index = cls._parsed(body, _PREAMBLE.size + header_length)
            if index._is_consistent():
                return index
        except (LookupError, OverflowError, RecursionError, TypeError, ValueError):
            pass
        raise ValueError("it is damaged")

    @classmethod
    def _parsed(cls, body: bytes, position: int) -> Self:
        header = json.loads(body[_PREAMBLE.size : position])
        columns = []
        for width, length in header["columns"]:
            columns.append(np.frombuffer(body, f"<u{width:d}", length, position).copy())
            position += width * length
        key_text, key_bounds, first_members, *members = columns
        keys = Strings(sys.intern(header["key_prefix"]), key_text.tobytes(), key_bounds)
        return cls(keys, first_members, tuple(map(sys.intern, header["parts"])), *members)

    def _is_consistent(self) -> bool:
        """Tell whether every sample can be looked up. A valid checksum does not guarantee that."""
        members, text = len(self.offsets), self.keys.text
        text.decode("utf-8", "surrogatepass")
        return (
            len(self.first_members) == len(self.keys.bounds)
            and len(self.part_numbers) == len(self.sizes) == members
            and _divides(self.keys.bounds, len(text), np.less_equal)
            and _divides(self.first_members, members, np.less)
            and not np.any(self.part_numbers >= len(self.part_names))
            # No key starts within a character.
            and not np.any(np.frombuffer(text + b"\0", np.uint8)[self.keys.bounds] >> 6 == 0b10)
        )


def records_of(samples: Iterable[tuple[Entry, str, ShardIndex, int]]) -> FileRecords:
    """Look up samples, each given as a shard, its root, its index and a number in that.

    A shuffled batch has few samples from any one shard, so this is one loop that calls no Python.
    """
    keys, places, roots, counts, parts = [], list[str | None](), [], [], []
    urls, starts, stops, versions = [], [], [], []
    for (url, _, version, _), root, index, sample in samples:
        first, stop = index.first_members.item(sample), index.first_members.item(sample + 1)
        for member in range(first, stop):
            parts.append(index.part_names[index.part_numbers.item(member)])
            urls.append(url)
            starts.append(start := index.offsets.item(member))
            stops.append(start + index.sizes.item(member))
            versions.append(version)
        own = index.keys
        rest = own.text[own.bounds.item(sample) : own.bounds.item(sample + 1)]
        keys.append(own.prefix + rest.decode("utf-8", "surrogatepass"))
        places.append(url)
        roots.append(root)
        counts.append(stop - first)
    files = Locations(urls, starts, stops, versions)
    return FileRecords(keys, places, roots, [None] * len(keys), counts, parts, files)


def _divides(bounds: Integers, total: int, in_order: np.ufunc) -> bool:
    return bool(bounds[0] == 0 and bounds[-1] == total and in_order(bounds[:-1], bounds[1:]).all())


def belongs_to_a_sample(name: str) -> bool:
    """Tell whether a member is data, and not an ignored file or WebDataset's `__metadata__`."""
    top = name.partition("/")[0]
    return not (names.is_ignored(name) or (top.startswith("__") and top.endswith("__")))
