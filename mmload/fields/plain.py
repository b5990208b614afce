"""The small fields: `Value`, `Array`, `Bytes`, `Field`, `Key` and `Valid`."""

import contextlib
import copy
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np
import torch

from mmload import options as checks
from mmload.dataset.cells import Cell
from mmload.dataset.records import Records
from mmload.errors import SampleError, listed
from mmload.fields.base import BaseField, Transform, checked_packed
from mmload.fields.context import Context
from mmload.fields.decoders import DecoderChain
from mmload.fields.dtypes import Converter
from mmload.fields.selection import Part
from mmload.fields.tensors import NDArray, as_list, as_tensor, stack
from mmload.plugin.decoder import Request
from mmload.plugin.registry import Registry


class Value(BaseField):
    """A field that passes on a manifest's cell, a JSON file or a value inside JSON.

    Numbers are stacked into an `int64`, `float64` or `bool` tensor, and any other values make a
    list. A CSV or TSV cell that is a plain number is converted to a number. A cell such as `007`,
    and a string from any other source, stays text.

    Without `dtype`, each batch's own values therefore decide whether it is a tensor. The loader
    warns once if the type changes, and names the sample.

    Args:
        source: The part or column to read: `"price"`, alternatives as in `"price;cost"`, or a path
            into JSON as in `"json:ann.score"`. The default is the part named like the field, or
            else the sample's only JSON part.
        dtype: The type of the tensor that every batch then holds. It may be `bool`, `uint8`, a
            signed integer or a float, given as a torch type, a NumPy type or a name. Floats are
            rounded to the type. Any other value that the type would change, such as 1.5 or NaN for
            an integer, raises `SampleError`. Text is converted if it is a number such as `007`,
            `12e3`, `NaN`, `inf` or `1,200`. The words `true`, `false`, `yes` and `no`, and their
            first letters, are converted in any case. Other text, such as `NA`, raises
            `SampleError`.
        transform: A function `fn(value)` or `fn(value, rng)`. With `dtype`, it gets the converted
            number if the value can be converted, and otherwise the value as it is.
        optional: Whether a sample may lack the value. A missing value is 0 in a tensor and `None`
            in a list, and `batch["<name>_present"]` is false for it.
        many: Whether each sample gives a list of values, from a list cell or from all the parts
            that match.
    """

    _modality = "json"
    _accepts_null = True

    def __init__(
        self,
        source: str | None = None,
        *,
        dtype: Any = None,
        transform: Transform | None = None,
        optional: bool = False,
        many: bool = False,
    ) -> None:
        super().__init__(source, transform=transform, optional=optional, many=many)
        self._converter = None if dtype is None else Converter(dtype)
        self._type_may_change = dtype is None and not many

    @property
    def _loads_columns(self) -> bool:
        return self._is_plain

    def _values_of(self, cells: list[Any]) -> list[Any]:
        if self._converter:
            return self._converter.ready(cells)
        return [cell if type(cell) in (int, float, bool, str) else None for cell in cells]

    def _load(self, part: Part, context: Context) -> Any:
        if isinstance(part.content, Cell) and not self._converter:
            return str(part.content) if (number := part.content.number()) is None else number
        if isinstance(part.content, bytes) and (part.url or part.name.lower() == "json"):
            return DecoderChain(part, "json", context.registry).result()
        return copy.deepcopy(part.content)  # The batch is the user's to change; the rows are not.

    def _for_transform(self, value: Any) -> Any:
        if self._converter:
            with contextlib.suppress(SampleError):  # The transform may make a number of it.
                return self._converter.number(value)
        if isinstance(value, Cell):
            return str(value) if (number := value.number()) is None else number
        return as_tensor(value)

    def _finish(self, value: Any, out: NDArray | None) -> Any:
        if self._converter is None or (value is None and self._optional):
            return value
        return self._converter.number(value)

    def _column(self, values: Sequence[Any]) -> Any:
        column = self._converter and self._converter.numbers(values)
        return stack(values) if column is None else column


