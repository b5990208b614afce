"""Turns `--storage-option name=value` into a data set's `storage_options`."""

import json
from collections.abc import Iterable
from typing import Any

import typer

_ALWAYS_TEXT = frozenset({"key", "secret", "token", "username", "password", "profile"})


def parsed(pairs: Iterable[str]) -> dict[str, Any]:
    """A value is JSON where it can be, as in `anon=true`, and otherwise text."""
    options = {}
    for pair in pairs:
        name, equals, text = pair.partition("=")
        if not (name and equals):  # It is not shown, since it may be a secret.
            raise typer.BadParameter(
                "write it as name=value, as in anon=true.", param_hint="--storage-option"
            )
        options[name] = text if name in _ALWAYS_TEXT else _value(text)
    return options


def _value(text: str) -> Any:
    try:
        return json.loads(text.lower() if text in ("True", "False") else text)
    except ValueError:
        return text
