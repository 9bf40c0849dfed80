"""Corpora that are one list of clips: a table, one of Common Voice's lists, or a JSON manifest such as NeMo's."""

import functools
import os
import re
import unicodedata
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

from ulimi.audio.decode import open_audio
from ulimi.audio.sources import shard_entry
from ulimi.common.errors import AudioError, CorpusError
from ulimi.common.languages import identity, tidy
from ulimi.common.wording import counted, listed
from ulimi.corpus.clip import Clip, Corpus, HeldAudio
from ulimi.corpus.origins import Listing, ListLayout, Origin
from ulimi.corpus.splits import split_named
from ulimi.corpus.tables import answers
from ulimi.corpus.tables.columns import ANSWER_COLUMNS, COLUMNS, required_columns, typed_row, unused_columns
from ulimi.corpus.tables.text import (
    NoHeaderError,
    Row,
    Table,
    find_column,
    heading_key,
    is_missing,
    read_table,
    read_text,
)
from ulimi.corpus.tables.times import TimeColumns
from ulimi.runtime.files import is_address

SPONTANEOUS_PREFIX = "ss-corpus-"
"""Common Voice Spontaneous Speech names its list ss-corpus-<locale>.tsv."""
_PATHS_TRIED = 100
_CHANNEL = re.compile(r"([0-9]{1,3})([.,]0+)?")
_SAMPLE_RATE = re.compile(r"([1-9][0-9]{3,5})([.,]0+)?")


def locate(name: str, folders: Sequence[Path]) -> Path:
    """The file that `name` means: the first that exists in `folders`, whichever system wrote the list."""
    return next(filter(_exists, candidate_paths(name, folders)), folders[0] / name.replace("\\", "/"))


def candidate_paths(name: str, folders: Sequence[Path]) -> Iterator[Path]:
    """Every path that `name` may mean, likeliest first."""
    plain = name.strip().replace("\\", "/")
    spellings = dict.fromkeys([name, plain, *(unicodedata.normalize(form, plain) for form in ("NFC", "NFD"))])
    return (folder / spelling for folder in folders for spelling in spellings)


def _exists(path: Path) -> bool:
    place = shard_entry(path)
    return os.path.exists(place[0] if place else path)  # noqa: PTH110 - unlike Path.exists, it raises for no path


def parse_speaker(text: str) -> str | None:
    return None if is_missing(tidy(text)) else tidy(text)


def parse_channel(text: str, where: str) -> int | None:
    """A channel's number from 0; None for every channel, which Kaldi writes as -1."""
    if is_missing(text) or text == "-1":
        return None
    if not (channel := _CHANNEL.fullmatch(text)):
        raise CorpusError(f"{where}: {text!r:.60} is not a channel. Give 0 for left and 1 for right")
    return int(channel[1])


class OwnAudio(NamedTuple):
    """The audio of a row that holds it and does not name a file: the fields of a `Clip`."""

    path: Path
    held: HeldAudio | None = None


class ClipReader:
    """Turns the rows of one table into clips.

    Paths are relative to one of `folders`. `locale` is the language of rows that give none. `own_audio` has an entry
    for each row, or none. With `every_row`, no row is left out, and one with no label gets an empty one.
    """

    def __init__(
        self,
        layout: ListLayout,
        table: Table,
        folders: Sequence[Path],
        times: TimeColumns,
        *,
        locale: str = "",
        own_audio: Sequence[OwnAudio] = (),
        every_row: bool = False,
    ) -> None:
        self._table, self._times, self._locale = table, times, locale
        self._own_audio, self._every_row = own_audio, every_row
        self._columns = {name: find_column(table.header, spellings) for name, spellings in COLUMNS.items()}
        is_grouped = any(heading_key(table.header[position]) == "group" for position in self._columns["language"])
        self._is_answers = bool(self._columns["status"]) or is_grouped
        if not (self._is_answers or self._columns["verdict"] or self._columns["chosen"]):
            self._columns.update({name: [] for name in (*ANSWER_COLUMNS, "score", "remark")})
        # `identify` and `group` echo paths as they were typed, so their tables may be relative to the working folder.
        self._folders = [*folders, Path()] if self._is_answers else folders
        self._file_rates: dict[Path, int] = {}
        path_column = None if own_audio else next(iter(self._columns["resolved_path"] or self._columns["path"]), None)
        self._listing = Listing(layout, table.path, tuple(table.header), path_column)

    def read(self) -> Corpus:
        reasons = {row.line: self._reason_to_leave_out(row) for row in self._table.rows}
        rows = [row for row in self._table.rows if not reasons[row.line]]
        corpus = Corpus([self._clip(row) for row in rows])
        for reason, count in Counter(filter(None, reasons.values())).items():
            corpus.notes.append(f"{self._table.path}: left out {counted(count, 'row')} {reason}")
        own_answers = sum(answers.is_models_answer(functools.partial(self._cell, row)) for row in rows)
        if own_answers and not self._every_row:
            corpus.notes.append(f"{self._table.path}: {answers.models_answers_note(own_answers, len(rows))}")
        used = self._times.positions.union(*self._columns.values())
        if self._listing.layout == "common_voice":  # its duration is the whole file's, and needs no note
            used.update(find_column(self._table.header, ["duration_ms"]))
        if not self._every_row and (unused := unused_columns(self._table, used)):
            self._refuse_unread_times(rows, corpus.clips, unused)
            corpus.notes.append(f"{self._table.path}: {self._not_used(unused)}")
        return corpus

    def _reason_to_leave_out(self, row: Row) -> str | None:
        if self._every_row:
            return None
        return answers.reason_to_leave_out(functools.partial(self._cell, row), is_answers=self._is_answers)

    def _cell(self, row: Row, name: str) -> str:
        return self._table.cell(row, self._columns[name], name)

    def _not_used(self, positions: Sequence[int]) -> str:
        names = listed([f"{self._table.header[position]!r:.60}" for position in positions])
        return f"the columns {names} are not used" if len(positions) > 1 else f"the column {names} is not used"

    def _clip(self, row: Row) -> Clip:
        where, language = self._table.where(row), tidy(self._cell(row, "language")) or self._locale
        path, held = self._own_audio[row.line] if self._own_audio else OwnAudio(self._file(row))
        if not (language or self._every_row):
            raise CorpusError(f"{where} has no language. Fill it in or delete the row")
        start, end = 0.0, None
        if not (self._cell(row, "resolved_path") and shard_entry(path)):  # such times say where its audio was cut from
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
            track=int(track[1]) if (track := _CHANNEL.fullmatch(self._cell(row, "track"))) else None,
            held=held,
            origin=Origin(self._listing, row.line, tuple(row.cells)),
        )

    def _file(self, row: Row) -> Path:
        if not (name := self._cell(row, "resolved_path") or self._cell(row, "path")):
            raise CorpusError(f"{self._table.where(row)} has no path. Fill it in or delete the row")
        return locate(name, self._folders)

    def _sample_rate(self, row: Row, path: Path) -> int:
        """The sample rate in Hz that the row states or, without one, that of its file."""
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


