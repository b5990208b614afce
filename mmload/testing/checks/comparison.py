"""A comparison of values of any kind, which says where they differ."""

import dataclasses
from collections.abc import Mapping
from typing import Any

_BY_IDENTITY: Any = object.__eq__


def difference(got: Any, wanted: Any, where: str) -> str | None:
    """Describe the first place at which two values differ."""
    if got is wanted:
        return None
    if type(got) is not type(wanted):
        return f"{where} is a {type(got).__name__}, not a {type(wanted).__name__}"
    if isinstance(wanted, Mapping):
        if got.keys() != wanted.keys():
            return f"{where} has the keys {list(got)}, not {list(wanted)}"
        inner = (difference(got[key], wanted[key], f"{where}[{key!r}]") for key in wanted)
    elif isinstance(wanted, list | tuple):
        if len(got) != len(wanted):
            return f"{where} has length {len(got)}, not {len(wanted)}"
        inner = (difference(got[n], each, f"{where}[{n}]") for n, each in enumerate(wanted))
    elif dataclasses.is_dataclass(wanted) or type(wanted).__eq__ is _BY_IDENTITY:
        return difference(got.__getstate__(), wanted.__getstate__(), where)
    elif _is_same(got, wanted):
        return None
    else:
        return f"{where} is {got!r:.200}, not {wanted!r:.200}"
    return next(filter(None, inner), None)


def _is_same(got: Any, wanted: Any) -> bool:
    """Compare as `==` does, but whole arrays at once, and with NaN equal to itself."""
    if hasattr(wanted, "shape") and (got.shape, got.dtype) != (wanted.shape, wanted.dtype):
        return False
    same = (got == wanted) | ((got != got) & (wanted != wanted))
    return bool(same.all() if hasattr(same, "all") else same)
