"""The table of answers. It is a corpus, and a person may edit it in a spreadsheet, even while the page is open."""

import codecs
import functools
import os
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path

from ulimi.adaptation.selection import Answer
from ulimi.common.errors import UsageError
from ulimi.corpus.clip import Clip
from ulimi.corpus.layouts.lists import ClipReader, audio_folders
from ulimi.corpus.tables.columns import COLUMNS, required_columns
from ulimi.corpus.tables.text import Table, find_column, read_table, read_text
from ulimi.corpus.tables.times import TimeColumns
from ulimi.runtime.files import atomic_path, canonical_path, has_content, table_line

_FIRST_COLUMNS = ("path", "channel", "language", "chosen")
_TIME_DECIMALS = 2  # a spreadsheet may drop the later ones
_BYTE_ORDER_MARKS = (codecs.BOM_UTF8, codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)
_canonical_path = functools.lru_cache(maxsize=1 << 16)(canonical_path)


def _stretch(clip: Clip) -> tuple[object, ...]:
    """Return a key that is equal for all the channels of one stretch of one file, however its path is spelt."""
    times = (round(time or 0, _TIME_DECIMALS) for time in (clip.start, clip.end))
    return _canonical_path(clip.path.absolute()), clip.track, *times


def _column(header: Sequence[str], name: str) -> list[int]:
    return find_column(header, COLUMNS.get(name, [name]))


def open_table(path: Path) -> tuple[Table, list[Clip]]:
    """Read the table and the clip of each of its rows. A file that is missing or empty is a table with no rows."""
    if not has_content(path):
        return Table(path, list(_FIRST_COLUMNS), [], "\t" if path.suffix.lower() == ".tsv" else ","), []
    table = read_table(path, required_columns())
    if (_column(table.header, "status") or _column(table.header, "verdict")) and not _column(table.header, "chosen"):
        raise UsageError(f"{path} holds a model's answers, not a listener's. Choose another name for the output")
    folders, _ = audio_folders(path)
    return table, ClipReader("table", table, folders, TimeColumns(table), every_row=True).read().clips


class LabelTable:
    """The answers about `clips`, which are known by their positions. Other rows and columns are kept as they are.

    The file is read again before each change, so that what a spreadsheet has saved meanwhile is not lost.
    """

    def __init__(self, path: Path, clips: Sequence[Clip]) -> None:
        self.path, self._clips = path, clips
        self._numbers: dict[object, list[int]] = defaultdict(list)
        for number, clip in enumerate(clips):
            self._numbers[_stretch(clip)].append(number)

    def read(self) -> dict[int, Answer]:
        """Return each answered clip's answer. A row with no channel answers for every side of its recording."""
        table, listed = open_table(self.path)
        answers = {}
        for row, clip in zip(table.rows, listed, strict=True):
            # A row that a person added is no part of the random sample.
            is_random = table.cell(row, _column(table.header, "chosen"), "chosen").casefold() == "random"
            for number in self._numbers_of(clip) if clip.language else ():
                answers[number] = Answer(clip.language, "random" if is_random else "doubtful")
        return answers

    def write(self, number: int, answer: Answer | None) -> None:
        """Save a clip's answer or, with None, take it back. The row goes too, unless a person has written in it."""
        table, listed = open_table(self.path)
        header, rows = list(table.header), [dict(enumerate(row.cells)) for row in table.rows]
        own_cells: dict[int, str] = {}
        for name, text in self._cells(self._clips[number], answer, table.separator).items():
            if text and not _column(header, name):
                header.append(name)
            own_cells |= dict.fromkeys(_column(header, name), text)
        own_rows = [row for row, clip in zip(rows, listed, strict=True) if self._numbers_of(clip) == [number]]
        answer_columns = [*_column(header, "language"), *_column(header, "chosen")]
        for row in own_rows:
            row.update({position: own_cells[position] for position in answer_columns})
            if answer is None and not any(text for position, text in row.items() if position not in own_cells):
                row.clear()
        if answer and not own_rows:
            rows.append(own_cells)
        self._save(table, header, [[row.get(position) for position in range(len(header))] for row in rows if row])

    def _numbers_of(self, listed: Clip) -> list[int]:
        numbers = self._numbers.get(_stretch(listed), [])
        return [number for number in numbers if listed.channel in (None, self._clips[number].channel or 0)]

    def _cells(self, clip: Clip, answer: Answer | None, separator: str) -> dict[str, str]:
        """Return a row's cells by their columns. A path under the table's folder is relative, so both can be moved."""
        path, folder = (Path(os.path.abspath(each)) for each in (clip.path, self.path.parent))  # noqa: PTH100
        decimal_mark = "," if separator == ";" else "."  # as the spreadsheets that write semicolons have it
        has_times = bool(clip.start or clip.end)
        cells = {
            "path": path.relative_to(folder).as_posix() if path.is_relative_to(folder) else path,
            "channel": clip.channel,
            "language": answer and answer.label,
            "chosen": answer and answer.chosen,
            "speaker": clip.speaker,
            "start": str(clip.start).replace(".", decimal_mark) if has_times else None,
            "end": clip.end and str(clip.end).replace(".", decimal_mark),
            "track": clip.track,
        }
        return {name: "" if value is None else str(value) for name, value in cells.items()}

    def _save(self, old: Table, header: Sequence[str], rows: Sequence[Sequence[object]]) -> None:
        """Replace the file, keeping any title above the header, and the mark by which Excel knows Unicode."""
        opening = b""
        if old.header_line:
            has_mark = self.path.read_bytes().startswith(_BYTE_ORDER_MARKS)
            titles = read_text(self.path).lines[: old.header_line - 1]
            opening = codecs.BOM_UTF8 * has_mark + "".join(f"{line.rstrip()}\n" for line in titles).encode()
        with atomic_path(self.path) as scratch:
            scratch.write_bytes(opening + b"".join(table_line(row, old.separator) for row in [header, *rows]))
