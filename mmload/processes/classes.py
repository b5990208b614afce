"""Picklers for classes that a helper cannot import, such as those of the main script.

Such a class goes to the helper by value, and comes back as a number that stands for the original.
If it came back by value, its methods would be replaced by copies, which see the script's globals as
they were when the class was sent.
"""

import functools
import sys
import types
import weakref
from collections.abc import Callable
from typing import Any

import cloudpickle

from mmload.plugin.registry import can_be_found

_sent: weakref.WeakValueDictionary[int, type] = weakref.WeakValueDictionary()  # In the parent.
_received: weakref.WeakKeyDictionary[type, int] = weakref.WeakKeyDictionary()  # In a helper.


class ToHelper(cloudpickle.Pickler):  # type: ignore[misc]
    """The parent's pickler, which numbers each class that it sends by value."""

    def reducer_override(self, value: Any) -> Any:
        if isinstance(value, type | types.FunctionType) and _is_out_of_reach(value.__module__):
            cloudpickle.register_pickle_by_value(sys.modules[value.__module__])
        reduced = super().reducer_override(value)
        if reduced is NotImplemented or not isinstance(value, type):
            return reduced
        _sent[id(value)] = value
        return _receive, (id(value), *reduced[:2]), *reduced[2:]


class ToParent(cloudpickle.Pickler):  # type: ignore[misc]
    """A helper's pickler, which sends a class that came from the parent back as its number."""

    def reducer_override(self, value: Any) -> Any:
        if isinstance(value, type) and value in _received:
            return _original, (_received[value],)
        return super().reducer_override(value)


@functools.cache
def _is_out_of_reach(module: str) -> bool:
    """Tell whether a module was loaded from a file that no import finds, as pytest may do."""
    if not (getattr(sys.modules.get(module), "__file__", None) or "").endswith(".py"):
        return False
    return not can_be_found(module)


def _receive(number: int, make: Callable[..., type], arguments: tuple[Any, ...]) -> type:
    kind = make(*arguments)
    _received[kind], _sent[number] = number, kind  # So that the helper can load its own pickles.
    return kind


def _original(number: int) -> type:
    return _sent[number]
