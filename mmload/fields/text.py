"""The `Text` field."""

import codecs
import numbers
from typing import Any

from mmload.dataset.table import FolderLabel
from mmload.errors import SampleError
from mmload.fields.base import BaseField, Context, Transform
from mmload.fields.decoding import Decoding
from mmload.fields.selection import Part
from mmload.plugin.decoder import Request


class Text(BaseField):
    """A text file, a cell or a string in JSON, as a list of `str`.

    A file loses its BOM and final line ends, and its other line ends become `\\n`.

    Args:
        encoding: That of the files. The default is UTF-8.
    """

    _modality = "text"

    def __init__(
        self,
        source: str | None = None,
        *,
        encoding: str | None = None,
        transform: Transform | None = None,
        optional: bool = False,
        many: bool = False,
    ) -> None:
        super().__init__(source, transform=transform, optional=optional, many=many)
        self._encoding = checked_encoding(encoding)

    def _load(self, part: Part, context: Context) -> Any:
        content = part.content
        if isinstance(content, bytes):
            return read_text(part, context, self._encoding)
        if isinstance(content, FolderLabel):
            return content.name
        if not isinstance(content, str | numbers.Real):
            remedy = " Pass many=True for all its items." if isinstance(content, list) else ""
            raise SampleError(f"{part.name!r} holds a {type(content).__name__}, not text.{remedy}")
        if content != content:
            raise SampleError(
                f"{part.name!r} is NaN. Mark missing text with None and optional=True."
            )
        return str(content)


def checked_encoding(encoding: str | None) -> str | None:
    try:
        return encoding and codecs.lookup(encoding).name
    except LookupError as error:
        raise ValueError(f"encoding={encoding!r} is unknown. Try 'utf-16' or 'cp1252'.") from error


def read_text(part: Part, context: Context, encoding: str | None) -> str:
    options = {"encoding": encoding}
    decoding = Decoding(part, "text", context.registry, lambda i: Request(info=i, options=options))
    text: str = decoding.result()
    return text
