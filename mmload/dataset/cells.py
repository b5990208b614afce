"""The cells of CSV and TSV files: text, which a field may take for a number."""

import math
import re

from mmload.errors import SampleError

# No leading zeros, and no exponent as in `12e3`: such cells are identifiers.
_WHOLE = re.compile(r"-?(?:0|[1-9][0-9]{0,30})")
_FRACTION = re.compile(r"-?(?:0|[1-9][0-9]*)?(?:\.[0-9]+(?:[eE][+-]?[0-9]+)?|[eE][+-][0-9]+)")
# With both marks, it is clear which one groups thousands.
_GROUPED = re.compile(
    r"(-?[1-9][0-9]{0,2}([,. \xa0\u202f])[0-9]{3}(?:\2[0-9]{3})*)(?!\2)[.,]([0-9]+)"
)
_THOUSANDS_OR_FRACTION = re.compile(r"-?[1-9][0-9]{0,2}[.,][0-9]{3}")


class Cell(str):
    """A cell's text, from a format without types. The class carries that through `Dataset.map`."""

    __slots__ = ()

    def number(self) -> int | float | None:
        """Return the plain number that this spells. Raises `SampleError` if it spells two."""
        return _plain_number(self.strip())


class SemicolonCell(Cell):
    """A cell of a file with semicolons, where a comma may be the decimal mark."""

    __slots__ = ()
    _doubtful_mark = ","

    def number(self) -> int | float | None:
        text = self.strip()
        if self._doubtful_mark in text and _THOUSANDS_OR_FRACTION.fullmatch(text):
            whole, fraction = text.replace(self._doubtful_mark, ""), text.replace(",", ".")
            raise SampleError(
                f"{text!r} may mean {whole} or {fraction} in a file with semicolons. "
                f"Write {whole} or {text}0."
            )
        return _plain_number(text if _GROUPED.fullmatch(text) else text.replace(",", "."))


class DecimalCommaCell(SemicolonCell):
    """A cell of a file in which other cells show that the comma is the decimal mark."""

    __slots__ = ()
    _doubtful_mark = "."


def _plain_number(text: str) -> int | float | None:
    if _WHOLE.fullmatch(text):
        return int(text)
    if grouped := _GROUPED.fullmatch(text):
        text = f"{grouped[1].replace(grouped[2], '')}.{grouped[3]}"
    if _FRACTION.fullmatch(text) and text.lstrip("-")[0] not in "eE":
        return number if math.isfinite(number := float(text)) else None
    return None
