"""The grouping of an archive's members into samples, as they are read."""

import logging
from collections import OrderedDict, deque
from collections.abc import Iterable, Iterator
from typing import BinaryIO, cast

from mmload.dataset import names
from mmload.dataset.shard_index import belongs_to_a_sample
from mmload.dataset.stream.forward_file import ForwardFile
from mmload.dataset.stream.item import Item
from mmload.dataset.table import Record
from mmload.plugin.container import Container, Member
from mmload.plugin.limits import Limits

_log = logging.getLogger("mmload")

_KEPT_FOR_LINKS = 2**24
_COST_OF_KEEPING = 256  # So that empty members count too.
_SAMPLES_HELD_BACK, _BYTES_HELD_BACK = 256, 2**23


def items_in(
    file: ForwardFile, container: Container, rule: names.KeyRule, url: str, limits: Limits
) -> Iterator[Item]:
    """Yield a shard's samples. Raise if it is unfit to be streamed."""
    samples = _samples(file, container._members(cast(BinaryIO, file), limits), rule, limits)
    return _held_back(
        Item(Record(key, parts, url, holds_files=True), number, sum(map(len, parts.values())))
        for number, (key, parts) in enumerate(samples)
    )


def _held_back(items: Iterable[Item]) -> Iterator[Item]:
    """Delay the samples, so that a misplaced member is found before its partial sample is used."""
    held: deque[Item] = deque()
    size = 0
    for item in items:
        held.append(item)
        size += item.size
        while len(held) > _SAMPLES_HELD_BACK or size > _BYTES_HELD_BACK:
            size -= held[0].size
            yield held.popleft()
    while held:
        yield held.popleft()


def _samples(
    file: ForwardFile, members: Iterable[Member], rule: names.KeyRule, limits: Limits
) -> Iterator[tuple[str, dict[str, bytes]]]:
    contents = _Contents(file)
    seen: set[str] = set()
    key, size, unnamed, left_out = "", 0, 0, ""
    parts: dict[str, bytes] = {}
    for member in members:
        own_key, part = names.split_name(member.name, rule)
        if not (belongs := belongs_to_a_sample(member.name)) or not part:
            _check_size(member.size, member, limits)  # Even to pass over it, it must be unpacked.
            unnamed += belongs
            left_out = member.name if belongs or not unnamed else left_out
            continue
        if own_key != key or not parts:
            if own_key in seen:
                raise ValueError(
                    f"the members of sample {own_key!r} are not adjacent: {member.name!r} comes "
                    f"after sample {key!r}. Pack it with `tar --sort=name`, or read it "
                    "uncompressed with mmload.Dataset, which takes any order."
                )
            if parts:
                yield key, parts
            key, parts, size = own_key, {}, 0
            seen.add(key)
        if (part := part.lower()) in parts:
            raise ValueError(
                f"{member.name!r} occurs twice, in this or another letter case, so sample {key!r} "
                f"has two parts {part!r}. Remove or rename one."
            )
        _check_size(size := size + member.size, member, limits)
        parts[part] = contents.of(member)
    if parts:
        yield key, parts
    if unnamed:
        message = "%s: %d files have no extension, so they belong to no sample, such as %r."
        _log.warning(message, file.name, unnamed, left_out)
    elif left_out and not seen:
        _log.warning("%s has only hidden files, so no samples.", file.name)


def _check_size(size: int, member: Member, limits: Limits) -> None:
    """Check a sample's size so far. A stream holds all its members, wanted or not."""
    if size > limits.file_size:
        limits.check("file_size", size, f"with {member.name!r}, its sample")


class _Contents:
    """A reader of members' bytes. It keeps the latest, since a hard link points back at them."""

    def __init__(self, file: ForwardFile) -> None:
        self._file = file
        self._kept: OrderedDict[int, bytes] = OrderedDict()  # By offset.
        self._size = 0

    def of(self, member: Member) -> bytes:
        if not member.size:
            return b""
        if member.offset in self._kept:
            self._kept.move_to_end(member.offset)
            return self._kept[member.offset]
        if member.offset < self._file.tell():
            raise ValueError(
                f"{member.name!r} is a link to bytes that a stream has left behind. Pack it with "
                "`tar --hard-dereference`, or read it uncompressed with mmload.Dataset."
            )
        self._file.seek(member.offset)
        if len(data := self._file.read(member.size)) < member.size:
            raise ValueError(f"it is cut short, inside {member.name!r}. Fetch it again.")
        self._kept[member.offset] = data
        self._size += len(data) + _COST_OF_KEEPING
        while self._size > _KEPT_FOR_LINKS:
            self._size -= len(self._kept.popitem(last=False)[1]) + _COST_OF_KEEPING
        return data
