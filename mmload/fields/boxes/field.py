"""The `Boxes` field."""

import json
from collections.abc import Mapping, Sequence
from typing import Any, get_args

import numpy as np

from mmload import options
from mmload.device.nested import map_leaves
from mmload.errors import SampleError
from mmload.fields.affine import ImageFollower
from mmload.fields.base import BaseField, Transform
from mmload.fields.boxes.annotations import AnnotationField, OptionalFileReader, decoded
from mmload.fields.boxes.formats import Format, corners_in, labels_in, yolo_in
from mmload.fields.context import Context, View
from mmload.fields.parts import PartsByRow
from mmload.fields.reader import Chunk, Reader
from mmload.fields.selection import Part
from mmload.fields.tensors import NDArray, as_tensor, stack
from mmload.fields.text import read_text
from mmload.plugin.registry import Registry

_MIRRORED = np.array([2, 1, 0, 3])  # A flip turns a box's right side into its left.
# Rounding must not decide about a box that ends at the crop's edge, inside it or outside.
_ROUNDING = 1 - 1e-9  # Of an area.
_THINNEST = 1e-3  # In pixels. A model can still rescale such a box, and keep its sides apart.


class Boxes(AnnotationField, ImageFollower):
    """A field for an image's bounding boxes, which are cropped, resized and flipped with the image.

    The batch holds a list with a `float32 (N, 4)` tensor for each image. Each box is
    `x1, y1, x2, y2` in the output's pixels. Boxes are clipped to the visible part of the image, and
    a box with no area left is dropped.

    The field adds two entries to the batch, each a list of `int64 (N,)` tensors.
    `batch["<name>_index"]` has each remaining box's position in the stored list, and
    `batch["<name>_labels"]` has the labels, if there are any. If the image field has `views`, each
    of a sample's tensors becomes a list with a tensor for each view.

    Args:
        source: The part or column that holds the boxes. It may be a list cell, JSON text, a path
            into JSON, or a JSON, NumPy or YOLO file. The default is the part named like the field,
            or else `boxes`, `bbox` or `bboxes`. For YOLO, it is the sample's text file instead of
            those three.
        follow: The name of the `Image` field. The boxes do not follow that field's `transform`,
            which therefore must not move pixels.
        format: How a box is stored. `"xyxy"` is `x1, y1, x2, y2`, as in Pascal VOC. `"xywh"` is the
            top left corner, the width and the height, as in COCO. `"cxcywh"` is the centre, the
            width and the height. Those three are in pixels of the upright image at its stored
            resolution. `"yolo"` is a text file with lines of `class cx cy w h`, in fractions of the
            image's width and height.
        labels: The part or column that holds a whole number for each box, written in the same way
            as `source`. Leave it out for YOLO, whose files contain the labels.
        min_visible: Also drop a box if the crop leaves less than this fraction of its area.
        transform: A function `fn(boxes)` or `fn(boxes, rng)`, which gets one sample's boxes after
            they have been moved and clipped.
        optional: Whether a sample may lack the part. Such a sample has no boxes, and
            `batch["<name>_present"]` is false for it. A YOLO file that a row names, but that does
            not exist, counts as missing too.
    """

    def __init__(
        self,
        source: str | None = None,
        *,
        follow: str = "image",
        format: Format = "xyxy",
        labels: str | None = None,
        min_visible: float = 0,
        transform: Transform | None = None,
        optional: bool = False,
    ) -> None:
        super().__init__(source, transform=transform, optional=optional)
        self._follow(follow)
        self._format = options.choice("format", format, get_args(Format))
        self._min_visible = options.number("min_visible", min_visible, most=1)
        if labels is not None and not (isinstance(labels, str) and labels):
            raise TypeError(f"labels={labels!r} must name a part, such as 'label'.")
        if labels and format == "yolo":
            raise ValueError("YOLO's files bring their own labels, so leave labels= out.")
        self._labels = _Labels(labels) if labels else None
        if format == "yolo":
            self._select_annotations(modality="text")
        else:
            names = ("boxes", "bbox", "bboxes")
            self._select_annotations(usual_names=names, takes_empty_cells=not optional)

    def _inputs(self) -> Mapping[str, BaseField]:
        return {"labels": self._labels} if self._labels else {}

    def _outputs(self, name: str) -> Mapping[str, BaseField]:
        has_labels = self._labels or self._format == "yolo"
        entries = {"labels": has_labels, "index": True, "present": self._optional}
        return {
            f"{name}_{each}": _Entry(name, each) for each, is_used in entries.items() if is_used
        }

    def _reader(self, name: str, registry: Registry) -> Reader:
        may_lack_files = self._optional and self._format == "yolo"
        return (OptionalFileReader if may_lack_files else Reader)(self, name, registry)

    def _load(self, part: Part, context: Context) -> Any:
        corners, labels = self._stored(part, context)
        if views := context.notes.crops.get(self._follows):
            sides = np.array(views[0].source[::-1] * 2, np.float64)
            corners = corners * sides if self._format == "yolo" else corners
            corners = np.minimum(np.maximum(corners, 0), sides)  # Or they could reach into padding.
            moved = [self._moved(corners, view) for view in views]
        else:  # The image is optional, and missing.
            count = self._views or 1
            moved = [(np.zeros((0, 4), np.float32), np.zeros(0, np.int64)) for _ in range(count)]

        def per_view(values: list[NDArray]) -> Any:
            return values if self._views else values[0]

        entries, name = context.notes.inputs, context.name
        entries[f"{name}_present"] = part.content is not None
        entries[f"{name}_index"] = per_view([index for _, index in moved])
        if labels is not None:
            entries[f"{name}_labels"] = per_view([labels[index] for _, index in moved])
        return per_view([boxes for boxes, _ in moved])

    def _stored(self, part: Part, context: Context) -> tuple[NDArray, NDArray | None]:
        """Return all of a sample's boxes in xyxy, and their labels if there are to be any."""
        if self._format == "yolo":
            return yolo_in(_text_in(part, context), part.name)
        corners = corners_in(decoded(part, context.registry), self._format, part.name)
        if not self._labels:
            return corners, None
        labels = context.input("labels")
        if len(labels) != len(corners):
            raise SampleError(
                f"the number of boxes is {len(corners)}, but that of labels in "
                f"{self._labels._selector.source!r} is {len(labels)}. Check the name in labels=, "
                "and that each box has one."
            )
        return corners, labels

    def _moved(self, corners: NDArray, view: View) -> tuple[NDArray, NDArray]:
        """Return the boxes that a view keeps, in its pixels, and their places among `corners`."""
        (across, _, x), (_, down, y) = view.matrix.tolist()
        scale, shift, most = np.array([(across, down) * 2, (x, y) * 2, view.size[::-1] * 2])
        whole = (corners.take(_MIRRORED, axis=1) if across < 0 else corners) * scale + shift
        clipped = np.minimum(np.maximum(whole, 0), most)
        left, top, right, bottom = (boxes := clipped.astype(np.float32)).T
        is_kept = np.minimum(right - left, bottom - top) > _THINNEST
        if self._min_visible:
            is_kept &= _areas(clipped) >= _areas(whole) * (self._min_visible * _ROUNDING)
        (index,) = is_kept.nonzero()
        return boxes.take(index, axis=0), index

    def _for_transform(self, value: Any) -> Any:
        return map_leaves(as_tensor, value)

    def _columns(self, name: str, values: Sequence[Any], stacked: NDArray | None) -> dict[str, Any]:
        return {name: _as_tensors(values)}


