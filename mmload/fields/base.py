"""`BaseField`: the options and the steps that all fields share."""

import abc
from collections.abc import Callable, Mapping, Sequence
from typing import Any, ClassVar

import torch

from mmload import options
from mmload.dataset.records import Records
from mmload.device.nested import map_leaves
from mmload.errors import DatasetError, SampleError, listed
from mmload.fields import decoders
from mmload.fields.context import Context
from mmload.fields.json_paths import ABSENT
from mmload.fields.reader import Reader
from mmload.fields.selection import Part, Selector
from mmload.fields.tensors import Layout, NDArray, as_list, as_tensor, has_none, stack
from mmload.fields.user_code import UserFunction
from mmload.order.seeds import derive
from mmload.plugin.registry import Registry
from mmload.storage.location import Reads

Transform = Callable[..., Any]
Plans = list[tuple[Any, Context]] | None  # One for each of a sample's parts, if it has any.


class BaseField(abc.ABC):
    """The base class of all fields. A field describes one entry of the batch.

    A field does not change after construction, so loaders and threads may share it. The methods
    whose names start with an underscore are called by the loader, never by the user. Each subclass
    documents `source`, `transform`, `optional` and `many` for its own kind of value.
    """

    _modality: str | None = None
    _usual_names: ClassVar[tuple[str, ...]] = ()
    _reads_paths: ClassVar[bool] = False
    _accepts_null: ClassVar[bool] = False
    _has_lengths = False  # Whether the batch gets `<name>_lengths`.
    _follows: str | None = None  # A field that must be loaded first.
    _may_share_decode = False  # Whether it could reuse that field's decoded image.
    _stack: bool | None = None  # The option, for the fields that have it.
    _type_may_change = False  # Whether each batch's own values decide the type of its entry.

    def __init__(
        self,
        source: str | None = None,
        *,
        transform: Transform | None = None,
        optional: bool = False,
        many: bool = False,
    ) -> None:
        if source is not None and not (isinstance(source, str) and source):
            raise TypeError(
                f"{type(self).__name__}'s first argument names its part, such as 'jpg', and cannot "
                f"be {source!r}. Give the other options by keyword."
            )
        self._optional = optional
        self._many = many
        self._transform = None
        if transform is not None:
            self._transform = UserFunction(options.function("transform", transform))
        self._selector: Selector | None = Selector(
            kind=type(self).__name__,
            source=source,
            modality=self._modality,
            usual_names=self._usual_names,
            reads_paths=self._reads_paths,
            many=many,
            optional=optional,
        )

    def __repr__(self) -> str:
        source = self._selector and self._selector.source
        return f"{type(self).__name__}({source!r})" if source else f"{type(self).__name__}()"

    def _set_stack(self, stack: bool | None) -> None:
        self._stack = options.choice("stack", stack, (None, True, False))
        if stack and self._many:
            raise ValueError("many=True gives a list for each sample, so leave stack= out.")

    # What each kind of field defines.

    def _plan(self, part: Part, context: Context) -> Any:
        """Do the bookkeeping that can precede decoding, and return the input for `_load`.

        A reader plans a whole chunk before it loads any sample. Decoding an image empties the
        processor's caches, so Python code that runs between two decodes is several times slower.
        """
        return part

    @abc.abstractmethod
    def _load(self, plan: Any, context: Context, /) -> Any:
        """Decode and augment one part. This and `_plan` raise `SampleError` if it is bad."""

    def _values_of(self, cells: list[Any]) -> list[Any] | None:
        """Return each cell's final value, or `None` for a cell that has to go through `_load`."""
        return None

    def _for_transform(self, value: Any) -> Any:
        return as_tensor(value)

    def _finish(self, value: Any, out: NDArray | None) -> Any:
        """Take the steps that follow the transform. With `out`, leave the result there."""
        if out is not None:
            out[...] = value
        return value

    def _known_layout(self) -> Layout | None:
        """Return the layout of every untransformed value, if they all have the same."""
        return None

    def _column(self, values: Sequence[Any]) -> Any:
        return stack(values)

    def _column_with_none(self, values: Sequence[Any]) -> Any:
        """Return the batch's entry for values that include `None`, in a required field."""
        return as_list(values)

    def _lengths(self, values: Sequence[Any]) -> list[int]:
        """Return each value's length before padding. It is called if `_has_lengths`."""
        return [0 if value is None else value.shape[-1] for value in values]

    def _inputs(self) -> Mapping[str, "BaseField"]:
        """Return the fields that read this field's options from the sample, by option name."""
        return {}

    def _outputs(self, name: str) -> Mapping[str, "BaseField"]:
        """Return, by name, the fields that this one adds to each sample and to the batch."""
        return {}

    @property
    def _reads(self) -> Reads:
        """How much of a file the field needs."""
        return Reads.WHOLE

    def _cache_name(self) -> object:
        """Return the field's share of its memory cache key: every option that affects a `Decoded`.

        The result's `repr` must show those options. `None` makes the cache hold the encoded bytes.
        """
        return None

    def _check(self, registry: Registry, fields: Mapping[str, "BaseField"]) -> None:  # noqa: B027
        """Raise if the field cannot work with these plugins, or beside these fields."""

    def _beside(self, name: str, fields: Mapping[str, "BaseField"]) -> "BaseField":
        """Return this field, or a copy that is linked to its leader or to its followers.

        The fields have passed `_check`. The copy may be linked again, to other fields.
        """
        return self

    # What the loader calls.

    def _reader(self, name: str, registry: Registry) -> Reader:
        """Return what loads this field's chunks."""
        return Reader(self, name, registry)

    @property
    def _loads_columns(self) -> bool:
        """Whether ordinary samples need no loop in Python, so that a chunk costs little."""
        return False

    @property
    def _may_be_absent(self) -> bool:
        """Whether a value of `None` means that the sample lacks the part."""
        return self._optional

    @property
    def _is_plain(self) -> bool:
        """Whether the field has neither `many` nor `transform`."""
        return not (self._many or self._transform)

    def _known_values(self, name: str, records: Records, valid: NDArray) -> Any:
        """Return the values that can be taken straight from the records, without loading.

        The list has `None` for each sample that needs loading. If all do, the result may be `None`.
        """
        if not (self._is_plain and self._selector):
            return None
        column = self._selector.source or name
        try:
            return self._values_of(records.cells(column))
        except SampleError:  # A cell that is read on demand. Its own row will meet the error again.
            return None

    def _layout(self) -> Layout | None:
        """Return the layout to write values straight into the batch with, if there is one."""
        return self._known_layout() if self._is_plain and self._stack is not False else None

    def _plans(self, parts: list[Part] | None, context: Context) -> Plans:
        """Plan one sample from its fetched parts."""
        if parts and [part for part in parts if part.json_paths]:
            parts = self._from_json(parts, context.registry)
        if parts is None:
            return None
        if not self._many:
            return [(self._plan(parts[0], context), context)]
        contexts = (context._replace(seed=derive(context.seed, n)) for n in range(len(parts)))
        return [(self._plan(part, own), own) for part, own in zip(parts, contexts, strict=True)]

    def _value(self, plans: Plans, out: NDArray | None) -> Any:
        """Return one sample's value, or `None` if it has none."""
        if plans is None:
            if out is not None:
                out[...] = 0
            return None
        if self._many:
            return [self._one_value(plan, context, None) for plan, context in plans]
        return self._one_value(*plans[0], out)

    def _columns(self, name: str, values: Sequence[Any], stacked: NDArray | None) -> dict[str, Any]:
        """Return the field's entries in the batch. `stacked` is where `_value` wrote, if it did."""
        column: Any
        if stacked is not None:
            column = torch.from_numpy(stacked)
        elif self._many:
            column = map_leaves(as_tensor, list(values))
        elif self._stack is not None:
            column = self._stacked(name, values) if self._stack else as_list(values)
        elif not self._may_be_absent and has_none(values):
            column = self._column_with_none(values)
        else:
            column = self._column(values)
        columns = {name: column}
        if self._has_lengths and not self._many:
            columns[f"{name}_lengths"] = torch.tensor(self._lengths(values), dtype=torch.int64)
        if self._optional:
            columns[f"{name}_present"] = stack([value is not None for value in values])
        return columns

    def _stacked(self, name: str, values: Sequence[Any]) -> torch.Tensor:
        """Return the entry under `stack=True`, which is never a list."""
        present = [
            value for value in as_list(values) if not (value is None and self._may_be_absent)
        ]
        if present:
            column = values if has_none(present) else stack(values)
        elif isinstance(column := self._column(values), list):  # Nothing gives the shape.
            column = torch.zeros(len(values), 0)
        if isinstance(column, torch.Tensor):
            return column
        kinds = (f"{v.dtype} {tuple(v.shape)}" if torch.is_tensor(v) else type(v) for v in present)
        raise DatasetError(
            f"Field {name!r} has stack=True, but one batch has {listed(dict.fromkeys(kinds))}. "
            "Give them one shape with a transform and one type with dtype=, or pass stack=False."
        )

    def _one_value(self, plan: Any, context: Context, out: NDArray | None) -> Any:
        return self._transformed(self._load(plan, context), context.seed, out)

    def _transformed(self, value: Any, seed: int, out: NDArray | None) -> Any:
        if self._transform:
            value = self._transform(self._for_transform(value), derive(seed, -1))
        return self._finish(value, out)

    def _from_json(self, parts: list[Part], registry: Registry) -> list[Part] | None:
        """Replace each part that has a JSON path by the value at that path, if there is one."""
        found: list[Part] | None = None
        for part in parts:
            value = decoders.look_up(part, registry) if part.json_paths else part.content
            is_null = value is None and (self._optional or not self._accepts_null)
            if is_null or value is ABSENT:
                continue
            if not self._many:
                return [part._replace(content=value)]
            items = value if isinstance(value, list) else [value]
            found = (found or []) + [part._replace(content=item) for item in items]
        if found is None and not self._optional:
            raise decoders.no_such_path(parts[0], registry)
        return found


def in_loading_order(fields: Mapping[str, BaseField]) -> dict[str, BaseField]:
    """Sort followers after the other fields, starting with those that may share a decode."""

    def turn(name: str) -> int:
        field = fields[name]
        return 0 if not field._follows else 1 if field._may_share_decode else 2

    return {name: fields[name] for name in sorted(fields, key=turn)}


def linked(fields: Mapping[str, BaseField]) -> dict[str, BaseField]:
    """Return the fields with leaders and followers linked. Call again after replacing a field."""
    return {name: field._beside(name, fields) for name, field in fields.items()}


def checked_packed(packed: bool, **conflicting: object) -> bool:
    """Return a field's option `packed`. If it is true, the `conflicting` options must be `None`."""
    given = [name for name, value in conflicting.items() if value is not None]
    if options.choice("packed", packed, (False, True)) and given:
        raise ValueError(
            f"packed=True joins one sequence from each sample into rows, so leave {given[0]}= out."
        )
    return packed
