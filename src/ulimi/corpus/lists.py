"""Corpora that are one list of clips: a table, one of Common Voice's lists, or a JSON manifest such as NeMo's."""

import functools
import json
import os
import re
import unicodedata
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path

from ulimi.audio.decode import open_audio
from ulimi.common.errors import AudioError, CorpusError
from ulimi.common.languages import identity, tidy
from ulimi.common.wording import counted, listed
from ulimi.corpus.clip import Clip, Corpus
from ulimi.corpus.columns import COLUMNS, unused_columns
from ulimi.corpus.splits import split_named
from ulimi.corpus.tables import Row, Table, find_column, is_missing, read_table, read_text
from ulimi.corpus.times import TimeColumns

SPONTANEOUS_PREFIX = "ss-corpus-"
"""Common Voice Spontaneous Speech names its list ss-corpus-<locale>.tsv."""
_REQUIRED = ("path", "language")
_CHANNEL = re.compile(r"([0-9]{1,3})([.,]0+)?")
_SAMPLE_RATE = re.compile(r"([1-9][0-9]{3,5})([.,]0+)?")


def locate(name: str, folders: Sequence[Path]) -> Path:
    """The file that `name` means: the first that exists in `folders`, whichever system wrote the list."""
    plain = name.replace("\\", "/")
    spellings = dict.fromkeys([name, plain, *(unicodedata.normalize(form, plain) for form in ("NFC", "NFD"))])
    paths = (folder / spelling for folder in folders for spelling in spellings)
    return next((path for path in paths if os.path.exists(path)), folders[0] / plain)  # noqa: PTH110


def parse_speaker(text: str) -> str | None:
    return None if is_missing(tidy(text)) else tidy(text)


def parse_channel(text: str, where: str) -> int | None:
    """A channel's number from 0; None for every channel, which Kaldi writes as -1."""
    if is_missing(text) or text == "-1":
        return None
    if not (channel := _CHANNEL.fullmatch(text)):
        raise CorpusError(f"{where}: {text!r:.60} is not a channel. Give 0 for left and 1 for right")
    return int(channel[1])


class _ClipReader:
    """Turns the rows of one table into clips.

    Paths are relative to one of `folders`. `locale` is the language of rows that give none.
    """

    def __init__(self, table: Table, folders: Sequence[Path], times: TimeColumns, locale: str = "") -> None:
        self._table, self._times, self._locale = table, times, locale
        self._columns = {name: find_column(table.header, spellings) for name, spellings in COLUMNS.items()}
        # `identify` echoes paths as they were typed, so its table may be relative to the working folder.
        self._folders = [*folders, Path()] if self._columns["status"] else folders
        self._file_rates: dict[Path, int] = {}

    def read(self) -> Corpus:
        # `identify` leaves the language empty where it has no answer.
        rows = [row for row in self._table.rows if self._cell(row, "language") or not self._cell(row, "status")]
        corpus = Corpus([self._clip(row) for row in rows])
        if unlabelled := len(self._table.rows) - len(rows):
            corpus.notes.append(f"{self._table.path}: left out {counted(unlabelled, 'row')} with no language")
        used = self._times.positions.union(*self._columns.values())
        if unused := unused_columns(self._table, used):
            self._refuse_unread_times(rows, corpus.clips, unused)
            corpus.notes.append(f"{self._table.path}: {self._not_used(unused)}")
        return corpus

    def _cell(self, row: Row, name: str) -> str:
        return self._table.cell(row, self._columns[name], name)

    def _not_used(self, positions: Sequence[int]) -> str:
        names = listed([f"{self._table.header[position]!r:.60}" for position in positions])
        return f"the columns {names} are not used" if len(positions) > 1 else f"the column {names} is not used"

    def _clip(self, row: Row) -> Clip:
        where, name = self._table.where(row), self._cell(row, "path")
        language = tidy(self._cell(row, "language")) or self._locale
        if not (name and language):
            raise CorpusError(f"{where} has no {'language' if name else 'path'}. Fill it in or delete the row")
        path = locate(name, self._folders)
        start, end = self._times.span(row, functools.partial(self._sample_rate, row, path))
        source = self._cell(row, "source")
        call, collection = (source, "") if self._columns["source_start"] else ("", source)
        return Clip(
            path,
            language,
            speaker=parse_speaker(self._cell(row, "speaker")),
            channel=parse_channel(self._cell(row, "channel"), where),
            start=start,
            end=end,
            call=call or None,
            source=tidy(self._cell(row, "collection") or collection) or None,
            split=split_named(self._cell(row, "split")),
        )

    def _sample_rate(self, row: Row, path: Path) -> int:
        """In Hz: the row's own or, without one, its file's."""
        where = self._table.where(row)
        if not is_missing(stated := self._cell(row, "sample_rate")):
            if not (rate := _SAMPLE_RATE.fullmatch(stated)):
                raise CorpusError(f"{where}: {stated!r:.60} is not a sample rate. Give it in Hz, such as 16000")
            return int(rate[1])
        if path not in self._file_rates:
            try:
                with open_audio(path) as audio:
                    self._file_rates[path] = audio.rate
            except AudioError as error:
                raise CorpusError(f"{where}: times in samples need the file's rate. {error}") from error
        return self._file_rates[path]

    def _refuse_unread_times(self, rows: Sequence[Row], clips: Sequence[Clip], unused: Sequence[int]) -> None:
        """Rows that give the same audio two languages, and differ in a number that was not read, mean parts of it."""
        first_rows: dict[object, tuple[Row, Clip]] = {}
        for row, clip in zip(rows, clips, strict=True):
            first_row, first_clip = first_rows.setdefault(clip.extent, (row, clip))
            if clip.language == first_clip.language or identity(clip.language) == identity(first_clip.language):
                continue
            differing = [position for position in unused if row.cells[position] != first_row.cells[position]]
            if numeric := [position for position in differing if row.cells[position][:1].isdigit()]:
                raise CorpusError(
                    f"{self._table.where(row)} gives the audio of line {first_row.line} a second language, and "
                    f"{self._not_used(numeric)}. Name the columns that divide a file start, end or channel"
                )


