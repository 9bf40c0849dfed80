"""A file of results that a later run can resume, even after a person has corrected it.

A run only appends. At its end it compacts the file, by putting the rows of each retried input in place of its error.
Beside the file, a hidden lock keeps a second run out, and a hidden record holds the settings that made its rows.
"""

import itertools
import json
import os
import re
import shutil
from collections import defaultdict
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

from ulimi.common.errors import UsageError
from ulimi.common.wording import counted
from ulimi.runtime.files import atomic_path, canonical_path, has_content, is_address, write_text
from ulimi.runtime.result_rows import LIST_COLUMNS, Row, RowFormat, StoredRow

_ERROR_FIELDS = {"path", "status", "message", "speech_seconds", *LIST_COLUMNS}  # anything else is a person's
_LINE_ENDS = "\r\n"


@dataclass
class _Record:
    settings: dict[str, Any]
    working_folder: str
    """Where the rows' relative paths start. It is relative to the file, so that both can be moved together."""
    unfinished: list[str] = field(default_factory=list)
    """The inputs that may lack rows, because a run may have been stopped on them."""
    size: int | None = None
    """The file's size in bytes, if the last run came to its end."""

    def save_beside(self, path: Path) -> None:
        write_text(_beside(path, "json"), json.dumps(asdict(self)))


class ResultFile:
    """Get one from `open_result_file`. Inputs are known by their canonical paths."""

    def __init__(self, path: Path, row_format: RowFormat, settings: Mapping[str, Any]) -> None:
        self.notes: list[str] = []
        self._path, self._format, self._base = path, row_format, Path.cwd()
        folder = path.resolve().parent
        working_folder = os.path.relpath(self._base, folder) if folder.drive == self._base.drive else str(self._base)
        self._record = _Record(json.loads(json.dumps(settings)), working_folder)
        self._answered: set[str] = set()
        self._failed: set[str] = set()
        self._partial: dict[str, list[StoredRow]] = {}  # each unfinished input's rows that this run has yet to reach
        self._completed: dict[str, str] = {}  # the whole line for each one that a crash cut short
        self._parts = defaultdict[str, set[tuple[str, ...]]](set)  # what this run has had of each input

    @property
    def finished(self) -> set[str]:
        """The inputs that this run should skip."""
        return self._answered - self._partial.keys()

    def append(self, row: Row) -> bool:
        """Write a row unless the file has it, and say whether it did. Give an input's rows in order."""
        if self._base != Path.cwd() and row["path"] != "-" and not is_address(row["path"]):
            row = {**row, "path": str(Path(row["path"]).absolute())}
        key, part, line = self._input_of(row), self._format.part(row), self._format.line(row)
        if key and part in self._parts[key]:
            return False
        self._parts[key].add(part)
        if stored := self._partial.get(key):  # if a person has changed its parts, no row is added to them
            text = stored[0].text.rstrip(_LINE_ENDS)
            is_cut = line.startswith(text) and line.rstrip(_LINE_ENDS) != text
            if is_cut:
                self._completed[text] = line
            if is_cut or part == self._format.part(stored[0].values):
                stored.pop(0)
            return is_cut
        self._write(line)
        return True

    def _write(self, text: str) -> None:
        """Append text on a new line. The file is opened each time, since an editor may have replaced it."""
        with self._path.open("a+b") as file:
            file.seek(max(file.tell() - 1, 0))
            last = file.read()
            opening = self._format.header() if not last else "" if last in b"\r\n" else self._format.line_end
            file.write((opening + text).encode())

    def rows(self) -> Iterator[tuple[str, StoredRow]]:
        """Yield every row of the file, with its input."""
        for row in self._format.read(self._path) if has_content(self._path) else ():
            yield self._input_of(row.values), row

    def _input_of(self, row: Row) -> str:
        """Return "" for a row with no path, and for standard input, which is a different recording every time."""
        path = self._format.input_name(row)
        return "" if path == "-" else canonical_path(path if is_address(path) else self._base / path)

    def _load(self) -> None:
        """Read an earlier run's rows. Nothing is changed until they are known to fit this run."""
        earlier, size = None, self._path.stat().st_size
        with suppress(FileNotFoundError, ValueError, TypeError):
            earlier = _Record(**json.loads(_beside(self._path, "json").read_bytes()))
            self._record.working_folder, self._record.unfinished = earlier.working_folder, earlier.unfinished
            self._base = (self._path.resolve().parent / earlier.working_folder).resolve()
        self._format = self._format.as_saved_in(self._path)
        last, readable_bytes = None, 0
        for key, row in self.rows():
            readable_bytes += len(row.text.encode())
            if key:
                (self._failed if _is_error(row) else self._answered).add(key)
                last = row
        if self._answered and earlier:
            _check_settings(self._path, earlier.settings, self._record.settings)
        elif self._answered:
            self.notes.append(f"{self._path} has no record of its model and options, so they could not be checked")
        if readable_bytes < size:
            with self._path.open("rb+") as file:
                file.seek(readable_bytes)
                self.notes.append(f"{self._path} was cut short. Removed: {file.read().decode(errors='replace')}")
                file.truncate(readable_bytes)
        self._write("")
        was_left_whole = earlier and earlier.size == size
        if last and not was_left_whole and (any(self._format.part(last.values)) or not last.text.endswith("\n")):
            self._record.unfinished.append(self._format.input_name(last.values))
        self._partial = {self._input_of({"path": path}): [] for path in self._record.unfinished}
        for key, row in self.rows() if self._partial else ():
            if key in self._partial and not _is_error(row):
                self._partial[key].append(row)

    def _compacted(self) -> Iterator[str]:
        """Yield the file's text, with the newest rows of each input in the place of its first plain error."""
        attempts: dict[str, list[StoredRow]] = {}
        for key, row in self.rows():
            if key in attempts or (key and _is_plain_error(row)):
                attempts[key] = [*itertools.filterfalse(_is_plain_error, attempts.get(key, [])), row]
        for folder in attempts.keys() & {holder for key in self._parts for holder in _holders(key)}:
            attempts[folder] = []  # it could not be listed, and now it has been
            self._failed.discard(folder)
        placed = set()
        for key, row in self.rows():
            if key in placed:
                continue
            if key in attempts and _is_plain_error(row):
                placed.add(key)
                yield from (each.text for each in attempts[key])
            else:
                yield row.text

    @contextmanager
    def _running(self) -> Iterator[None]:
        if has_content(self._path):
            self._load()
        self._path.touch()
        self._record.save_beside(self._path)
        yield
        if self._failed or self._completed:
            with atomic_path(self._path.resolve()) as scratch, scratch.open("w", encoding="utf-8", newline="") as file:
                shutil.copymode(self._path, scratch)
                for text in self._compacted():
                    ended = text if text[-1] in _LINE_ENDS else text + self._format.line_end
                    file.write(self._completed.get(text.rstrip(_LINE_ENDS), ended))
        if errors := len(self._failed - self._answered - self._parts.keys()):
            self.notes.append(f"{self._path} still has {counted(errors, 'error')} for inputs that this run did not get")
        unfinished = {path for path in self._record.unfinished if self._input_of({"path": path}) not in self._parts}
        self._record.unfinished, self._record.size = sorted(unfinished), self._path.stat().st_size
        self._record.save_beside(self._path)


