"""The folder of collected calls: WAV files and their table, kept private and within limits of size and age."""

import csv
import io
import os
import re
import time
import uuid
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path
from typing import Literal, get_args

import soundfile
from filelock import BaseFileLock, FileLock

from ulimi.common.arrays import Floats
from ulimi.common.errors import UsageError
from ulimi.corpus.tables.text import heading_key, read_table
from ulimi.inference.results import Verdict
from ulimi.runtime.files import has_content, safe_cell, write_table

Reason = Literal["random", "doubtful"]
"""Why a call was kept, which is also its sub-folder. Only the random ones are a fair sample."""
_COLUMNS = ("path", "language", "kept", "status", "heard", "probability", "model", "id", "date")
_CLIP_PATH = re.compile(r"(random|doubtful)/\d{8}-\d{6}-[0-9a-f]{8}\.wav")  # no other file is ever deleted
_PRIVATE_FOLDER, _PRIVATE_FILE = 0o700, 0o600
_LOCK_SECONDS = 10.0
_FULL_AFTER_PRUNING = 0.95  # of the limit on size, so that the next call does not need another pass
_Row = dict[str, str]


@dataclass(frozen=True)
class CollectedCall:
    id: str
    reason: Reason
    verdict: Verdict
    model: str
    """The fingerprint of the model that gave the verdict."""
    samples: Floats
    rate: int


class CollectionFolder:
    """Edits the folder under a lock that all workers share. The column `language` holds only people's corrections."""

    def __init__(self, folder: Path, max_bytes: float, max_seconds: float) -> None:
        self._folder, self._max_bytes, self._max_seconds = folder, max_bytes, max_seconds
        self._table = folder / "metadata.csv"
        self._lock = FileLock(folder / ".lock", timeout=_LOCK_SECONDS, mode=_PRIVATE_FILE)
        self._subfolders = [folder / reason for reason in get_args(Reason)]
        try:
            if any(folder.glob("[!.]*")) and not any(each.is_dir() for each in self._subfolders):
                raise UsageError(f"{folder} holds other files. Give --collect a new folder")
            self._make_folders()
        except OSError as error:
            raise UsageError(f"cannot collect calls in {folder}: {error.strerror}. Give another folder") from error

    def add(self, calls: Sequence[CollectedCall]) -> None:
        """Write the calls and append their rows. Rewriting a long table for each would take a core from calls."""
        with self._locked():
            if not self._can_append():
                self._write_rows(self._read_rows())
            for call in calls:
                row = self._write_clip(call)
                with self._table.open("a", encoding="utf-8", newline="") as table:
                    csv.writer(table, lineterminator="\n").writerow(map(safe_cell, row))
            if sum(status.st_size for status in self._clips().values()) > self._max_bytes:
                self.prune()

    def label(self, call_id: str, language: str) -> bool:
        """Label the clip of the latest call with that id, and return whether there is one."""
        with self._locked():
            rows = self._read_rows()
            if row := next((row for row in reversed(rows) if row.get("id") == call_id), None):
                row["language"] = language
                self._write_rows(rows)
        return row is not None

    def prune(self) -> None:
        """Delete the clips that are past the limits, and the rows of all clips that have gone."""
        with self._locked():
            self._delete_old_clips()  # first, so that a damaged table cannot keep them
            rows = self._read_rows()
            self._delete_excess_clips({row["path"] for row in rows if row.get("language")})
            if (left := [row for row in rows if (self._folder / row["path"]).exists()]) != rows:
                self._write_rows(left)

    def _make_folders(self) -> None:
        for each in (self._folder, *self._subfolders):
            each.mkdir(_PRIVATE_FOLDER, parents=True, exist_ok=True)
            each.chmod(_PRIVATE_FOLDER)

    def _locked(self) -> BaseFileLock:
        """Return the lock, which a thread can take twice."""
        self._make_folders()  # their owner may have moved them away to label them
        return self._lock

    def _can_append(self) -> bool:
        """Whether the table has the layout that is written here. An editor may have saved it in another."""
        content = self._table.read_bytes() if self._table.exists() else b""
        return content.startswith(",".join(_COLUMNS).encode()) and content.endswith(b"\n")

    def _read_rows(self) -> list[_Row]:
        if not has_content(self._table):
            return []
        table = read_table(self._table, {"path": ["path"]})
        header = [key if (key := heading_key(heading)) in _COLUMNS else heading for heading in table.header]
        return [dict(zip(header, row.cells, strict=True)) for row in table.rows]

    def _write_rows(self, rows: Sequence[_Row]) -> None:
        """Replace the table, keeping any column that a person has added."""
        header = list(dict.fromkeys([*_COLUMNS, *(rows[0] if rows else ())]))
        write_table(self._table, [header, *([row.get(name, "") for name in header] for row in rows)])
        self._table.chmod(_PRIVATE_FILE)

    def _write_clip(self, call: CollectedCall) -> tuple[str, ...]:
        """Write a call's audio, and return its row. The file's name holds no id, which can be a telephone number."""
        now = datetime.now(UTC)
        name = f"{call.reason}/{now:%Y%m%d-%H%M%S}-{uuid.uuid4().hex[:8]}.wav"
        soundfile.write(wav := io.BytesIO(), call.samples, call.rate, "PCM_16", format="WAV")
        path = self._folder / name
        try:
            path.touch(_PRIVATE_FILE)
            path.write_bytes(wav.getvalue())
        except OSError:
            path.unlink(missing_ok=True)
            raise
        heard, probability = next(iter(call.verdict.probabilities.items()))
        verdict = (call.verdict.status, heard, f"{probability:.3f}", call.model)
        return (name, "", call.reason, *verdict, call.id, now.isoformat(timespec="seconds"))

    def _clips(self) -> dict[str, os.stat_result]:
        """Return the collected files by their paths in the table, whether or not it lists them."""
        entries = {f"{each.name}/{entry.name}": entry for each in self._subfolders for entry in os.scandir(each)}
        return {name: entry.stat() for name, entry in entries.items() if _CLIP_PATH.fullmatch(name)}

    def _delete_old_clips(self) -> None:
        for name, status in self._clips().items():
            if time.time() - status.st_mtime > self._max_seconds:
                (self._folder / name).unlink()

    def _delete_excess_clips(self, labelled: set[str]) -> None:
        """Delete the oldest clips, and labelled ones last, until the rest fit with room to spare."""
        clips = self._clips()
        size = sum(status.st_size for status in clips.values())
        for name in sorted(clips, key=lambda name: (name in labelled, clips[name].st_mtime)):
            if size <= _FULL_AFTER_PRUNING * self._max_bytes:
                break
            (self._folder / name).unlink()
            size -= clips[name].st_size
