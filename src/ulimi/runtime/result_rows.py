"""Rows of results as CSV, TSV or JSON Lines: writing them, and finding them again in a file."""

import codecs
import csv
import io
import json
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import IO, Any, Literal, NamedTuple

from ulimi.common.errors import UsageError
from ulimi.runtime.files import plain_cell, safe_cell

Row = Mapping[str, Any]
"""Its first key is `path`."""
_JSON_OPENING = b'{"path": '


class _TooFewCells(ValueError):
    pass


class StoredRow(NamedTuple):
    """What resuming needs to know of a row in a file."""

    path: str
    part: tuple[str, ...]
    """The values of the format's `part_columns`. All are empty if this is its input's only row."""
    failed: bool
    start: int
    stop: int
    """Byte offsets."""
    terminated: bool = True
    """Without a line end, a table's last cell may have been cut short."""
    missing_cells: int = 0
    """How many columns have been added since the row was written."""


class Contents(NamedTuple):
    rows: list[StoredRow]
    tidy: bool
    """Whether rows can be appended as it is: it has today's header, and ends with a whole line."""


class _Lines:
    """A binary file's lines as text, keeping count of how far they have been read."""

    def __init__(self, file: IO[bytes]) -> None:
        self._file = file
        self.number, self.offset, self.last = 0, 0, b""

    def __iter__(self) -> Iterator[str]:
        for line in self._file:
            self.number, self.offset, self.last = self.number + 1, self.offset + len(line), line
            yield line.removeprefix(codecs.BOM_UTF8).decode(errors="surrogateescape")

    @property
    def terminated(self) -> bool:
        return self.last.endswith(b"\n")


@dataclass(frozen=True)
class RowFormat:
    """How one command writes its results."""

    kind: Literal["csv", "tsv", "json"]
    columns: tuple[str, ...]
    """Of a table. New ones go last, so that an older file can be resumed. JSON has every key of a row."""
    part_columns: tuple[str, ...] = ()
    """What tells the rows of one input apart, such as its channel."""
    status_column: str = "status"
    """Holds "error" for an input that failed."""

    @property
    def _delimiter(self) -> str:
        return "\t" if self.kind == "tsv" else ","

    def header(self) -> bytes:
        return b"" if self.kind == "json" else self._table_line(self.columns)

    def encode(self, row: Row) -> bytes:
        """One row, with its line end."""
        if self.kind == "json":
            return f"{json.dumps(row)}\n".encode()
        return self._table_line(row.get(column) for column in self.columns)

    def _table_line(self, cells: Iterable[object]) -> bytes:
        line = io.StringIO()
        csv.writer(line, delimiter=self._delimiter).writerow(map(safe_cell, cells))  # quotes both \r and \n
        return line.getvalue().removesuffix("\r\n").encode(errors="surrogateescape") + b"\n"

    def stored(self, row: Row, start: int, stop: int) -> StoredRow:
        part = tuple("" if row.get(column) is None else str(row[column]) for column in self.part_columns)
        return StoredRow(str(row["path"]), part, row[self.status_column] == "error", start, stop)

    def copy(self, file: IO[bytes], row: StoredRow) -> bytes:
        """The line of `row` in `file`, with a line end and an empty cell for each new column."""
        file.seek(row.start)
        line = file.read(row.stop - row.start).rstrip(b"\r\n")
        return line + self._delimiter.encode() * row.missing_cells + b"\n"

    def read(self, path: Path) -> Contents:
        """Every row of `path`, but for a last line that was cut short. Any other kind of file is refused."""
        rows: list[StoredRow] = []
        with path.open("rb") as file:
            lines = _Lines(file)
            try:
                for row in self._json_rows(lines) if self.kind == "json" else self._table_rows(lines):
                    rows.append(row)
            except (ValueError, KeyError, TypeError, RecursionError, csv.Error) as error:
                if not self._was_cut_short(lines, rows, error):
                    raise UsageError(
                        f"{path}, line {lines.number} is not {self.kind.upper()} as this command writes it. "
                        "Restore the file, give the --format that it was made with, or choose another name"
                    ) from error
        tidy = bool(rows) and lines.terminated and not rows[0].missing_cells
        return Contents(rows, tidy)

    def values(self, path: Path) -> Iterator[Row]:
        """The fields of each row of a file that a run has just finished. Those of a table are text."""
        with path.open("rb") as file:
            if self.kind == "json":
                yield from map(json.loads, filter(str.strip, _Lines(file)))
            else:
                yield from csv.DictReader(_Lines(file), delimiter=self._delimiter)

    def _was_cut_short(self, lines: _Lines, rows: list[StoredRow], error: Exception) -> bool:
        """Whether all that could not be read is the start of one of our lines, as a kill or a full disk leaves it."""
        if lines.terminated:
            return False
        if self.kind == "json":
            opens_as_ours = _JSON_OPENING.startswith(lines.last[: len(_JSON_OPENING)])
            return opens_as_ours and isinstance(error, json.JSONDecodeError)
        if lines.number == 1:
            return self.header().startswith(lines.last)
        only_line_left = rows[-1].stop + len(lines.last) == lines.offset if rows else lines.number == 2
        return only_line_left and isinstance(error, _TooFewCells | csv.Error)

    def _json_rows(self, lines: _Lines) -> Iterator[StoredRow]:
        for line in lines:
            if line.strip():
                row = json.loads(line)
                if not isinstance(row, dict):
                    raise TypeError("not an object")
                yield self.stored(row, lines.offset - len(lines.last), lines.offset)

    def _table_rows(self, lines: _Lines) -> Iterator[StoredRow]:
        reader = csv.reader(lines, delimiter=self._delimiter, strict=True)
        header = tuple(next(reader))
        if header != self.columns[: len(header)] or self.status_column not in header:
            raise ValueError("other columns")
        start = lines.offset
        for cells in reader:
            if 0 < len(cells) < len(header):
                raise _TooFewCells
            if cells:
                row = self.stored(dict(zip(header, map(plain_cell, cells), strict=True)), start, lines.offset)
                yield row._replace(terminated=lines.terminated, missing_cells=len(self.columns) - len(header))
            start = lines.offset
