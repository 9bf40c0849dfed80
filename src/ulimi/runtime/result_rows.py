"""Rows of results as CSV or JSON Lines: writing them, and reading them back after a person has edited the file."""

import csv
import itertools
import json
import re
from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Literal, NamedTuple, Self

from ulimi.common.errors import UsageError
from ulimi.runtime.files import plain_cell, table_line

Row = Mapping[str, Any]

LIST_COLUMNS = ("index", "start", "end")
_REQUIRED = ("path", "status", "language")
_JSON_OPENING = '{"path": '
_MAX_HEADER_CHARACTERS = 100_000
_BOM = "\ufeff"
_CUT_CHARACTER = re.compile(r"[\udc80-\udcff]{1,3}\Z")
_NOT_UTF_8 = re.compile(r"[\0\udc80-\udcff]")  # nulls are a sign of UTF-16


def part_name(path: str, index: object, start: object) -> str:
    """Return the name under which a list's row is resumed, where it gives a part of a recording."""
    with suppress(ValueError):  # a spreadsheet may have saved the time with other decimals
        start = f"{float(str(start).replace(',', '.')):.2f}"
    return f"{path}#{index}@{start}"


class StoredRow(NamedTuple):
    text: str
    """The row exactly as the file has it, with its line end."""
    values: Row
    """The fields, less a table's empty cells. A header or a blank line has none."""


@dataclass(frozen=True)
class RowFormat:
    """How a command writes its results. Every row has a `path`, which comes first, a `status` and a `language`."""

    kind: Literal["csv", "json"]
    columns: tuple[str, ...]
    """The fields that a table has. JSON has every field of a row."""
    part_columns: tuple[str, ...] = ()
    """The fields that tell the rows of one input apart, such as its channel."""
    has_list_rows: bool = False
    """Whether a row with an `index` and a `start` is an input of its own, and not one of its path's rows."""
    separator: str = ","
    line_end: str = "\n"

    def header(self) -> str:
        return "" if self.kind == "json" else self.line({column: column for column in self.columns})

    def line(self, row: Row) -> str:
        if self.kind == "json":
            return json.dumps(row) + self.line_end
        return table_line(map(row.get, self.columns), self.separator).decode().removesuffix("\n") + self.line_end

    def input_name(self, row: Row) -> str:
        path = str(row.get("path") or "-")
        is_list_row = self.has_list_rows and row.get("index") is not None
        return part_name(path, row["index"], row.get("start")) if is_list_row else path

    def part(self, row: Row) -> tuple[str, ...]:
        return tuple("" if row.get(column) is None else str(row[column]) for column in self.part_columns)

    def as_saved_in(self, path: Path) -> Self:
        """Adopt the columns, the separator and the line end that an editor or a spreadsheet has given the file."""
        first = next(_lines(path))[:_MAX_HEADER_CHARACTERS].removeprefix(_BOM)
        saved = replace(self, line_end="\r\n" if first.endswith("\r\n") else "\n")
        if self.kind == "json" or self.header().startswith(first):
            return saved
        separator = max(",;\t", key=first.count)
        headings = tuple(cell.strip().lower() for cell in next(csv.reader([first], delimiter=separator)))
        list_columns = LIST_COLUMNS if self.has_list_rows and "index" in self.columns else ()
        if missing := [column for column in (*_REQUIRED, *self.part_columns, *list_columns) if column not in headings]:
            raise UsageError(
                f"{path} has no column {missing[0]!r} in its first line. "
                "Restore it, give the --format that it was made with, or choose another name"
            )
        return replace(saved, columns=headings, separator=separator)

    def read(self, path: Path) -> Iterator[StoredRow]:
        """Yield all of a file's text, row by row, but for a last line that a crash has left unreadable."""
        lines, copies = itertools.tee(_lines(path))
        unmarked = (line.removeprefix(_BOM) for line in copies)
        reader = csv.reader(unmarked, delimiter=self.separator, strict=True)
        for number, text in enumerate(lines, 1):
            is_ended = text.endswith(("\n", "\r"))
            try:
                if self.kind == "json":
                    yield StoredRow(text, _json_fields(next(unmarked)))
                    continue
                number, cells = reader.line_num + 1, next(reader)
            except (ValueError, RecursionError, csv.Error) as error:
                if not is_ended and self._is_left_open(text):
                    return
                problem = "is not JSON with a path and a status" if self.kind == "json" else "has a stray quote"
                raise UsageError(
                    f"{path}, line {number} {problem}. Mend it, give the file's --format, or choose another name"
                ) from error
            has_answer = number > 1 and set(_REQUIRED) <= set(self.columns[: len(cells)])
            if is_ended or has_answer:
                text += "".join(itertools.islice(lines, reader.line_num - number))  # a cell may hold line ends
                pairs = itertools.zip_longest(self.columns, map(str.strip, cells), fillvalue="")
                yield StoredRow(text, {heading: plain_cell(cell) for heading, cell in pairs if cell and number > 1})

    def _is_left_open(self, line: str) -> bool:
        """Whether a line stops inside a quoted cell, or inside one of our JSON objects."""
        if self.kind == "csv":
            return line.count('"') % 2 == 1
        return _JSON_OPENING.startswith(line[: len(_JSON_OPENING)]) and line.count("{") > line.count("}")


def _json_fields(line: str) -> Row:
    fields = json.loads(line) if line.strip() else {}
    if line.strip() and not (isinstance(fields, dict) and "path" in fields and "status" in fields):
        raise ValueError("not a row")
    return dict(fields)


def _lines(path: Path) -> Iterator[str]:
    """Yield a UTF-8 file's lines with their own line ends, less any last character that was cut in two."""
    with path.open(encoding="utf-8", errors="surrogateescape", newline="") as file:
        for number, line in enumerate(file, 1):
            whole = line if line.endswith("\n") else _CUT_CHARACTER.sub("", line)
            if _NOT_UTF_8.search(whole):
                raise UsageError(f"{path}, line {number} is not UTF-8 text. Save the file as 'CSV UTF-8'")
            yield whole
