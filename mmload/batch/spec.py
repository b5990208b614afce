"""What the user wants each batch to be."""

import dataclasses
import functools
from collections.abc import Callable, Mapping
from typing import Any, Literal

from mmload import options
from mmload.fields.base import BaseField, input_name
from mmload.fields.image.reader import JpegChunks
from mmload.fields.tensors import Layout
from mmload.fields.user_code import UserFunction
from mmload.plugin.registry import Registry

OnError = Literal["raise", "skip", "replace"]
Output = Literal["torch", "numpy"]


@dataclasses.dataclass(frozen=True, kw_only=True)
class BatchSpec:
    """The loader's options that shape a batch.

    Attributes:
        keeps_rows: Whether a row that fails must be filled by a stand-in.
        stand_in_attempts: How many samples are tried for one such row. `None` is all.
    """

    fields: dict[str, BaseField]
    registry: Registry
    transform: UserFunction | None
    collate: UserFunction | None
    batch_transform: UserFunction | None
    output: Output
    on_error: OnError
    keeps_rows: bool
    stand_in_attempts: int | None

    @functools.cached_property
    def readers(self) -> dict[str, BaseField]:
        """The fields and their inputs, each after those that it needs."""
        inputs = {
            input_name(name, option): reader
            for name, field in self.fields.items()
            for option, reader in field._inputs().items()
        }
        return inputs | dict(sorted(self.fields.items(), key=lambda item: bool(item[1]._follows)))

    def jpeg_chunks(self) -> dict[str, JpegChunks]:
        """Return the native core's way to each field whose JPEGs it can decode."""
        found = {n: JpegChunks.for_field(field, self.registry) for n, field in self.fields.items()}
        return {name: chunks for name, chunks in found.items() if chunks}

    @property
    def runs_python(self) -> bool:
        """Whether the user's code runs on each sample."""
        return bool(self.transform or any(field._transform for field in self.fields.values()))

    def layouts(self) -> dict[str, Layout]:
        """Return the layouts of the fields that are written straight into the batch."""
        if self.transform or self.collate:  # The user's code gets whole samples first.
            return {}
        return {name: layout for name, field in self.fields.items() if (layout := field._layout())}


def checked_fields(fields: Mapping[str, BaseField], registry: Registry) -> dict[str, BaseField]:
    if not isinstance(fields, Mapping) or not fields:
        raise TypeError("fields must map names to fields, as in {'image': mmload.Image(size=224)}.")
    for name, field in fields.items():
        if not isinstance(name, str) or not isinstance(field, BaseField):
            raise TypeError(
                f"fields[{name!r}] must be a field such as mmload.Image(), not {field!r}."
            )
        for suffix, is_used in (("present", field._optional), ("lengths", field._has_lengths)):
            if is_used and f"{name}_{suffix}" in fields:
                raise ValueError(f"The field {name!r} needs the name '{name}_{suffix}' itself.")
        field._check(registry, fields)
    return dict(fields)


def user_function(name: str, function: Callable[..., Any] | None) -> UserFunction | None:
    if function is None:
        return None
    return UserFunction(options.function(name, function), rng_in_second_place=name != "collate")
