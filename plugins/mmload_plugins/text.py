"""The decoders of plain text and JSON."""

import json
from typing import Any

import mmload


def decode_text(data: bytes, request: mmload.Request) -> str:
    """Return a file's text with `\\n` line ends, and without a BOM or final line ends."""
    encoding = request.options.get("encoding") or "utf-8"
    try:
        text = str(data, encoding)
    except UnicodeError as error:
        raise ValueError(f"it is not {encoding} ({error}). Set the field's encoding=") from error
    return text.replace("\r\n", "\n").replace("\r", "\n").removeprefix("\ufeff").rstrip("\n")


def decode_json(data: bytes) -> Any:
    if (value := json.loads(data)) is None:  # Returning it would mean "not my format".
        raise ValueError("the file holds only null")
    return value


@mmload.hookimpl
def mmload_decoders() -> list[mmload.Decoder]:
    text = ("txt", "text", "caption", "transcript")
    return [
        mmload.Decoder(name="text", modality="text", extensions=text, decode=decode_text),
        mmload.Decoder(name="json", modality="json", extensions=("json",), decode=decode_json),
    ]