def read_clip_table(path: Path) -> Corpus:
    """A CSV or TSV list. Common Voice keeps the audio in a folder beside it, and may give no language column."""
    folders, locale = [path.parent], ""
    if path.name.startswith(SPONTANEOUS_PREFIX):
        folders, locale = [path.parent / "audios", path.parent], path.stem.removeprefix(SPONTANEOUS_PREFIX)
    elif (path.parent / "clips").is_dir() and path.suffix == ".tsv":
        folders, locale = [path.parent, path.parent / "clips"], path.resolve().parent.name
    if locale and "client_id" in read_text(path).partition("\n")[0]:
        table = read_table(path, {"path": COLUMNS["path"]})
        # Its duration is the whole file's, and needs no note.
        table = replace(table, header=["" if heading == "duration_ms" else heading for heading in table.header])
        return _ClipReader(table, folders, TimeColumns(table), tidy(locale)).read()
    table = read_table(path, {name: COLUMNS[name] for name in _REQUIRED})
    return _ClipReader(table, folders, TimeColumns(table)).read()


def _manifest_entries(path: Path) -> Iterator[tuple[int, dict[str, str]]]:
    """Each line's number, and its values as text."""
    for number, line in enumerate(read_text(path).split("\n"), 1):
        if not (line := line.strip("\ufeff \t")):
            continue
        try:
            entry = json.loads(line)
            yield number, {key: str(value).strip() for key, value in entry.items() if value is not None}
        except (ValueError, AttributeError, RecursionError) as error:
            raise CorpusError(f"{path}, line {number} is not a JSON object. Write one on each line") from error


def read_manifest(path: Path) -> Corpus:
    """JSON Lines, whose keys are read as a table's headings are. Lines need not all have the same keys."""
    rows_by_keys: dict[tuple[str, ...], list[Row]] = {}
    for number, entry in _manifest_entries(path):
        rows_by_keys.setdefault(tuple(entry), []).append(Row(number, list(entry.values())))
    parts = []
    for keys, rows in rows_by_keys.items():
        table = Table(path, list(keys), rows)
        if not all(find_column(keys, COLUMNS[name]) for name in _REQUIRED):
            raise CorpusError(f"{table.where(rows[0])} is not a JSON object with audio_filepath and label. Correct it")
        parts.append(_ClipReader(table, [path.parent, Path()], TimeColumns(table, lone_duration=True)).read())
    return Corpus.join(parts)
