"""Copies of a data set for worker threads, each separate as after a fork, but sharing its data."""

import copy
import functools
import io
import logging
import mmap
import sys
import types
from collections.abc import Iterator
from typing import Any

import numpy as np
import torch

_LONGEST_COPIED = 256  # A longer list or dict is taken to be data, which is only read.
_DEEPEST = 8
_SHARED = (
    type,
    types.ModuleType,
    types.FunctionType,
    logging.Logger,
    torch.Tensor,
    torch.nn.Module,
    np.ndarray,
)


class HoldsAPosition(Exception):
    """Raised if a data set holds an open file or an iterator, which only one thread may move."""


def own_copy(dataset: Any, *, alone: bool = False) -> Any:
    """Return a copy whose attributes, and theirs in turn, are set apart from the original's.

    So a handle that is opened at first use is opened once for each thread.

    Raises:
        HoldsAPosition: Unless the copy is to be used `alone`.
    """
    copies: dict[int, Any] = {}

    def copied(value: Any, depth: int) -> Any:
        if isinstance(value, io.IOBase | mmap.mmap | Iterator) and value is not dataset:
            if not alone and not getattr(value, "closed", False):
                raise HoldsAPosition(type(value).__name__)
            return value
        if id(value) in copies or depth > _DEEPEST or isinstance(value, _SHARED):
            return copies.get(id(value), value)
        if isinstance(value, types.MethodType):
            return types.MethodType(value.__func__, copied(value.__self__, depth + 1))
        if type(value) in (list, tuple, dict):
            items = value.values() if isinstance(value, dict) else value
            if len(value) > _LONGEST_COPIED:
                copied(next(iter(items)), depth + 1)  # It may be a long list of open files.
                return value
            own = [copied(item, depth + 1) for item in items]
            return dict(zip(value, own, strict=True)) if type(value) is dict else type(value)(own)
        if not isinstance(attributes := getattr(value, "__dict__", None), dict):
            return value
        # What stays shared is searched all the same: a ZipFile, for one, holds an open file.
        duplicate = copies[id(value)] = _blank_copy(value) if _is_copied(value) else value
        own_attributes = {name: copied(item, depth + 1) for name, item in attributes.items()}
        if duplicate is not value:
            vars(duplicate).update(own_attributes)
        return duplicate

    try:
        return copied(dataset, 0)
    finally:
        copies.clear()  # `copied` refers to itself, and would keep the copies' files open.


def _blank_copy(value: Any) -> Any:
    """Return an object to copy the attributes into, if possible without running the user's code.

    `copy.copy` recurses without end on a wrapper whose `__getattr__` forwards to what it wraps.
    """
    kind: Any = type(value)
    has_slots = isinstance(object.__getstate__(value), tuple)
    duplicate = (
        copy.copy(value) if has_slots or kind.__new__ is not object.__new__ else kind.__new__(kind)
    )
    if hasattr(kind, "__del__"):
        object.__setattr__(duplicate, "__class__", _without_finalizer(kind))
    return duplicate


@functools.cache
def _without_finalizer(kind: type) -> type:
    """Return a subclass whose `__del__` does nothing.

    A copy's `__del__` would close or delete what the original still needs.
    """
    body = {"__slots__": (), "__module__": kind.__module__, "__del__": lambda self: None}
    return type(kind.__name__, (kind,), body)


def _is_copied(value: Any) -> bool:
    """Tell whether an object is copied for each thread.

    Only data sets and plain objects are. A queue or a logger, say, is there to be shared.
    """
    kind: Any = type(value)
    if isinstance(value, torch.utils.data.Dataset):
        return True
    is_standard = kind.__module__.partition(".")[0] in sys.stdlib_module_names
    return not is_standard and kind.__new__ is object.__new__ and not hasattr(kind, "__del__")
