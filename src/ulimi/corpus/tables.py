"""CSV and TSV files, as spreadsheets really save them."""

import csv
import io
import itertools
import json
import re
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

from ulimi.common.errors import CorpusError
from ulimi.runtime.files import plain_cell

Columns = Mapping[str, Sequence[str]]
"""For each column that is wanted, the headers that mean it: tiers of space-separated names, best first."""

SEPARATOR = "separator"
MAX_BYTES = 2_000_000_000
_SEPARATORS = "\t,;|"
_TITLE_LINES = 30  # the header is looked for this far down


def read_text(path: Path) -> str:
    try:
        if path.stat().st_size > MAX_BYTES:
            raise CorpusError(f"{path} is over {MAX_BYTES // 10**9} GB. Divide it into several lists")
        data = path.read_bytes()
        return re.sub(r"\r+\n?", "\n", data.decode(json.detect_encoding(data)))  # by its byte-order mark, or UTF-8
    except OSError as error:
        raise CorpusError(f"cannot read {path}: {error.strerror}. Check the path") from error
    except UnicodeError as error:
        raise CorpusError(f"{path} is not UTF-8 text. Save it as 'CSV UTF-8'") from error


def _heading(cell: str) -> str:
    return re.sub(r"[\s_-]+", "_", cell.strip("\ufeff#\"' \xa0\t").casefold())


def _places(header: list[str], columns: Columns) -> dict[str, list[int]]:
    """Where each wanted column is. Several places mean several equally good headers."""
    names = [_heading(cell) for cell in header]
    places = {}
    for column, tiers in columns.items():
        for tier in tiers:
            if found := [place for place, name in enumerate(names) if name in tier.split()]:
                places[column] = found
                break
    return places


def _split(text: str, separator: str, *, quoted: bool = True) -> Iterator[tuple[int, list[str]]]:
    """Each row, with the number of its first line."""
    reader = csv.reader(
        io.StringIO(text),
        delimiter=separator,
        skipinitialspace=True,
        quoting=csv.QUOTE_MINIMAL if quoted else csv.QUOTE_NONE,
    )
    line = 1
    for cells in reader:
        yield line, cells
        line = reader.line_num + 1


def _rows(path: Path, text: str, separator: str, width: int, first_line: int) -> list[tuple[int, list[str]]]:
    """A quote that never closes swallows the rows after it. Between tabs, as in Common Voice, it is only text."""
    problem = "a quote is never closed"
    try:
        rows = list(_split(text, separator))
        unclosed = [n for n, cells in rows if any("\n" in c and c.count(separator) >= width - 1 for c in cells)]
        if not unclosed:
            return rows
        problem += f" on line {first_line + unclosed[0]}"
    except csv.Error:
        pass
    if separator != "\t":
        raise CorpusError(f"{path}: {problem}. Close it or remove it")
    return list(_split(text, separator, quoted=False))


def read_rows(path: Path, columns: Columns, required: Sequence[str]) -> Iterator[tuple[str, dict[str, str]]]:
    """Each row's place, for messages, and its cells by the names in `columns`, with the table's SEPARATOR."""
    lines = read_text(path).split("\n", _TITLE_LINES)
    try:
        for (number, line), separator in itertools.product(enumerate(lines[:_TITLE_LINES], 1), _SEPARATORS):
            header = next(_split(line[:100_000], separator), (0, []))[1]
            places = _places(header, columns)
            if places.keys() >= set(required):
                rows = _rows(path, "\n".join(lines[number:]), separator, len(header), number)
                break
        else:
            wanted = " and ".join(
                f"a {name} column ({', '.join(' '.join(columns[name]).split())})" for name in required
            )
            raise CorpusError(f"{path} has no header row with {wanted}. Add one")
    except csv.Error as error:
        raise CorpusError(f"{path} is not a table ({error}). Save it as CSV or TSV") from error

    for offset, raw in rows:
        where, cells = f"{path}, line {number + offset}", [plain_cell(cell.strip()) for cell in raw]
        if not any(cells) or _places(cells, {name: columns[name] for name in required}).keys() >= set(required):
            continue  # an empty row, or the header again where two lists were joined
        if any(cells[len(header) :]):
            raise CorpusError(f"{where} has more cells than the header. Put quotes around a cell with {separator!r}")
        cells += [""] * (len(header) - len(cells))
        for column, found in places.items():
            if len({cells[place] for place in found}) > 1:
                names = " and ".join(repr(header[place]) for place in found)
                raise CorpusError(f"{where}: the columns {names} could each be the {column}, and differ. Rename one")
        yield where, {column: cells[found[0]] for column, found in places.items()} | {SEPARATOR: separator}


def read_pairs(path: Path, key: tuple[str, str], value: tuple[str, str]) -> dict[str, str]:
    """A table of two columns, such as a label map. Each is a name and the headers that mean it."""
    pairs: dict[str, str] = {}
    for where, row in read_rows(path, {key[0]: [key[1]], value[0]: [value[1]]}, [key[0], value[0]]):
        if not (row[key[0]] and row[value[0]]):
            raise CorpusError(f"{where} has an empty cell. Fill it in or delete the row")
        if pairs.setdefault(row[key[0]], row[value[0]]) != row[value[0]]:
            raise CorpusError(f"{where} gives {row[key[0]]!r} a second {value[0]}. Keep one")
    return pairs
