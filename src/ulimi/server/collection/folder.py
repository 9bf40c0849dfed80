"""The folder of collected calls: WAV files and their table, kept private and within limits of size and age."""

import contextlib
import io
import os
import re
import time
import uuid
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path
from typing import Literal, get_args

import soundfile
from filelock import FileLock

from ulimi.common.arrays import Floats
from ulimi.common.errors import UsageError
from ulimi.corpus.tables.text import heading_key, read_table
from ulimi.inference.results import Verdict
from ulimi.runtime.files import write_table

Reason = Literal["random", "doubtful"]
"""Why a call was kept, which is also its sub-folder. Only the random ones are a fair sample."""
TABLE = "metadata.csv"
_COLUMNS = ("path", "language", "kept", "status", "heard", "probability", "model", "id", "date")
_CLIP_PATH = re.compile(r"(random|doubtful)/\d{8}-\d{6}-[0-9a-f]{8}\.wav")  # no other file is ever deleted
_PRIVATE_FOLDER, _PRIVATE_FILE = 0o700, 0o600
_LOCK_SECONDS = 10.0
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
    """Any number of processes can share one. The column `language` holds only people's corrections."""

    def __init__(self, folder: Path, max_bytes: float, max_seconds: float) -> None:
        self._folder, self._max_bytes, self._max_seconds = folder, max_bytes, max_seconds
        self._lock = FileLock(folder / ".lock", timeout=_LOCK_SECONDS, mode=_PRIVATE_FILE)
        subfolders = [folder / reason for reason in get_args(Reason)]
        try:
            if any(folder.glob("[!.]*")) and not any(each.is_dir() for each in subfolders):
                raise UsageError(f"{folder} holds other files. Give --collect a new folder")
            for each in (folder, *subfolders):
                each.mkdir(_PRIVATE_FOLDER, parents=True, exist_ok=True)
                each.chmod(_PRIVATE_FOLDER)
        except OSError as error:
            raise UsageError(f"cannot collect calls in {folder}: {error.strerror}. Give another folder") from error

    def add(self, calls: Sequence[CollectedCall]) -> None:
        """Write the calls, if any, and delete the clips that are past the limits."""
        with self._editing() as rows:
            rows += map(self._write_clip, calls)

    def label(self, call_id: str, language: str) -> bool:
        """Label the clip of the latest call with that id, and return whether there is one."""
        with self._editing() as rows:
            row = next((row for row in reversed(rows) if row.get("id") == call_id), None)
            if row is not None:
                row["language"] = language
        return row is not None

    @contextlib.contextmanager
    def _editing(self) -> Iterator[list[_Row]]:
        """Yield the table's rows under the lock, and then save them, less those of the clips that had to go."""
        with self._lock:
            self._delete_old_clips()  # first, so that a damaged table cannot keep them
            saved = self._read_rows()
            rows = [dict(row) for row in saved]
            try:
                yield rows
            finally:  # the clips that were written before a disk filled up are listed too
                left = self._delete_excess_clips({row["path"] for row in rows if row.get("language")})
                rows = [row for row in rows if row["path"] in left or not _CLIP_PATH.fullmatch(row["path"])]
                if rows != saved:
                    self._write_rows(rows)

    def _read_rows(self) -> list[_Row]:
        if not (self._folder / TABLE).exists():
            return []
        table = read_table(self._folder / TABLE, {"path": ["path"]})
        header = [key if (key := heading_key(heading)) in _COLUMNS else heading for heading in table.header]
        return [dict(zip(header, row.cells, strict=True)) for row in table.rows]

    def _write_rows(self, rows: Sequence[_Row]) -> None:
        """Replace the table, keeping any column that a person has added."""
        header = list(dict.fromkeys([*_COLUMNS, *(rows[0] if rows else ())]))
        write_table(self._folder / TABLE, [header, *([row.get(name, "") for name in header] for row in rows)])
        (self._folder / TABLE).chmod(_PRIVATE_FILE)

    def _write_clip(self, call: CollectedCall) -> _Row:
        """Write a call's audio, and return its row. The file's name holds no id, which can be a telephone number."""
        now = datetime.now(UTC)
        name = f"{call.reason}/{now:%Y%m%d-%H%M%S}-{uuid.uuid4().hex[:8]}.wav"
        soundfile.write(wav := io.BytesIO(), call.samples, call.rate, "PCM_16", format="WAV")
        path = self._folder / name
        try:
            path.parent.mkdir(_PRIVATE_FOLDER, exist_ok=True)  # its owner may have moved it away
            path.touch(_PRIVATE_FILE)
            path.write_bytes(wav.getvalue())
        except OSError:
            path.unlink(missing_ok=True)
            raise
        heard, probability = next(iter(call.verdict.probabilities.items()))
        verdict = (call.verdict.status, heard, f"{probability:.3f}", call.model)
        cells = (name, "", call.reason, *verdict, call.id, now.isoformat(timespec="seconds"))
        return dict(zip(_COLUMNS, cells, strict=True))

    def _clips(self) -> dict[str, os.stat_result]:
        """Return the collected files by their paths in the table, whether or not it lists them."""
        paths = (path for reason in get_args(Reason) for path in (self._folder / reason).glob("*.wav"))
        return {name: path.stat() for path in paths if _CLIP_PATH.fullmatch(name := f"{path.parent.name}/{path.name}")}

    def _delete_old_clips(self) -> None:
        for name, status in self._clips().items():
            if time.time() - status.st_mtime > self._max_seconds:
                (self._folder / name).unlink()

    def _delete_excess_clips(self, labelled: set[str]) -> set[str]:
        """Delete the oldest clips, and labelled ones last, until the rest fit. Returns the paths of those."""
        clips = self._clips()
        size = sum(status.st_size for status in clips.values())
        for name in sorted(clips, key=lambda name: (name in labelled, clips[name].st_mtime)):
            if size <= self._max_bytes:
                break
            (self._folder / name).unlink()
            size -= clips.pop(name).st_size
        return set(clips)
