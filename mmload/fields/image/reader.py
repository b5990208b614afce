"""Hands an `Image` field's JPEGs to the native core, a chunk at a time."""

import sys
from collections.abc import Iterator, Mapping
from typing import NamedTuple

import numpy as np

from mmload import native
from mmload.fields.base import BaseField
from mmload.fields.image import colour
from mmload.fields.image.field import Image, Predecoded
from mmload.fields.selection import Part
from mmload.fields.tensors import NDArray
from mmload.pipeline.meters import set_current_keys
from mmload.pipeline.scheduler import Scheduler
from mmload.plugin.extensions import extension_of
from mmload.plugin.registry import Registry
from mmload.storage import urls
from mmload.storage.location import Location

_MAGIC = b"\xff\xd8\xff"


class Jpeg(NamedTuple):
    """One sample's file, whose content is bytes or else a `Location` that the core reads."""

    key: str
    part: Part
    seed: int


class JpegChunks:
    """One field's use of the native core. Any thread may call it."""

    def __init__(self, field: Image, registry: Registry) -> None:
        self._field = field
        self._registry = registry
        self._decoder = registry.built_in_decoder("image", "jpeg")
        self._can_read = registry.is_built_in(registry.adapter_for("file"))

    @classmethod
    def for_field(cls, field: BaseField, registry: Registry) -> "JpegChunks | None":
        if native.absence or type(field) is not Image:
            return None
        return cls(field, registry) if field._mode in ("RGB", "L") and not field._many else None

    def reads(self, part: Part) -> bool:
        """Tell whether the core should read a part itself. A cache may want the bytes, though."""
        return (
            self._can_read
            and isinstance(part.content, Location)
            and part.cache_key is None
            and urls.scheme_of(part.content.url) == "file"
            and extension_of(part.extension.lower()) in self._decoder.extensions
            and self._is_unclaimed(part)
        )

    def decodes(self, part: Part) -> bool:
        """Tell whether a part holds bytes that the built-in JPEG decoder would be first to get."""
        data = part.content
        return isinstance(data, bytes) and data.startswith(_MAGIC) and self._is_unclaimed(part)

    def load(
        self, jpegs: Mapping[int, Jpeg], stack: NDArray | None, scheduler: Scheduler
    ) -> Iterator[dict[int, Predecoded | None]]:
        """Yield the outcome of each call to the core, by row. `None` leaves a file to Python.

        Rows that were written straight into the `stack` are left out.
        """
        rows = list(jpegs)
        while rows:
            progress = native.core.Progress()
            files = [jpegs[row] for row in rows]
            set_current_keys(_KeyInHand(files, progress))
            with scheduler.on_close(progress.cancel):
                outcomes, tried = self._call(files, rows, stack, progress)
            yield outcomes
            rows = rows[tried:] if tried else []

    def _call(
        self,
        jpegs: list[Jpeg],
        rows: list[int],
        stack: NDArray | None,
        progress: "native.core.Progress",
    ) -> tuple[dict[int, Predecoded | None], int]:
        field, size = self._field, self._field._geometry.size
        channels = colour.CHANNELS[field._mode]
        is_whole = size is None or any(jpeg.part.cache_key is not None for jpeg in jpegs)
        is_direct = not is_whole and stack is not None and field._normalizer.is_native
        out = None
        if is_direct:
            assert stack is not None
            out = stack.transpose(0, 2, 3, 1)
        elif size and not is_whole:
            out = np.empty((len(jpegs), *size, channels), np.uint8)
        limits = {jpeg.part.limits or self._registry.limits for jpeg in jpegs}
        statuses, _, whole, _ = native.core.decode_jpegs(
            [jpeg.part.content for jpeg in jpegs],
            [jpeg.seed for jpeg in jpegs],
            field._geometry,
            field._resizer.style(channels, field._normalizer),
            bool(field._exif),
            (
                min(sys.maxsize, *(each.file_size for each in limits)),
                int(min(sys.maxsize, field._max_pixels or sys.maxsize)),
                min(sys.maxsize, *(each.decoded_size for each in limits)),
            ),
            progress,
            out,
            rows if is_direct else range(len(jpegs)),
        )
        outcomes: dict[int, Predecoded | None] = {}
        for index, status in enumerate(statuses or [native.Status.CANCELLED] * len(rows)):
            if status != native.Status.DONE:
                outcomes[rows[index]] = None
            elif not is_direct:
                pixels = whole[index] if out is None else out[index]
                outcomes[rows[index]] = Predecoded(pixels, is_cropped=not is_whole)
        return outcomes, len(statuses)

    def _is_unclaimed(self, part: Part) -> bool:
        name = part.extension.lower()
        return not (
            part.json_paths
            or name.endswith(".gz")
            or self._registry.may_precede(self._decoder, extension_of(name), _MAGIC)
        )


class _KeyInHand(NamedTuple):
    """Shows, in the report of a stall, the key of the sample that the core is working on."""

    jpegs: list[Jpeg]
    progress: "native.core.Progress"

    def __repr__(self) -> str:
        return repr(self.jpegs[self.progress.file].key)
