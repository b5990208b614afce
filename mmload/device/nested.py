"""A walk over the values in a batch, however they are nested."""

import copy
import dataclasses
from collections.abc import Callable, MutableMapping
from typing import Any


def map_leaves(function: Callable[[Any], Any], value: Any) -> Any:
    """Apply a function to everything inside nested mappings, lists, tuples and data classes."""
    if isinstance(value, str | int | float | None):  # The commonest leaves, spared the slow checks.
        return function(value)
    if isinstance(value, list | tuple):
        items = [map_leaves(function, item) for item in value]
        return getattr(value, "_make", type(value))(items)
    if isinstance(value, MutableMapping):
        mapped = copy.copy(value)
        for key, item in value.items():
            mapped[key] = map_leaves(function, item)
        return mapped
    if hasattr(type(value), "__dataclass_fields__"):
        mapped = copy.copy(value)
        for field in dataclasses.fields(value):
            object.__setattr__(mapped, field.name, map_leaves(function, getattr(value, field.name)))
        return mapped
    return function(value)
