"""CSV, TSV and JSON Lines files, as people and spreadsheets save them."""

import codecs
import csv
import gzip
import itertools
import json
import math
import os
import re
import zlib
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from datetime import timedelta
from pathlib import Path
from typing import Any

import numpy as np

from ulimi.common.errors import CorpusError
from ulimi.runtime.files import plain_cell

Spellings = Sequence[str]
"""The headings that mean one column: tiers of space-separated names, best first."""

MAX_BYTES = 2_000_000_000
_BLOCK_BYTES = 1 << 24
_GZIP_SIGNATURE = b"\x1f\x8b"
_WORKBOOK_SUFFIXES = (".xlsx", ".xls", ".ods", ".numbers")
_ARCHIVE = re.compile(
    rb"PK\x03\x04|BZh[1-9]1AY|\xfd7zXZ|7z\xbc\xaf|\x28\xb5\x2f\xfd|Rar!\x1a|.{257}ustar[\0 ]", re.DOTALL
)
"""The openings of zip, bzip2, xz, 7-Zip, Zstandard, RAR and tar files."""
_OPENING_BYTES = 4096
_BYTE_ORDER_MARKS = {
    codecs.BOM_UTF32_LE: "utf-32-le",
    codecs.BOM_UTF32_BE: "utf-32-be",
    codecs.BOM_UTF16_LE: "utf-16-le",
    codecs.BOM_UTF16_BE: "utf-16-be",
    codecs.BOM_UTF8: "utf-8",
}
_LINE = re.compile(r"[^\r\n]*(?:\r+\n?|\n)|[^\r\n]+")
_LINE_END = re.compile("[\r\n]")
_SEPARATORS = "\t,;|"
_MAX_TITLE_LINES = 30  # the header is looked for this far down
_MAX_HEADER_CHARACTERS = 100_000
_MAX_HEADING_CHARACTERS = 40
_NOT_ALPHANUMERIC = re.compile(r"[\W_]+")
_MISSING_VALUES = {"", "-", "?", "n/a", "#n/a", "na", "nan", "none", "null", "unknown"}


class NoHeaderError(CorpusError):
    """A text file in which no line names the required columns."""


@dataclass(frozen=True)
class TextFile:
    """A list's text, with all that is needed to write some of its lines again byte for byte."""

    lines: list[str]
    """Each line keeps its own line end."""
    encoding: str
    byte_order_mark: bytes

    def encode(self, lines: Iterable[str]) -> bytes:
        """`lines` as this file would hold them."""
        return self.byte_order_mark + "".join(lines).encode(self.encoding, "surrogateescape")

    def filled_lines(self) -> Iterator[tuple[int, str]]:
        """The number, from 1, and the stripped text of each line that is not blank."""
        stripped = (line.strip("\ufeff \t\r\n") for line in self.lines)
        return ((number, line) for number, line in enumerate(stripped, 1) if line)


@dataclass(frozen=True)
class Row:
    line: int
    """Where it starts in its file, from 1. Where there are no lines, its number from 0."""
    cells: list[str]
    """It has one cell for each heading, without the spaces that were typed around it."""
    line_count: int = 1
    """A row has several lines where a quoted cell holds line ends."""


@dataclass(frozen=True)
class Table:
    path: Path
    header: list[str]
    rows: list[Row]
    separator: str = ","
    """It is empty in a bare list of paths."""
    row_noun: str = "line"
    header_line: int = 0
    """The header's line, from 1. It is 0 in a list that has no header."""
    quoted: bool = True
    """Whether quotes enclose cells. Otherwise they are text like any other."""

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


def list_suffix(path: Path) -> str:
    """The suffix that says a list's format, in lower case: `.jsonl` for `cuts.JSONL.gz`."""
    return Path(path.name.lower().removesuffix(".gz")).suffix


def _read_bytes(path: Path) -> bytes:
    """A file's content, unzipped if it is gzipped. An archive is refused by its opening, however large it is."""
    too_large = CorpusError(f"{path} is over {MAX_BYTES // 10**9} GB. Divide it into several lists")
    with path.open("rb") as file:
        stream = gzip.GzipFile(fileobj=file) if file.peek().startswith(_GZIP_SIGNATURE) else file
        data = bytearray(stream.read(_OPENING_BYTES))
        if _ARCHIVE.match(data):
            raise CorpusError(f"{path} is an archive, not a table. Unpack it, and give the folder or table in it")
        if path.stat().st_size > MAX_BYTES:
            raise too_large
        while block := stream.read(_BLOCK_BYTES):
            data += block
            if len(data) > MAX_BYTES:
                raise too_large
    return bytes(data)