def _areas(boxes: NDArray) -> NDArray:
    areas: NDArray = (boxes[:, 2] - boxes[:, 0]) * (boxes[:, 3] - boxes[:, 1])
    return areas


def _text_in(part: Part, context: Context) -> str:
    content = part.content
    if isinstance(content, bytes):
        if part.extension.lower().endswith(".gz"):
            return read_text(part, context, None)
        return content.decode(json.detect_encoding(content), "replace")  # It goes by the BOM.
    if not isinstance(content, str | None):
        raise SampleError(
            f'{part.name!r} holds a {type(content).__name__}, but format="yolo" reads text files.'
        )
    return content or ""


def _as_tensors(values: Sequence[Any]) -> list[Any]:
    return [_as_tensors(each) if type(each) is list else as_tensor(each) for each in values]


class _Labels(AnnotationField):
    """The field that reads `labels=`. It is optional, since an image may have no objects."""

    def __init__(self, source: str) -> None:
        super().__init__(source, optional=True)
        self._select_annotations()

    def _load(self, part: Part, context: Context) -> NDArray:
        return labels_in(decoded(part, context.registry), part.name)


class _Entry(BaseField):
    """An extra entry of the batch, such as `<name>_index`. `Boxes` leaves its values in `Notes`."""

    _loads_columns = True

    def __init__(self, boxes: str, suffix: str) -> None:
        super().__init__()
        self._selector = None
        self._follows = boxes
        self._stacks = suffix == "present"

    def _reader(self, name: str, registry: Registry) -> Reader:
        return _EntryReader(self, name, registry)

    def _load(self, part: Part, context: Context) -> Any:
        return context.notes.inputs[context.name]

    def _column(self, values: Sequence[Any]) -> Any:
        return stack(values) if self._stacks else _as_tensors(values)


class _EntryReader(Reader):
    """A faster reader for `_Entry`, which does not make a `Context` for each row."""

    def load(
        self, chunk: Chunk, parts: PartsByRow, values: list[Any], stack: NDArray | None
    ) -> None:
        for row in parts:
            values[row] = chunk.notes[row].inputs[self._name]
