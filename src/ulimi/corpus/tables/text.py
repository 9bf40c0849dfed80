"""CSV, TSV and JSON Lines files, as people and spreadsheets save them."""

import csv
import gzip
import io
import itertools
import json
import math
import re
import zlib
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from datetime import timedelta
from pathlib import Path
from typing import Any

import numpy as np

from ulimi.common.errors import CorpusError
from ulimi.runtime.files import plain_cell

Spellings = Sequence[str]
"""The headings that mean one column: tiers of space-separated names, best first."""

MAX_BYTES = 2_000_000_000
_GZIP_SIGNATURE, _GZIP_BLOCK_BYTES = b"\x1f\x8b", 1 << 24
_SEPARATORS = "\t,;|"
_MAX_TITLE_LINES = 30  # the header is looked for this far down
_MAX_HEADER_CHARACTERS = 100_000
_MAX_HEADING_CHARACTERS = 40
_NOT_ALPHANUMERIC = re.compile(r"[\W_]+")
_MISSING_VALUES = {"", "-", "?", "n/a", "#n/a", "na", "nan", "none", "null", "unknown"}


class NoHeaderError(CorpusError):
    """A text file in which no line names the required columns."""


@dataclass(frozen=True)
class Row:
    line: int
    """Where it starts in its file, from 1. Where there are no lines, its number from 0."""
    cells: list[str]
    """One for each heading, with no spaces around it."""


@dataclass(frozen=True)
class Table:
    path: Path
    header: list[str]
    rows: list[Row]
    separator: str = ","
    row_noun: str = "line"

    def where(self, row: Row) -> str:
        """A row's file and line, for messages."""
        return f"{self.path}, {self.row_noun} {row.line}"

    def cell(self, row: Row, column: Sequence[int], meaning: str) -> str:
        """A row's value at the positions that `find_column` gave, which must agree. Empty if there are none."""
        if len({row.cells[position] for position in column}) > 1:
            raise self.ambiguous(row, column, meaning)
        return row.cells[column[0]] if column else ""

    def ambiguous(self, row: Row, column: Sequence[int], meaning: str) -> CorpusError:
        names = " and ".join(repr(self.header[position]) for position in column)
        return CorpusError(
            f"{self.where(row)}: the columns {names} could each be the {meaning}, and differ. Rename one"
        )


def _read_bytes(path: Path) -> bytes:
    too_large = CorpusError(f"{path} is over {MAX_BYTES // 10**9} GB. Divide it into several lists")
    if path.stat().st_size > MAX_BYTES:
        raise too_large
    data = path.read_bytes()
    if not data.startswith(_GZIP_SIGNATURE):
        return data
    unpacked = bytearray()
    with gzip.open(io.BytesIO(data)) as packed:
        while block := packed.read(_GZIP_BLOCK_BYTES):
            unpacked += block
            if len(unpacked) > MAX_BYTES:
                raise too_large
    return bytes(unpacked)


def read_text(path: Path) -> str:
    """A list's text, decoded by its byte-order mark or as UTF-8, with Unix line endings. It may be gzipped."""
    try:
        data = _read_bytes(path)
        return re.sub(r"\r+\n?", "\n", data.decode(json.detect_encoding(data)))
    except (gzip.BadGzipFile, EOFError, zlib.error) as error:
        raise CorpusError(f"{path} is a damaged gzip file. Copy it again") from error
    except OSError as error:
        raise CorpusError(f"cannot read {path}: {error.strerror}. Check the path") from error
    except UnicodeError as error:
        raise CorpusError(f"{path} is not UTF-8 text. Save it as 'CSV UTF-8'") from error


def read_json_lines(path: Path) -> list[tuple[int, dict[str, Any]]]:
    """Each line's number and object. Blank lines are left out."""
    entries = []
    for number, line in enumerate(read_text(path).split("\n"), 1):
        if not (line := line.strip("\ufeff \t")):
            continue
        try:
            entries.append((number, dict(json.loads(line).items())))
        except (ValueError, AttributeError, RecursionError) as error:
            raise CorpusError(f"{path}, line {number} is not a JSON object. Write one on each line") from error
    return entries


def cell_text(value: object) -> str:
    """A value as a table would hold it."""
    if isinstance(value, timedelta):
        return str(value.total_seconds())
    if value is None or (isinstance(value, float | np.floating) and math.isnan(value)):
        return ""
    if isinstance(value, bytes | bytearray | memoryview):
        return ""
    if isinstance(value, np.ndarray):
        value = value.tolist()
    if isinstance(value, Mapping | list | tuple):
        return json.dumps(value, ensure_ascii=False, default=cell_text)
    return str(value).strip()


def is_missing(cell: str) -> bool:
    """Whether a cell is empty, or holds what people, R and pandas write for no value."""
    return cell.casefold() in _MISSING_VALUES


def heading_key(heading: str) -> str:
    """Equal for `Speaker ID`, `speaker_id` and `speakerId`."""
    return _NOT_ALPHANUMERIC.sub("", heading.casefold())


def _heading_keys(tier: str) -> set[str]:
    return {heading_key(name) for name in tier.split()}