def read_text(path: Path, save_as: str = "'CSV UTF-8'") -> TextFile:
    """Read a list, decoded by its byte-order mark or as UTF-8. It may be gzipped."""
    if os.path.isdir(path):  # noqa: PTH112 - unlike Path.is_dir, it raises for no path
        raise CorpusError(f"{path} is a folder, and a file is wanted here. Give the table in it")
    if path.suffix.lower() in _WORKBOOK_SUFFIXES:
        raise CorpusError(f"{path} is a workbook. Save it as 'CSV UTF-8'")
    try:
        data = _read_bytes(path)
    except (gzip.BadGzipFile, EOFError, zlib.error) as error:
        raise CorpusError(f"{path} is a damaged gzip file. Copy it again") from error
    except OSError as error:
        raise CorpusError(f"cannot read {path}: {error.strerror}. Check the path") from error
    mark = next(filter(data.startswith, _BYTE_ORDER_MARKS), b"")
    encoding = _BYTE_ORDER_MARKS.get(mark) or json.detect_encoding(data)
    if "\0" in data[:_OPENING_BYTES].decode(encoding, "replace"):
        raise CorpusError(f"{path} is a binary file, not a table. Give a CSV, TSV or JSON Lines file")
    try:
        return TextFile(_LINE.findall(data.removeprefix(mark).decode(encoding)), encoding, mark)
    except UnicodeError as error:
        raise CorpusError(f"{path} is not UTF-8 text. Save it as {save_as}") from error


def read_json_lines(path: Path) -> list[tuple[int, dict[str, Any]]]:
    """Each line's number and object. Blank lines are left out."""
    entries = []
    for number, line in read_text(path).filled_lines():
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
    return str(value)


def is_missing(cell: str) -> bool:
    """Whether a cell is empty, or holds what people, R and pandas write for no value."""
    return cell.casefold() in _MISSING_VALUES


def heading_key(heading: str) -> str:
    """A key that is equal for `Speaker ID`, `speaker_id` and `speakerId`."""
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
    """The required columns in words, each with a few of its headings, for a message."""
    shown = {name: " ".join(tiers).split()[:4] for name, tiers in required.items()}
    return " and ".join(f"a {name} column ({', '.join(headings)})" for name, headings in shown.items())


def _split_rows(
    lines: Sequence[str], separator: str, first_line: int = 1, *, quoted: bool = True, strict: bool = False
) -> Iterator[Row]:
    reader = csv.reader(
        lines,
        delimiter=separator,
        skipinitialspace=True,
        strict=strict,
        quoting=csv.QUOTE_MINIMAL if quoted else csv.QUOTE_NONE,
    )
    lines_read = 0
    for cells in reader:
        yield Row(first_line + lines_read, [plain_cell(cell.strip()) for cell in cells], reader.line_num - lines_read)
        lines_read = reader.line_num


def _quoted_rows(table: Table, lines: Sequence[str]) -> list[Row] | None:
    """The rows of the `lines` under a header, or None where their quotes are only text, as they may be between tabs."""
    separator, width = table.separator, len(table.header)

    def has_open_quote(row: Row) -> bool:
        """A quote that never closes swallows the cells and rows after it."""
        holds_rows = any(cell.count(separator) >= width - 1 and _LINE_END.search(cell) for cell in row.cells)
        holds_cells = len(row.cells) < width and any("\t" in cell for cell in row.cells)
        return (holds_rows and row.line_count > 1) or (holds_cells and separator == "\t")

    blank_row = separator * width + "\n"  # for a quote on the last line to swallow
    problem = "a quote is never closed"
    try:
        rows = list(_split_rows([*lines, blank_row], separator, table.header_line + 1, strict=separator == "\t"))
        unclosed = next((row for row in rows if has_open_quote(row)), None)
        if unclosed is None and rows[-1].line_count == 1:
            return rows
        problem += f" on line {(unclosed or rows[-1]).line}"
    except csv.Error:
        pass
    if separator != "\t":
        raise CorpusError(f"{table.path}: {problem}. Close it or remove it")
    return None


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

    lines = read_text(path).lines
    try:
        for (number, line), separator in itertools.product(enumerate(lines[:_MAX_TITLE_LINES], 1), _SEPARATORS):
            header = next(_split_rows([line[:_MAX_HEADER_CHARACTERS]], separator)).cells
            if is_header(header):
                table = Table(path, header, [], separator, header_line=number)
                break
        else:
            raise NoHeaderError(f"{path} has no header row with {missing_columns(required)}. Add one")
        rows = _quoted_rows(table, lines[number:]) if quoted else None
        if rows is None:
            table = replace(table, quoted=False)
            rows = list(_split_rows(lines[number:], separator, number + 1, quoted=False))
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
            table.rows.append(Row(row.line, row.cells[: len(header)] + padding, row.line_count))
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
