"""The fields that pass a value on with little or no work of their own."""

import copy
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np
import torch

from mmload import options as checks
from mmload.dataset.cells import Cell
from mmload.dataset.table import Record
from mmload.errors import SampleError, listed
from mmload.fields.base import BaseField, Transform
from mmload.fields.context import Context
from mmload.fields.decoders import DecoderChain
from mmload.fields.selection import Part
from mmload.fields.tensors import NDArray, as_list, stack
from mmload.plugin.decoder import Request
from mmload.plugin.registry import Registry


class Value(BaseField):
    """A column's cell, or a JSON file or a value in it.

    Numbers stack, as `int64`, `float64` or `bool`. Other values make a list. A CSV or TSV cell
    that is a plain number becomes one; `007` and strings from other sources stay text.
    """

    _modality = "json"
    _accepts_null = True

    @property
    def _loads_columns(self) -> bool:
        return self._is_plain

    def _values_of(self, cells: list[Any]) -> list[Any]:
        return [cell if type(cell) in (int, float, bool, str) else None for cell in cells]

    def _load(self, part: Part, context: Context) -> Any:
        if isinstance(part.content, Cell):
            return str(part.content) if (number := part.content.number()) is None else number
        if isinstance(part.content, bytes) and (part.url or part.name.lower() == "json"):
            return DecoderChain(part, "json", context.registry).result()
        return copy.deepcopy(part.content)  # The batch is the user's to change; the rows are not.

    def _column(self, values: Sequence[Any]) -> Any:
        has_null = not self._optional and type(None) in map(type, values)
        return as_list(values) if has_null else stack(values)


class Array(BaseField):
    """A `.npy` file, or a cell of numbers. Arrays of one shape stack, and others make a list."""

    _modality = "array"
    _reads_paths = True

    def _load(self, part: Part, context: Context) -> Any:
        if isinstance(part.content, bytes):
            return DecoderChain(part, "array", context.registry).result()
        if isinstance(part.content, torch.Tensor):
            return part.content.clone()
        try:
            array = np.array(part.content)
        except ValueError as error:
            raise SampleError(f"{part.name!r} is not an array: {error}") from error
        if array.dtype.kind not in "biufc":
            raise SampleError(f"{part.name!r} holds {array.dtype} values, not numbers.")
        return array


class Bytes(BaseField):
    """A part's bytes, undecoded, in a list."""

    _reads_paths = True

    def _load(self, part: Part, context: Context) -> Any:
        if not isinstance(part.content, bytes):
            kind = type(part.content).__name__
            raise SampleError(f"{part.name!r} holds a {kind}, where a path or bytes should be.")
        return part.content


class Field(BaseField):
    """Whatever a plugin's decoder returns, stacked where the shapes agree.

    Args:
        modality: The modality of the plugin's `Decoder`.
        options: Given to the decoder as `request.options`.
        collate: Makes the batch's entry from the list of values, in place of stacking.
    """

    _reads_paths = True
    _modality: str

    def __init__(
        self,
        modality: str,
        source: str | None = None,
        *,
        options: Mapping[str, Any] | None = None,
        collate: Callable[[list[Any]], Any] | None = None,
        transform: Transform | None = None,
        optional: bool = False,
        many: bool = False,
    ) -> None:
        self._modality = modality
        super().__init__(source, transform=transform, optional=optional, many=many)
        self._options = dict(options or {})
        self._collate = checks.function("collate", collate)

    def _check(self, registry: Registry, fields: Mapping[str, BaseField]) -> None:
        if self._modality not in registry.modalities:
            raise ValueError(
                f"No decoder has the modality {self._modality!r} (there are: "
                f"{listed(registry.modalities)}). Install its plugin, or pass it in plugins=."
            )

    def _load(self, part: Part, context: Context) -> Any:
        return DecoderChain(
            part,
            self._modality,
            context.registry,
            lambda info: Request(info=info, options=self._options),
        ).result()

    def _column(self, values: Sequence[Any]) -> Any:
        return self._collate(as_list(values)) if self._collate else stack(values)


class _AboutTheSample(BaseField):
    """A field that reads no part."""

    def __init__(
        self, *, transform: Transform | None = None, optional: bool = False, many: bool = False
    ) -> None:
        super().__init__(transform=transform, optional=optional, many=many)
        self._selector = None

    @property
    def _loads_columns(self) -> bool:
        return self._is_plain


class Key(_AboutTheSample):
    """The samples' keys, as a list of `str`."""

    def _known_values(self, name: str, records: Sequence[Record], valid: NDArray) -> Any:
        return [record.key for record in records] if self._is_plain else None

    def _load(self, part: Part, context: Context) -> Any:
        return context.key


class Valid(_AboutTheSample):
    """`bool (B,)`: false where a row only stands in, for padding or for a sample that failed."""

    def _known_values(self, name: str, records: Sequence[Record], valid: NDArray) -> Any:
        return valid.tolist() if self._is_plain else None

    def _load(self, part: Part, context: Context) -> Any:
        return context.valid
