"""File extensions, in the one form that mmload compares them in: lower case, without the dot."""

from collections.abc import Iterable


def normalized(extensions: str | Iterable[str]) -> tuple[str, ...]:
    names = [extensions] if isinstance(extensions, str) else extensions
    return tuple(name.lower().removeprefix(".") for name in names)


def extension_of(name: str) -> str:
    """Return what follows the last dot of a name. A part named `jpg` is its own extension."""
    return name.rpartition(".")[2].lower()
