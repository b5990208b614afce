"""Checks for the options of public classes. Each returns the value, or says what is allowed."""

import codecs
import math
import numbers
import re
from collections.abc import Callable, Collection
from typing import Any, TypeVar

import humanfriendly

T = TypeVar("T")

# humanfriendly reads only a unit's first letter, and would take "8 pages" for 8 PB.
_SIZE = re.compile(r"(?ai)\s*\d+(\.\d+)?\s*([kmgtp](i?b)?|b|(kilo|mega|giga|tera)?bytes?)?\s*")


def choice(name: str, value: T, allowed: Collection[object]) -> T:
    if value not in allowed:
        raise ValueError(f"{name}={value!r} is not one of: {', '.join(map(repr, allowed))}.")
    return value


def integer(name: str, value: object, *, least: int | None = 1) -> int:
    if isinstance(value, bool) or not isinstance(value, numbers.Integral):
        raise TypeError(f"{name}={value!r} must be a whole number.")
    if least is not None and int(value) < least:
        raise ValueError(f"{name}={value!r} must be at least {least}.")
    return int(value)


def integer_or_auto(name: str, value: object, *, auto: int, least: int = 1) -> int:
    if isinstance(value, str):
        if value != "auto":
            raise ValueError(f"{name}={value!r} must be a whole number or 'auto'.")
        return auto
    return integer(name, value, least=least)


def number(name: str, value: object, *, least: float = 0, most: float = math.inf) -> float:
    if isinstance(value, bool) or not isinstance(value, numbers.Real):
        raise TypeError(f"{name}={value!r} must be a number.")
    if not least <= float(value) <= most:
        span = f"at least {least}" if most == math.inf else f"from {least} to {most}"
        raise ValueError(f"{name}={value!r} must be {span}.")
    return float(value)


def positive(name: str, value: object) -> float:
    result = number(name, value, least=-math.inf)
    if not 0 < result < math.inf:
        raise ValueError(f"{name}={value!r} must be a finite number above 0.")
    return result


def size(name: str, value: object) -> int:
    """Check a number of bytes, or text such as `"8GB"` or `"512 MiB"`."""
    if not isinstance(value, str):
        return int(number(name, value, most=2**63))
    if not _SIZE.fullmatch(text := value.replace("_", "")):
        raise ValueError(f"{name}={value!r} is not a size such as '8GB' or 8_000_000.")
    return int(humanfriendly.parse_size(text))


def encoding(name: str, value: str | None) -> str | None:
    """Check the optional name of a text encoding."""
    try:
        return value and codecs.lookup(value).name
    except LookupError as error:
        raise ValueError(f"{name}={value!r} is unknown. Try 'utf-16' or 'cp1252'.") from error


def pair(name: str, value: Any, check: Callable[[str, Any], T]) -> tuple[T, T]:
    if not isinstance(value, tuple | list) or len(value) != 2:
        raise ValueError(f"{name}={value!r} must be a pair of numbers.")
    return check(name, value[0]), check(name, value[1])


def function(name: str, value: T) -> T:
    """Check an optional callable."""
    if value is not None and not callable(value):
        raise TypeError(f"{name}={value!r} must be callable.")
    return value
