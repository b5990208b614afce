"""The `Text` field."""

import dataclasses
import numbers
from collections.abc import Callable, Sequence
from typing import Any, Literal

from mmload import options
from mmload.dataset.table import FolderLabel
from mmload.errors import SampleError
from mmload.fields.base import BaseField, Transform, checked_packed
from mmload.fields.context import Context
from mmload.fields.decoders import DecoderChain
from mmload.fields.parts import PartsByRow, without
from mmload.fields.reader import Chunk, Reader
from mmload.fields.selection import Part
from mmload.fields.tensors import NDArray
from mmload.fields.tokens import Tokens
from mmload.plugin.decoder import Decoder, Request
from mmload.plugin.registry import Registry


class Text(BaseField):
    """A field that reads text from a file, a cell or a value in JSON, and optionally tokenises it.

    Without a tokenizer, the batch holds a list of `str`. A file's byte order mark and final line
    breaks are removed, and its other line breaks become `\\n`.

    With a tokenizer, the batch holds padded token ids as `int64 (B, L)`, and
    `batch["<name>_lengths"]` gives the lengths before padding.

    Args:
        source: The part or column to read: `"txt"`, alternatives as in `"txt;text"`, or a path into
            JSON as in `"json:caption"`. The default is the part named like the field, or else the
            sample's only text.
        tokenizer: A tokenizer from `transformers` or `tokenizers`, or any function from a string to
            token ids. The field makes its own copy of a Hugging Face tokenizer, and calls its
            tokenizer on one thread at a time.
        max_length: The greatest number of ids for a text. The default is `pad_to`. A Hugging Face
            tokenizer truncates a longer text and keeps its special tokens. A function's ids are cut
            off at the end.
        pad_value: The id to pad with. The default is the tokenizer's padding id, or 0 if it has
            none.
        pad_to: The length `L` of every batch. By default each batch is padded to its longest text.
        pad_side: Which side to pad, `"left"` or `"right"`. The default is the tokenizer's own
            setting, or else `"right"`.
        packed: Whether to join the samples' ids into the rows that a `Packs` batch sampler plans,
            instead of padding each text. It needs `tokenizer`, and cannot be combined with
            `pad_to`, `pad_side` or `many`.
        encoding: The encoding of text files. The default is UTF-8.
        transform: A function `fn(text)` or `fn(text, rng)`. It runs before the tokenizer, so with a
            tokenizer it must return a string.
        optional: Whether a sample may lack the text. A missing text is `None`, or all padding with
            a tokenizer, and `batch["<name>_present"]` is false for it.
        many: Whether each sample gives a list of texts, from a list cell or from all the parts that
            match. With a tokenizer, each sample has a list of id vectors, which are padded only if
            `pad_to` is given.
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
        packed: bool = False,
        encoding: str | None = None,
        transform: Transform | None = None,
        optional: bool = False,
        many: bool = False,
    ) -> None:
        super().__init__(source, transform=transform, optional=optional, many=many)
        self._encoding = options.encoding("encoding", encoding)
        assert self._selector
        self._selector = dataclasses.replace(self._selector, takes_empty_cells=not optional)
        self._packed = checked_packed(packed, pad_to=pad_to, pad_side=pad_side, many=many or None)
        self._tokens = None
        if tokenizer is not None:
            self._tokens = Tokens(tokenizer, max_length, pad_value, pad_to, pad_side)
            self._has_lengths = not packed
        elif packed:
            raise ValueError("packed=True needs a tokenizer=. For ids, use Array(packed=True).")
        elif (max_length, pad_value, pad_to, pad_side) != (None,) * 4:
            raise ValueError("max_length=, pad_value=, pad_to= and pad_side= need a tokenizer=.")

    @property
    def _loads_columns(self) -> bool:
        return self._is_plain and self._tokens is None

    @property
    def _pad_value(self) -> int:
        return self._tokens.pad_value if self._tokens else 0

    def _reader(self, name: str, registry: Registry) -> Reader:
        return TextFileReader(self, name, registry, self._in_files if self._loads_columns else None)

    def _values_of(self, cells: list[Any]) -> list[str | None] | None:
        if self._tokens:
            return None
        return [str(cell) if isinstance(cell, str) and cell.strip() else None for cell in cells]

    def _in_files(self, files: list[bytes], decoder: Decoder) -> Sequence[str | None]:
        request = Request(options={"encoding": self._encoding})
        try:
            return [decoder.decode(file, request) for file in files]
        except ValueError:  # The loop over samples finds which file it is.
            return [None] * len(files)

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
        return self._tokens.padded(values) if self._tokens else super()._column(values)


class TextFileReader(Reader):
    """A reader that loads a chunk's text files together, if no plugin adds a text decoder."""

    def __init__(
        self,
        field: BaseField,
        name: str,
        registry: Registry,
        values_in: Callable[[list[bytes], Decoder], Sequence[Any]] | None,
    ) -> None:
        """`values_in` returns each file's value, or `None` to leave it to the loop over samples."""
        super().__init__(field, name, registry)
        self._decoder = registry.built_in_decoder("text", "text")
        self._values_in = values_in if registry.is_alone(self._decoder) else None

    def load(
        self, chunk: Chunk, parts: PartsByRow, values: list[Any], stack: NDArray | None
    ) -> None:
        if parts and self._values_in:
            files = chunk.files(parts, lambda part: not part.extension.lower().endswith(".gz"))
            files = {row: file for row, file in files.items() if type(file) is bytes}
            found = self._values_in([*files.values()], self._decoder)
            for row, value in zip(files, found, strict=True):
                values[row] = value
            parts = without(parts, {row for row in files if values[row] is not None})
        super().load(chunk, parts, values, stack)


def read_text(part: Part, context: Context, encoding: str | None) -> str:
    given = {"encoding": encoding}
    decoding = DecoderChain(
        part, "text", context.registry, lambda i: Request(info=i, options=given)
    )
    text: str = decoding.result()
    return text
