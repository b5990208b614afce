"""Measurements of the parts of a few samples: their sizes, and what their headers say."""

import collections
import contextlib
import statistics
from typing import Any

from mmload.cli.kinds import Kinds, is_file
from mmload.cli.samples import Samples
from mmload.dataset.table import Record
from mmload.errors import MissingExtraError, SampleError
from mmload.fields.decoders import DecoderChain
from mmload.plugin.decoder import MediaInfo

Measures = list[tuple[str, str, float]]  # A part, a quantity and its value.


def measured(samples: Samples, kinds: Kinds, records: list[Record]) -> dict[str, dict[str, Any]]:
    """Return, by part and quantity, the least, the median and the greatest value."""

    def measure(record: Record) -> Measures:
        found: Measures = []
        for name, kind in kinds.of(record).items():
            if is_file(record, name, kind):
                # `inspect` reports both errors when it tries the suggested fields.
                with contextlib.suppress(SampleError, MissingExtraError):
                    _measure_files(samples, record, name, kind, found)
            elif kind == "text":
                found.append((name, "characters", len(str(record.parts[name]))))
        return found

    values: dict[tuple[str, str], list[float]] = collections.defaultdict(list)
    with samples.mapped("Measuring", measure, records) as results:
        for found in results:
            for name, quantity, value in found:
                values[name, quantity].append(value)
    spans: dict[str, dict[str, Any]] = collections.defaultdict(dict)
    for (name, quantity), each in values.items():
        median = statistics.median_low(each)
        spans[name][quantity] = {"min": min(each), "median": median, "max": max(each)}
    return spans


def _measure_files(samples: Samples, record: Record, name: str, kind: str, found: Measures) -> None:
    for part in samples.read(samples.files_of(record, name)):
        if isinstance(part.content, bytes):
            found.append((name, "bytes", len(part.content)))
        if kind in ("image", "video", "audio"):
            quantities = _quantities(kind, DecoderChain(part, kind, samples.registry).request.info)
            found += [(name, quantity, value) for quantity, value in quantities.items() if value]


def _quantities(kind: str, info: MediaInfo) -> dict[str, float | None]:
    seconds = round(info.frames / info.rate, 3) if info.frames and info.rate else None
    if kind == "audio":
        return {"seconds": seconds, "sample_rate": round(info.rate), "channels": info.channels}
    if kind == "video":
        fps = round(info.rate, 2)
        return {"width": info.width, "height": info.height, "seconds": seconds, "fps": fps}
    is_on_its_side = info.orientation > 4
    width, height = (info.height, info.width) if is_on_its_side else (info.width, info.height)
    return {"width": width, "height": height}