def find_column(header: Sequence[str], spellings: Spellings) -> list[int]:
    """The positions of the headings in the best tier that `header` has. Several are equally good."""
    keys = [heading_key(heading) for heading in header]
    for tier in map(_heading_keys, spellings):
        if positions := [position for position, key in enumerate(keys) if key in tier]:
            return positions
    return []


def missing_columns(required: Mapping[str, Spellings]) -> str:
    """For a message: each column, with a few of its headings."""
    shown = {name: " ".join(tiers).split()[:4] for name, tiers in required.items()}
    return " and ".join(f"a {name} column ({', '.join(headings)})" for name, headings in shown.items())


def _split_rows(
    text: str, separator: str, first_line: int = 1, *, quoted: bool = True, strict: bool = False
) -> Iterator[Row]:
    reader = csv.reader(
        io.StringIO(text),
        delimiter=separator,
        skipinitialspace=True,
        strict=strict,
        quoting=csv.QUOTE_MINIMAL if quoted else csv.QUOTE_NONE,
    )
    line = first_line
    for cells in reader:
        yield Row(line, [plain_cell(cell.strip()) for cell in cells])
        line = first_line + reader.line_num


def _body_rows(table: Table, text: str, first_line: int) -> list[Row]:
    """A quote that never closes swallows the rows after it. Between tabs, a quote that ends no cell is only text."""
    separator, width = table.separator, len(table.header)

    def has_open_quote(row: Row) -> bool:
        holds_rows = any("\n" in cell and cell.count(separator) >= width - 1 for cell in row.cells)
        holds_cells = len(row.cells) < width and any("\t" in cell for cell in row.cells)
        return holds_rows or (holds_cells and separator == "\t")

    text += "\n" + separator * width  # a blank row, for a quote on the last line to swallow
    problem = "a quote is never closed"
    try:
        rows = list(_split_rows(text, separator, first_line, strict=separator == "\t"))
        unclosed = next((row for row in rows if has_open_quote(row)), None)
        if unclosed is None:
            return rows
        problem += f" on line {unclosed.line}"
    except csv.Error:
        pass
    if separator != "\t":
        raise CorpusError(f"{table.path}: {problem}. Close it or remove it")
    return list(_split_rows(text, separator, first_line, quoted=False))


def _without_trailing_blanks(cells: Sequence[str]) -> list[str]:
    return list(itertools.dropwhile(lambda cell: not cell, reversed(cells)))[::-1]


def read_table(path: Path, required: Mapping[str, Spellings], *, quoted: bool = True) -> Table:
    """The table under the first line that has a heading for each `required` column. Blank rows are left out.

    Unless `quoted`, a quote is text like any other.
    """
    required_keys = [_heading_keys(" ".join(spellings)) for spellings in required.values()]

    def is_header(cells: Sequence[str]) -> bool:
        keys = {heading_key(cell) for cell in cells if len(cell) <= _MAX_HEADING_CHARACTERS}
        return all(keys & wanted for wanted in required_keys)

    lines = read_text(path).split("\n", _MAX_TITLE_LINES)
    try:
        for (number, line), separator in itertools.product(enumerate(lines[:_MAX_TITLE_LINES], 1), _SEPARATORS):
            header = next(_split_rows(line[:_MAX_HEADER_CHARACTERS], separator), Row(number, [])).cells
            if is_header(header):
                table = Table(path, header, [], separator)
                body, first = "\n".join(lines[number:]), number + 1
                rows = (
                    _body_rows(table, body, first) if quoted else [*_split_rows(body, separator, first, quoted=False)]
                )
                break
        else:
            raise NoHeaderError(f"{path} has no header row with {missing_columns(required)}. Add one")
    except csv.Error as error:
        raise CorpusError(f"{path} is not a table ({error}). Save it as CSV or TSV") from error

    header_keys = _without_trailing_blanks([heading_key(heading) for heading in header])
    for row in rows:
        keys = [heading_key(cell) for cell in row.cells] if is_header(row.cells) else []
        if any(key and key in header_keys for key in keys):  # where two lists were joined
            if _without_trailing_blanks(keys) != header_keys:
                raise CorpusError(f"{table.where(row)} is a second header, with other columns. Keep the lists apart")
        elif any(row.cells[len(header) :]):
            raise CorpusError(
                f"{table.where(row)} has more cells than the header. Put quotes around a cell with {separator!r}"
            )
        elif any(row.cells):
            padding = [""] * (len(header) - len(row.cells))
            table.rows.append(Row(row.line, row.cells[: len(header)] + padding))
    return table


def read_pairs(path: Path, columns: Mapping[str, Spellings], optional: re.Pattern[str] | None = None) -> dict[str, str]:
    """A table of two columns, such as a label map: the values of the second by those of the first.

    Only a key that matches `optional` may have an empty value.
    """
    table = read_table(path, columns)
    positions = {name: find_column(table.header, spellings) for name, spellings in columns.items()}
    pairs: dict[str, str] = {}
    for row in table.rows:
        key, value = (table.cell(row, column, name) for name, column in positions.items())
        if not (key and (value or (optional and optional.fullmatch(key)))):
            raise CorpusError(f"{table.where(row)} has an empty cell. Fill it in or delete the row")
        if pairs.setdefault(key, value) != value:
            raise CorpusError(f"{table.where(row)} gives {key!r} a second value. Keep one")
    return pairs