def audio_folders(path: Path) -> tuple[list[Path], str]:
    """The folders that a table's paths may be relative to, and its locale if it lies where Common Voice's lists do."""
    if path.name.startswith(SPONTANEOUS_PREFIX):
        return [path.parent / "audios", path.parent], path.stem.removeprefix(SPONTANEOUS_PREFIX)
    if (path.parent / "clips").is_dir() and path.suffix == ".tsv":
        return [path.parent, path.parent / "clips"], path.resolve().parent.name
    return [path.parent], ""


def read_clip_table(path: Path, *, every_row: bool = False) -> Corpus:
    """Read a CSV or TSV list. Common Voice keeps the audio in a folder beside it, and may give no language column."""
    table, (folders, locale) = read_list(path, every_row=every_row), audio_folders(path)
    if locale and _is_common_voice_header(table.header):
        times = TimeColumns(table)
        return ClipReader("common_voice", table, folders, times, locale=tidy(locale), every_row=every_row).read()
    if not table.header_line:
        folders.append(Path())
    return ClipReader("table", table, folders, TimeColumns(table), every_row=every_row).read()


def _is_common_voice_header(header: Sequence[str]) -> bool:
    """Whether it is Common Voice's own, and not that of a list which `check` made from one."""
    return any("client_id" in heading for heading in header) and not any("verdict" in heading for heading in header)


def read_list(path: Path, *, every_row: bool) -> Table:
    """The rows of a CSV or TSV list. With `every_row` it needs no language column, and may be a bare list of paths."""
    folders, locale = audio_folders(path)
    first_line = "".join(read_text(path).lines[:1]) if locale else ""
    if _is_common_voice_header([first_line]):
        return read_table(path, required_columns(language=False), quoted='"' in first_line)
    try:
        return _read_headed_table(path, every_row=every_row)
    except NoHeaderError:
        if not every_row or not (table := _read_bare_paths(path, [*folders, Path()])).rows:
            raise
        return table


def _read_headed_table(path: Path, *, every_row: bool) -> Table:
    try:
        return read_table(path, required_columns())
    except NoHeaderError:
        if not every_row:
            raise
        return read_table(path, required_columns(language=False))


def _read_bare_paths(path: Path, folders: Sequence[Path]) -> Table:
    """Read a list with a path on each line and no header, as `find` writes. It has rows only if some exist."""
    rows = [Row(number, [name]) for number, name in read_text(path).filled_lines()]
    is_list = any(is_address(row.cells[0]) or _exists(locate(row.cells[0], folders)) for row in rows[:_PATHS_TRIED])
    return Table(path, ["path"], rows if is_list else [], separator="", quoted=False)


def read_manifest(path: Path, entries: Sequence[tuple[int, Mapping[str, Any]]], *, every_row: bool = False) -> Corpus:
    """Read JSON Lines, whose keys are read as a table's headings are. Lines need not all have the same keys."""
    rows_by_keys: dict[tuple[str, ...], list[Row]] = {}
    for number, entry in entries:
        is_answer = "status" in entry  # its language may be null
        values = {key: value for key, value in entry.items() if value is not None or is_answer}
        rows_by_keys.setdefault(tuple(values), []).append(typed_row(number, values))
    parts = []
    for keys, rows in rows_by_keys.items():
        table = Table(path, list(keys), rows)
        if not all(find_column(keys, spellings) for spellings in required_columns(language=not every_row).values()):
            raise CorpusError(f"{table.where(rows[0])} is not a JSON object with audio_filepath and label. Correct it")
        times = TimeColumns(table, lone_duration=True)
        parts.append(ClipReader("manifest", table, [path.parent, Path()], times, every_row=every_row).read())
    corpus = Corpus.join(parts)
    return replace(corpus, clips=sorted(corpus.clips, key=lambda clip: clip.origin.number if clip.origin else 0))