def _holders(key: str) -> list[str]:
    """Return the names of the folders, and of any shard, that an input lies in."""
    return [key[:end] for found in re.finditer(r"[/\\#]", key) for end in found.span()]


def _is_error(row: StoredRow) -> bool:
    """Whether a row's input should be tried again. One to which a person has given a language should not."""
    return row.values.get("status") == "error" and not row.values.get("language")


def _is_plain_error(row: StoredRow) -> bool:
    """Whether a row is an error to which nobody has added anything, so that a newer row may replace it."""
    return _is_error(row) and not any(row.values[name] for name in row.values.keys() - _ERROR_FIELDS)


def _check_settings(path: Path, earlier: Row, current: Row) -> None:
    def shown(setting: object) -> str:
        return "not set" if setting is None else f"{json.dumps(setting, ensure_ascii=False):.80}"

    changes = "; ".join(
        f"{name} was {shown(earlier.get(name))} and is now {shown(value)}"
        for name, value in current.items()
        if earlier.get(name) != value
    )
    if changes:
        raise UsageError(
            f"{path} was made with other settings: {changes}. Resume with the same ones, or choose another name"
        )


def _beside(path: Path, suffix: str) -> Path:
    real = path.resolve()
    return real.with_name(f".{real.name}.{suffix}")


def refuse_existing(path: Path) -> None:
    """Refuse a file that holds anything, for a run that does not resume."""
    if has_content(path):
        raise UsageError(f"{path} exists. Add --resume to carry on in it, or choose another name")


@contextmanager
def open_result_file(
    path: Path, row_format: RowFormat, settings: Mapping[str, Any], *, resume: bool
) -> Iterator[ResultFile]:
    """Open `path` for this run alone. Without `resume`, a file that holds anything is refused.

    `settings` are all that decide the rows, as JSON values under the names that the user knows them by. A file that
    was made with other settings is refused.
    """
    from filelock import FileLock, Timeout

    path.parent.mkdir(parents=True, exist_ok=True)
    try:
        lock = FileLock(_beside(path, "lock")).acquire(blocking=False)
    except Timeout:
        raise UsageError(f"another run is writing {path}. Wait for it to end, or choose another name") from None
    with lock:
        if not resume:
            refuse_existing(path)
        results = ResultFile(path, row_format, settings)
        with results._running():
            yield results
