"""The `Image` field's reader, which hands a chunk's JPEGs to the native core in one call."""

import functools
import sys
import time
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from mmload import native
from mmload.fields.context import Decoded, picture_key
from mmload.fields.image import colour
from mmload.fields.image.decoding import Picture
from mmload.fields.parts import (
    PartsByRow,
    locations_in,
    models_of,
    only_part,
    plain_contents,
    without,
)
from mmload.fields.reader import Chunk, Reader
from mmload.fields.selection import Part
from mmload.fields.tensors import NDArray
from mmload.pipeline.meters import set_current_keys
from mmload.plugin.extensions import extension_of
from mmload.plugin.registry import Registry
from mmload.storage.location import Location
from mmload.storage.zip_member import ZipMember, intact_extents

if TYPE_CHECKING:
    from mmload.fields.image.field import Image

#: How many whole pictures are decoded before they are cropped. They fill the core's lanes twice.
WHOLE_AT_ONCE = 8

_DONE = native.Status.DONE
_MAGIC = b"\xff\xd8\xff"
_SLOW_READ = 3e-4  # Seconds for a file. The page cache and a local SSD take less.
_SLOW_CHECK = 1e8  # Bytes a second, for a file in a zip.
_MOST_DELAY = 0.05  # Seconds. A shorter delay may have been a wait for a core, and not the disk.

#: By row: a JPEG's bytes, or else the `Location` that the core is to read.
_Jpegs = dict[int, Any]


