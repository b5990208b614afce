"""The `Text` field."""

import dataclasses
import numbers
from collections.abc import Sequence
from typing import Any, Literal

from mmload import options
from mmload.dataset.table import FolderLabel
from mmload.errors import SampleError
from mmload.fields.base import BaseField, Context, Transform
from mmload.fields.decoders import DecoderChain
from mmload.fields.selection import Part
from mmload.fields.tensors import NDArray
from mmload.fields.tokens import Tokens
from mmload.plugin.decoder import Request


class Text(BaseField):
    """A text file, a cell or a string in JSON, as a list of `str` or as token ids.

    A file loses its BOM and final line ends, and its other line ends become `\\n`.

    With a tokenizer the batch has padded `int64 (B, L)`, and the lengths before padding as
    `batch["<name>_lengths"]`. `transform` gets and returns the string, before it is tokenised.

    With `many=True` each sample has a list of vectors, which only `pad_to` pads.

    Args:
        tokenizer: One from `transformers` or `tokenizers`, which is copied, or any function from a
            string to ids. It is called by one thread at a time.
        max_length: Longer texts are cut to this many ids. A Hugging Face tokenizer keeps its
            special tokens. The default is `pad_to`.
        pad_value: The default is the tokenizer's padding id, or 0 if it has none.
        pad_to: The `L` of every batch. The default is the length of the batch's longest text.
        pad_side: The default is the tokenizer's, or `"right"`.
        encoding: That of the files. The default is UTF-8.
    """

    _modality = "text"

    def __init__(
        self,
        source: str | None = None,
        *,
        tokenizer: Any = None,
        max_length: int | None = None,
        pad_value: int | None = None,
        pad_to: int | None = None,
        pad_side: Literal["left", "right"] | None = None,
        encoding: str | None = None,
        transform: Transform | None = None,
        optional: bool = False,
        many: bool = False,
    ) -> None:
        super().__init__(source, transform=transform, optional=optional, many=many)
        self._encoding = options.encoding("encoding", encoding)
        assert self._selector
        self._selector = dataclasses.replace(self._selector, takes_empty_cells=not optional)
        self._tokens = None
        if tokenizer is not None:
            self._tokens = Tokens(tokenizer, max_length, pad_value, pad_to, pad_side)
            self._has_lengths = True
        elif (max_length, pad_value, pad_to, pad_side) != (None,) * 4:
            raise ValueError("max_length=, pad_value=, pad_to= and pad_side= need a tokenizer=.")

    def _as_it_is(self, cell: Any) -> str | None:
        is_text = isinstance(cell, str) and cell and not cell.isspace()
        return str(cell) if is_text and self._tokens is None else None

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

    def _finish(self, value: Any, out: NDArray | None) -> Any:
        if self._tokens is None:
            return value
        if not isinstance(value, str):
            raise TypeError(
                f"Text's transform runs before its tokenizer, so it must return a str, not "
                f"{type(value).__name__}."
            )
        ids = self._tokens.ids(value)
        return self._tokens.padded([ids])[0] if self._many else ids

    def _column(self, values: Sequence[Any]) -> Any:
        if self._tokens:
            return self._tokens.padded(values)
        return list(values) if {*map(type, values)} == {str} else super()._column(values)


def read_text(part: Part, context: Context, encoding: str | None) -> str:
    given = {"encoding": encoding}
    decoding = DecoderChain(
        part, "text", context.registry, lambda i: Request(info=i, options=given)
    )
    text: str = decoding.result()
    return text
