"""A file of results that grows by one row at a time, and that a later run can resume.

Rows are only appended while a run lasts, so a kill costs at most the row being written. A newer row supersedes an
older one for the same part of the same input, and superseded rows are removed by replacing the file atomically.
Beside the file, a hidden lock keeps a second run out, and a hidden record holds the settings that made its rows.
"""

import json
import os
import shutil
from collections.abc import Iterator, Mapping, Set
from contextlib import contextmanager
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import IO, Any

from ulimi.common.errors import UsageError
from ulimi.common.wording import counted
from ulimi.runtime.files import atomic_path, canonical_path, has_content, write_text
from ulimi.runtime.result_rows import Row, RowFormat, StoredRow

_STANDARD_INPUT = "-"


@dataclass
class _Record:
    settings: dict[str, Any]
    working_folder: str
    """What the rows' relative paths start from, itself relative to the file so that both can be moved together."""
    unfinished: list[str] = field(default_factory=list)
    """Inputs that may lack rows, because a run was stopped on them."""
    size: int | None = None
    """In bytes, if the last run came to its end."""


class ResultFile:
    """Get one from `open_result_file`. Every row has a `path`, which names its input."""

    def __init__(self, path: Path, row_format: RowFormat, settings: Mapping[str, Any]) -> None:
        self.finished: Set[str] = set()
        """The canonical paths of the inputs that have all their rows and no error, which this run should skip."""
        self.notes: list[str] = []
        self._path, self._format = path, row_format
        self._real_path = path.resolve()
        self._record_path = _beside(path, "json")
        self._record = _Record(json.loads(json.dumps(settings)), _relative(Path.cwd(), self._real_path.parent))
        self._rows: dict[str, list[StoredRow]] = {}  # by canonical path, in order of each input's first row
        self._failed_folders: set[str] = set()
        self._needs_rewrite = False
        self._base = Path.cwd()
        self._file: IO[bytes]

    def append(self, row: Row) -> None:
        """Write `row` through to the operating system. Its `path` is relative to the working folder, or absolute."""
        if self._base != Path.cwd() and row["path"] != _STANDARD_INPUT:
            row = {**row, "path": str(Path(row["path"]).absolute())}
        if not self._file.tell():  # only now, so that a run that fails at once leaves nothing to refuse
            self._file.write(self._format.header())
        line = self._format.encode(row)
        start = self._file.tell()
        self._file.write(line)
        self._file.flush()
        self._index(self._format.stored(row, start, start + len(line)))

    def _key_of(self, path: str) -> str:
        return canonical_path(self._base / path)

    def _index(self, row: StoredRow) -> None:
        """Note where `row` is, and forget the rows that it supersedes."""
        # Standard input is a different recording every time, so its rows never supersede each other.
        key = f"{row.path}{len(self._rows)}" if row.path == _STANDARD_INPUT else self._key_of(row.path)
        older = self._rows.get(key, [])
        kept = [each for each in older if not _supersedes(row, each)]
        self._rows[key] = [*kept, row]
        self._needs_rewrite |= len(kept) < len(older)
        for folder in [each for each in self._failed_folders if key.startswith(each + os.sep)]:
            self._failed_folders.remove(folder)  # it could not be listed before, and now it has been
            self._rows[folder] = []
            self._needs_rewrite = True
        if row.failed and os.path.isdir(key):  # noqa: PTH112 - unlike Path.is_dir, it raises for no path
            self._failed_folders.add(key)

    def _load(self) -> None:
        """Read an earlier run's rows. Nothing is changed until they are known to fit this run."""
        earlier = self._read_record()
        if earlier:
            self._base = (self._real_path.parent / earlier.working_folder).resolve()
        contents = self._format.read(self._path)
        for row in contents.rows:
            self._index(row)
        self._needs_rewrite |= not contents.tidy
        has_results = any(not row.failed for row in contents.rows)
        if earlier:
            if has_results:
                self._check_settings(earlier.settings)
            self._record.working_folder, self._record.unfinished = earlier.working_folder, earlier.unfinished
        elif has_results:
            self.notes.append(f"{self._path} has no record of its model and options, so they could not be checked")
        if contents.rows and not (earlier and earlier.size == self._path.stat().st_size):
            last = contents.rows[-1]
            if (any(last.part) or not last.terminated) and last.path not in self._record.unfinished:
                self._record.unfinished.append(last.path)
        succeeded = {key for key, rows in self._rows.items() if rows and not any(row.failed for row in rows)}
        self.finished = succeeded - {self._key_of(path) for path in self._record.unfinished}

    def _read_record(self) -> _Record | None:
        try:
            stored = json.loads(self._record_path.read_bytes())
            settings, folder = dict(stored["settings"]), str(stored["working_folder"])
            return _Record(settings, folder, list(stored["unfinished"]), stored["size"])
        except (FileNotFoundError, ValueError, KeyError, TypeError):
            return None

    def _check_settings(self, earlier: dict[str, Any]) -> None:
        changes = [
            f"{name} was {_shown(earlier.get(name))} and is now {_shown(value)}"
            for name, value in self._record.settings.items()
            if earlier.get(name) != value
        ]
        if changes:
            raise UsageError(
                f"{self._path} was made with other settings: {'; '.join(changes)}. "
                "Resume with the same ones, or choose another name"
            )

    def _rewrite(self) -> None:
        """Replace the file with a header and the rows that are not superseded."""
        with atomic_path(self._real_path) as scratch, self._path.open("rb") as old, scratch.open("wb") as new:
            shutil.copymode(self._real_path, scratch)
            new.write(self._format.header())
            for rows in self._rows.values():
                for number, row in enumerate(rows):
                    start = new.tell()
                    new.write(self._format.copy(old, row))
                    rows[number] = row._replace(start=start, stop=new.tell(), missing_cells=0)
        self._needs_rewrite = False

    def _save_record(self) -> None:
        write_text(self._record_path, json.dumps(asdict(self._record)))

    @contextmanager
    def _appending(self) -> Iterator[None]:
        if self._needs_rewrite:
            self._rewrite()
        self._save_record()
        resumed_size = self._path.stat().st_size if self._path.exists() else 0
        with self._path.open("ab") as self._file:
            yield
        rows_kept = (row for rows in self._rows.values() for row in rows if row.start < resumed_size)
        if errors := sum(row.failed for row in rows_kept):
            self.notes.append(f"{self._path} still has {counted(errors, 'error')} for inputs that this run did not get")
        for path in list(self._record.unfinished):
            rows = self._rows.get(self._key_of(path), [])
            if not rows or rows[-1].start >= resumed_size:  # this run did it again, to its end
                self._record.unfinished.remove(path)
        if self._needs_rewrite:
            self._rewrite()
        self._record.size = self._path.stat().st_size
        self._save_record()


def _supersedes(newer: StoredRow, older: StoredRow) -> bool:
    """For rows of one input. An error for the whole input gives way to any row; a result never does to an error."""
    if older.failed:
        return newer.part == older.part or not any(older.part)
    return newer.part == older.part and not newer.failed


def _shown(setting: object) -> str:
    return "not set" if setting is None else f"{json.dumps(setting, ensure_ascii=False):.80}"


def _beside(path: Path, suffix: str) -> Path:
    real = path.resolve()
    return real.with_name(f".{real.name}.{suffix}")


def _relative(path: Path, start: Path) -> str:
    return os.path.relpath(path, start) if path.drive == start.drive else str(path)


def refuse_existing(path: Path) -> None:
    """For a run that does not resume. Call it before the slow work of loading a model."""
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
    lock = FileLock(_beside(path, "lock"))
    try:
        lock.acquire(blocking=False)
    except Timeout:
        raise UsageError(f"another run is writing {path}. Wait for it to end, or choose another name") from None
    try:
        if not resume:
            refuse_existing(path)
        results = ResultFile(path, row_format, settings)
        if has_content(path):
            results._load()
        with results._appending():
            yield results
    finally:
        lock.release()