class JpegReader(Reader):
    """Has the native core do what the built-in JPEG decoder and local adapter would have done.

    The core writes straight into the batch if nothing else is to be done to the pixels. Otherwise
    they go on through the loop over samples, as do the files that the core declines.
    """

    _field: "Image"

    def __init__(self, field: "Image", name: str, registry: Registry) -> None:
        super().__init__(field, name, registry)
        decoder = registry.built_in_decoder("image", "jpeg")

        @functools.lru_cache(1024)
        def may_decode(name: str) -> bool:
            is_claimed = registry.may_precede(decoder, extension_of(name), _MAGIC)
            return not (is_claimed or name.lower().endswith(".gz"))

        @functools.lru_cache(1024)
        def may_read(name: str) -> bool:
            return may_decode(name) and extension_of(name) in decoder.extensions

        self._may_decode = lambda part: may_decode(part.extension)
        self._may_read = lambda part: part.keep_as is None and may_read(part.extension)
        self._reads_files = registry.is_built_in(registry.adapter_for("file"))
        self._delay = 0.0  # The seconds by which reading has fallen behind a fast disk.

    def locations(self, parts: PartsByRow) -> list[Location]:
        """Leave out the local JPEGs that the core reads itself. A cache may want the bytes."""
        if not self._reads_files:
            return locations_in(parts)
        own = {
            row
            for row, at in plain_contents(parts, self._may_read).items()
            if type(at) is Location
            and at.url.startswith("/")
            and not (type(at.version) is ZipMember and at.version.is_deflated)
        }
        return locations_in(without(parts, own))

    def load(
        self, chunk: Chunk, parts: PartsByRow, values: list[Any], stack: NDArray | None
    ) -> None:
        jpegs = {
            row: file
            for row, file in chunk.files(parts, self._may_decode).items()
            if type(file) is Location or (type(file) is bytes and file[:3] == _MAGIC)
        }
        others = without(parts, jpegs)
        self._check_members(jpegs)
        jpegs = _by_shard(jpegs)
        while jpegs:  # A call stops early to bound its memory, so large photos take several.
            chunk.check_open()
            rest: dict[int, list[Part]] = {}
            for row, picture in self._decode(chunk, parts, jpegs, stack).items():
                del jpegs[row]
                if stack is not None and picture is stack:
                    values[row] = stack
                else:
                    part = only_part(parts, row)
                    rest[row] = [part if picture is None else part._replace(content=picture)]
            if unread := [each for each in locations_in(rest) if each not in chunk.fetched]:
                chunk.fetched |= chunk.storage.fetch_local(unread)
            self._load_rest(chunk, rest, values, stack)
        self._load_rest(chunk, others, values, stack)

    def _load_rest(
        self, chunk: Chunk, parts: PartsByRow, values: list[Any], stack: NDArray | None
    ) -> None:
        """Crop the pictures that are decoded already in one call, and loop over the other rows."""
        field = self._field
        if parts and stack is not None and field._normalizer.is_native and not field._follows:
            pictures: dict[int, Any] = {
                row: content.value if type(content) is Decoded else content
                for row, content in chunk.files(parts).items()
                if type(content) is Decoded
                or (type(content) is Picture and self._may_crop(only_part(parts, row)))
            }
            for is_cropped in {picture.is_cropped for picture in pictures.values()}:
                alike = {row: p for row, p in pictures.items() if p.is_cropped == is_cropped}
                self._crop(chunk, alike, is_cropped, stack)
            for row in pictures:
                values[row] = stack
            parts = without(parts, pictures)
        super().load(chunk, parts, values, stack)

    def _may_crop(self, part: Part) -> bool:
        """Tell whether a picture need not go to the loop over samples, to be kept or refused."""
        height, width = map(max, part.content.pixels.shape, self._field._geometry.size or ())
        return part.keep_as is None and 3 * height * width <= part.limits.decoded_size

    def _check_members(self, jpegs: _Jpegs) -> None:
        """Check the CRCs of the files that are stored in local zips, and point the core at them."""
        unread = {row: file.version for row, file in jpegs.items() if type(file) is Location}
        if members := {row: each for row, each in unread.items() if type(each) is ZipMember}:
            start = time.perf_counter()
            extents = intact_extents(members)
            slow = sum([_SLOW_READ + member.size / _SLOW_CHECK for member in members.values()])
            self._note_reading(time.perf_counter() - start, slow)
            for row in members:  # The core declines an empty file, and Python then says why.
                jpegs[row] = extents.get(row, b"")

    def _note_reading(self, seconds: float, slow: float) -> None:
        """Leave the files to the read stage, which reads ahead, once the disk has proved slow."""
        self._delay = max(self._delay + seconds - slow, 0)
        if self._delay > _MOST_DELAY:
            self._reads_files = False

    def _crop(
        self, chunk: Chunk, pictures: dict[int, Picture], is_cropped: bool, stack: NDArray
    ) -> None:
        """Write the views of whole pictures into the batch, or flip those that are cropped."""
        field, geometry, progress = self._field, self._field._geometry, native.core.Progress()
        seeds, views = self._seeds(chunk, pictures), field._views or 1
        view_seeds = field._view_seeds(np.array(list(seeds.values()), np.uint64))
        with chunk.storage.scheduler.on_close(progress.cancel):
            native.core.crop_pictures(
                [picture.pixels for picture in pictures.values() for _ in range(views)],
                np.transpose(view_seeds).ravel().tolist(),
                geometry._replace(resize=None) if is_cropped else geometry,
                field._resizer.style(stack.shape[-3], field._normalizer),
                progress,
                np.moveaxis(stack, -3, -1),
                [row * views + view for row in pictures for view in range(views)],
            )
        chunk.check_open()
        for row, picture in pictures.items() if field._is_followed else ():
            chunk.notes[row].crops[self._name] = field._views_of(picture.source, seeds[row])

    def _decode(
        self, chunk: Chunk, parts: PartsByRow, jpegs: _Jpegs, stack: NDArray | None
    ) -> dict[int, Picture | NDArray | None]:
        """Make one call. Return each row that it tried, with its picture, `stack` or `None`."""
        field, size = self._field, self._field._geometry.size
        is_shared = len(field._peers) > 1 and any(chunk.notes[row].pictures for row in jpegs)
        needs_whole = is_shared or field._views or field._follows
        rows = list(jpegs)[: WHOLE_AT_ONCE if needs_whole else None]
        files, models = [jpegs[row] for row in rows], models_of(parts, rows)
        channels = colour.CHANNELS[field._decoding.mode]
        out, is_direct = None, False
        if size and not needs_whole and {part.keep_as for part in models} == {None}:
            if stack is not None and field._normalizer.is_native:
                out, is_direct = stack.transpose(0, 2, 3, 1), True
            else:
                out = np.empty((len(rows), *size, channels), np.uint8)

        seeds = self._seeds(chunk, rows)
        progress, start = native.core.Progress(), time.perf_counter()
        set_current_keys(_CurrentKey(chunk.keys, rows, progress))
        with chunk.storage.scheduler.on_close(progress.cancel):
            statuses, plans, whole, seconds_reading = native.core.decode_jpegs(
                files,
                list(seeds.values()),
                field._geometry,
                field._resizer.style(channels, field._normalizer),
                field._exif,
                self._limits(models),
                progress,
                out,
                rows if is_direct else range(len(rows)),
            )
        slow = max((time.perf_counter() - start) / 2, _SLOW_READ * len(statuses))
        self._note_reading(seconds_reading, slow)

        found: dict[int, Picture | NDArray | None] = dict.fromkeys(rows[: len(statuses)])
        done = [index for index, status in enumerate(statuses) if status == _DONE]
        if is_direct:
            found |= dict.fromkeys([rows[index] for index in done], stack)
            if not field._is_followed:
                return found
        for index, (reduction, height, width) in zip(done, plans[done, -3:].tolist(), strict=True):
            row, source = rows[index], (height * reduction, width * reduction)
            if is_direct:
                chunk.notes[row].crops[self._name] = field._views_of(source, seeds[row])
            elif out is not None:
                found[row] = Picture(out[index], source, is_cropped=True, is_flipped=True)
            else:
                shared = chunk.notes[row].pictures.get(picture_key(only_part(parts, row)))
                picture = Picture(whole[index], source, reduction, is_shared=shared is not None)
                found[row] = picture
                if shared is not None:
                    shared.append(picture)
        return found

    def _limits(self, parts: list[Part]) -> tuple[int, int, int]:
        """Return the strictest of a mix's limits. Python decodes what a laxer one allows."""
        own = {id(part.limits): part.limits for part in parts}.values()
        return (
            min(sys.maxsize, *[limits.file_size for limits in own]),
            int(min(sys.maxsize, self._field._decoding.max_pixels or sys.maxsize)),
            min(sys.maxsize, *[limits.decoded_size for limits in own]),
        )


def _by_shard(jpegs: _Jpegs) -> _Jpegs:
    """Put the members of each shard together, so that the core opens the shard once."""
    shards = {row: at.url for row, at in jpegs.items() if type(at) is Location and at.stop}
    if len(shards) < len(jpegs):
        return jpegs
    return {row: jpegs[row] for row in sorted(shards, key=shards.__getitem__)}


class _CurrentKey(NamedTuple):
    """Shows, in the report of a stall, the key of the sample that the core is working on."""

    keys: list[str]
    rows: list[int]
    progress: "native.core.Progress"

    def __repr__(self) -> str:
        return repr(self.keys[self.rows[self.progress.file]])