class Array(BaseField):
    """A field that reads an array from a `.npy` file, an `.npz` file or a cell of numbers.

    By default, a batch's arrays are stacked into a tensor if they have the same shape and type, and
    make a list otherwise. An `.npz` file gives its only array, or a dict if it has several.

    Args:
        source: The part or column to read, such as `"npy"`. `"npz:depth"` reads one array of an
            `.npz` file by name. The default is the part named like the field, or else the sample's
            only array.
        dtype: The type that every array is converted to, after `transform`. It takes the same types
            as `Value`. Floats are rounded to the type, and any other value that the type would
            change raises `SampleError`. By default a cell's numbers are `int64` or `float64`, even
            if Parquet stores them as a list of `float32`.
        stack: `True` makes the batch's entry always a tensor, and raises `DatasetError` if the
            arrays' shapes or types differ. If an optional array is missing from a whole batch, the
            tensor has the shape `(B, 0)`. `False` makes the entry always a list, even when a
            batch's shapes happen to agree.
        packed: Whether to join the samples' arrays along their first axis, into the rows that a
            `Packs` batch sampler plans. It cannot be combined with `stack` or `many`.
        transform: A function `fn(array)` or `fn(array, rng)`, which gets the array as a tensor.
        optional: Whether a sample may lack the array. A missing array is zeros in a tensor and
            `None` in a list, and `batch["<name>_present"]` is false for it.
        many: Whether each sample gives a list of arrays, from a list cell or from all the parts
            that match.
    """

    _modality = "array"
    _reads_paths = True
    _pad_value = 0

    def __init__(
        self,
        source: str | None = None,
        *,
        dtype: Any = None,
        stack: bool | None = None,
        packed: bool = False,
        transform: Transform | None = None,
        optional: bool = False,
        many: bool = False,
    ) -> None:
        super().__init__(source, transform=transform, optional=optional, many=many)
        self._converter = None if dtype is None else Converter(dtype)
        self._set_stack(stack)
        self._packed = checked_packed(packed, stack=stack, many=many or None)

    @property
    def _loads_columns(self) -> bool:
        return self._packed and self._is_plain

    def _known_values(self, name: str, records: Records, valid: NDArray) -> Any:
        if not (self._loads_columns and self._selector):
            return None
        column = self._selector.source or name
        try:
            arrays = [_array_in(record.parts, column) for record in records]
        except (SampleError, TypeError, ValueError):  # The loop over samples finds the bad cell.
            return None
        return self._converter.widened(arrays) if self._converter else arrays

    def _load(self, part: Part, context: Context) -> Any:
        if isinstance(part.content, bytes):
            value = DecoderChain(part, "array", context.registry).result()
            return {n: as_tensor(a) for n, a in value.items()} if type(value) is dict else value
        if isinstance(part.content, torch.Tensor):
            return part.content.clone()
        if self._packed and isinstance(part.content, list) and not part.content:
            return np.zeros(0, np.int64)  # No tokens, which NumPy would take for floats.
        try:
            array = np.array(part.content)
        except ValueError as error:
            raise SampleError(f"{part.name!r} is not an array: {error}") from error
        if array.dtype.kind not in "biufc":
            raise SampleError(f"{part.name!r} holds {array.dtype} values, not numbers.")
        return array

    def _finish(self, value: Any, out: NDArray | None) -> Any:
        if self._converter and type(value) is dict:
            return {name: self._finish(each, None) for name, each in value.items()}
        if self._converter and isinstance(value, np.ndarray | np.generic | torch.Tensor):
            return self._converter.array(torch.as_tensor(as_tensor(value)))
        return value


def _array_in(row: Any, column: str) -> NDArray | None:
    """Return a copy of a row's cell if it is plainly some numbers, and otherwise `None`."""
    # A row that Arrow stores gives them without making a Python number of each.
    if hasattr(row, "vector") and (vector := row.vector(column)) is not None:
        return np.asarray(vector)
    if type(cell := row.get(column)) not in (np.ndarray, list):
        return None
    array = np.array(cell)
    return array if array.size and array.dtype.kind in "biuf" else None


class Bytes(BaseField):
    """A field that gives a part's content without decoding it. The batch holds a list of `bytes`.

    Args:
        source: The part or column to read: `"tif"`, or alternatives as in `"tif;tiff"`. The default
            is the part named like the field, or else the sample's only part.
        transform: A function `fn(data)` or `fn(data, rng)`, which can decode the bytes. If it
            returns numbers, or arrays of one shape, they are stacked into a tensor.
        optional: Whether a sample may lack the part. A missing part is `None`, and
            `batch["<name>_present"]` is false for it.
        many: Whether each sample gives a list of `bytes`, from a list cell or from all the parts
            that match.
    """

    _reads_paths = True

    def _load(self, part: Part, context: Context) -> Any:
        if not isinstance(part.content, bytes):
            kind = type(part.content).__name__
            raise SampleError(f"{part.name!r} holds a {kind}, where a path or bytes should be.")
        return part.content


class Field(BaseField):
    """A field for a modality that a plugin adds. It gives whatever the plugin's decoder returns.

    Numbers, and arrays of one shape, are stacked into a tensor. Any other values make a list.

    Args:
        modality: The `modality` of the plugin's `Decoder`.
        source: The part or column to read. The default is the part named like the field, or else
            the sample's only part of that modality.
        options: Settings for the decoder, which receives them as `request.options`.
        collate: A function that makes the batch's entry from the list of the samples' values,
            instead of stacking them.
        transform: A function `fn(value)` or `fn(value, rng)`. It gets the decoder's result, with a
            NumPy array converted to a tensor.
        optional: Whether a sample may lack the part. A missing value is zeros in a tensor and
            `None` in a list, and `batch["<name>_present"]` is false for it.
        many: Whether each sample gives a list of values, from a list cell or from all the parts
            that match.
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

    def _column_with_none(self, values: Sequence[Any]) -> Any:
        return self._column(values) if self._collate else as_list(values)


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
    """A field that gives each sample's key. The batch holds a list of `str`.

    Args:
        transform: A function `fn(key)` or `fn(key, rng)`, whose result replaces the key in the
            batch.
        optional: Whether to add `batch["<name>_present"]`. Every sample has a key, so this is
            seldom useful.
        many: Whether to wrap each key in a list of its own.
    """

    def _known_values(self, name: str, records: Records, valid: NDArray) -> Any:
        return records.keys.copy() if self._is_plain else None

    def _load(self, part: Part, context: Context) -> Any:
        return context.key


class Valid(_AboutTheSample):
    """A field that marks a batch's real samples, as `bool (B,)`.

    It is false for a stand-in, which is a duplicate sample that pads the last batch or replaces a
    sample that failed. Use it to leave the stand-ins out of a loss or a metric.

    Args:
        transform: A function `fn(is_valid)` or `fn(is_valid, rng)`, whose result replaces the flag.
        optional: Whether to add `batch["<name>_present"]`. Every sample has a flag, so this is
            seldom useful.
        many: Whether to wrap each flag in a list of its own.
    """

    def _known_values(self, name: str, records: Records, valid: NDArray) -> Any:
        return valid.tolist() if self._is_plain else None

    def _load(self, part: Part, context: Context) -> Any:
        return context.valid
