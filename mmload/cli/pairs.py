"""Parsers for the options that are repeated as `NAME=VALUE`. A value is JSON where it can be."""

import dataclasses
import json
from collections.abc import Iterator
from typing import Any

import typer

from mmload import options
from mmload.plugin.limits import Limits

_ALWAYS_TEXT = frozenset({"key", "secret", "token", "username", "password", "profile"})


def storage_options(pairs: list[str] | None) -> dict[str, Any]:
    return dict(_parsed(pairs, "--storage-option", example="anon=true"))


def limits(pairs: list[str] | None) -> Limits:
    given = dict(_parsed(pairs, "--limit", example="file_size=8GB"))
    try:
        for name in given:
            options.choice("NAME", name, [field.name for field in dataclasses.fields(Limits)])
        return Limits(**given)
    except (TypeError, ValueError) as error:
        raise typer.BadParameter(str(error), param_hint="--limit") from error


def _parsed(pairs: list[str] | None, option: str, example: str) -> Iterator[tuple[str, Any]]:
    for pair in pairs or ():
        name, equals, text = pair.partition("=")
        if not (name and equals):  # It is not shown, since it may be a secret.
            raise typer.BadParameter(f"write it as name=value, as in {example}.", param_hint=option)
        yield name, text if name in _ALWAYS_TEXT else _value(text)


def _value(text: str) -> Any:
    try:
        return json.loads(text.lower() if text in ("True", "False") else text)
    except ValueError:
        return text
