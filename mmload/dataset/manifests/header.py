"""The detection of a CSV or TSV file's header, and of how its cells are separated."""

import collections
import contextlib
import dataclasses
import importlib.util
import io
import itertools
import logging
import re
from collections.abc import Iterable
from typing import Any, NamedTuple

from mmload.dataset.cells import Cell
from mmload.dataset.manifests.text import malformed
from mmload.errors import DatasetError, listed, shown
from mmload.plugin.registry import Registry
from mmload.storage import urls

_log = logging.getLogger("mmload")

_DELIMITERS = ",;\t|"
_EXCEL_HINT = re.compile(r'\s*"?sep=(.)"?[,;\t ]*\n', re.IGNORECASE)
_LINES_JUDGED = 200


def _own_csv() -> Any:
    """Load a second instance of csv's parser, whose limit on a cell is not the user's program's."""
    spec = importlib.util.find_spec("_csv")
    assert spec and spec.loader
    module = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    module.field_size_limit(2**31 - 1)  # `manifest_size` bounds a cell.
    return module


csv = _own_csv()


@dataclasses.dataclass(frozen=True, slots=True)
class Dialect:
    """The way that a file separates and quotes its cells.

    `spaced` says that a space follows each delimiter, and so is no part of the next cell.
    """

    delimiter: str
    quoted: bool
    spaced: bool = False

    def reader(self, lines: Iterable[str], strict: bool = True) -> Any:
        return csv.reader(
            lines,
            delimiter=self.delimiter,
            quoting=csv.QUOTE_MINIMAL if self.quoted else csv.QUOTE_NONE,
            skipinitialspace=self.spaced,
            strict=strict,
        )


class Header(NamedTuple):
    """A file's dialect, the names of its columns, and the line that has them.

    `names` has `""` for a column without a name. `line` counts from 1.
    """

    dialect: Dialect
    names: list[str]
    line: int


class _ParsedRow(NamedTuple):
    """One of a file's first rows, as a candidate dialect parses it."""

    line: int
    cells: list[str]  # Without padding, and without empty ones at the end.
    width: int
    follows_gap: bool


def find_header(text: bytes, url: str, is_tsv: bool, registry: Registry) -> Header:
    """Return the first row that is no title, under the delimiter that suits the most rows."""
    lines = [line.decode() for line in itertools.islice(io.BytesIO(text), _LINES_JUDGED)]
    if lines and set(lines[0]) & set(_DELIMITERS) and not any("\t" in line for line in lines):
        is_tsv = False  # A CSV file under the wrong name.
    delimiters = "\t" if is_tsv else _DELIMITERS
    if hint := _EXCEL_HINT.fullmatch(lines[0] if lines else ""):
        delimiters, lines[0] = hint[1], "\n"
    readings = []
    for delimiter in delimiters:
        dialect = Dialect(delimiter, quoted=not is_tsv, spaced=delimiter != " ")
        records = _records(lines, dialect)
        readings.append((dialect, _without_title(records, registry), records))
    dialect, table, records = max(readings, key=lambda reading: _agreement(reading[1]))
    if not table:
        raise DatasetError(f"{shown(url)} is empty. A manifest needs a header, and then its rows.")

    line, names = table[0].line, table[0].cells
    if line > records[0].line:
        title = lines[records[0].line - 1].strip()[:80]
        _log.warning("%s: line %d is the header, below the title %r.", shown(url), line, title)
    if is_tsv and all(len(name) > 1 and name[0] == name[-1] == '"' for name in names):
        dialect = dataclasses.replace(dialect, quoted=True)  # As R writes it.
        names = [name[1:-1].strip() for name in names]
    spaced = f"{dialect.delimiter} " in lines[line - 1].rstrip()
    _check(names, table[1].cells if len(table) > 1 else [], url, line, registry)
    return Header(dataclasses.replace(dialect, spaced=spaced), names, line)


def _records(lines: list[str], dialect: Dialect) -> list[_ParsedRow]:
    """Return the rows that are not empty. Faults are left for the scan of the whole file."""
    records, line, follows_gap = [], 1, False
    reader = dialect.reader(lines, strict=False)
    with contextlib.suppress(csv.Error):
        for row in reader:
            cells = [cell.strip() for cell in row]
            while cells and not cells[-1]:
                cells.pop()
            if cells:
                records.append(_ParsedRow(line, cells, len(row), follows_gap))
            line, follows_gap = reader.line_num + 1, not cells
    return records


def _without_title(records: list[_ParsedRow], registry: Registry) -> list[_ParsedRow]:
    """Drop the lines above a header: those of one cell, comments, and a narrower block.

    What follows must look like a header, or the rows of one column could pass for a title.
    """
    for position, record in enumerate(records):
        rest = records[position:]
        if len(record.cells) == 1 or _is_narrow_title(rest):
            continue
        fits = 2 * sum(each.width >= len(record.cells) for each in rest) > len(rest)
        is_data = any(_is_data(cell, registry) for cell in record.cells)
        return rest if fits and not is_data else records
    return records


def _is_narrow_title(records: list[_ParsedRow]) -> bool:
    """Tell whether a comment, or a block above an empty line, is narrower than the next row."""
    for above, below in itertools.pairwise(records[: len(records) // 2 + 1]):
        if len(below.cells) > len(records[0].cells):
            return below.follows_gap or above.cells[0].startswith("#")
    return False


def _agreement(table: list[_ParsedRow]) -> tuple[int, int]:
    """Return how many rows are as wide as a header of several columns, and that width."""
    if not table or table[0].width < 2:
        return 0, 0
    return sum(len(table[0].cells) <= row.width <= table[0].width for row in table), table[0].width


def _is_data(cell: str, registry: Registry) -> bool:
    return Cell(cell).number() is not None or _names_a_file(cell, registry)


def _names_a_file(cell: str, registry: Registry) -> bool:
    return bool(registry.modalities_of(urls.file_extension(cell)) - {"text"})


def _check(names: list[str], below: list[str], url: str, line: int, registry: Registry) -> None:
    for name, cell in zip(names, below, strict=False):
        if _names_a_file(name, registry) and _names_a_file(cell, registry):
            raise malformed(
                url,
                line,
                f"{shown(name)!r} is a file, where a column's name should be. "
                "Add a header line, such as 'path,label'.",
            )
    counts = collections.Counter(name.casefold() for name in names if name)
    if twice := [name for name, count in counts.items() if count > 1]:
        raise malformed(
            url, line, f"the header has these names twice: {listed(twice)}. Rename one of each."
        )
