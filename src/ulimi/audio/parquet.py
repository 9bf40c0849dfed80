"""Audio that is stored in Parquet shards, as Hugging Face's `datasets` writes them.

The audio of a row has a name that works wherever a path does: `train.parquet#12` is row 12, counted from 0.
"""

import bisect
import functools
import itertools
import os
import re
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NamedTuple

from ulimi.common.errors import AudioError, cannot_read
from ulimi.common.extras import require_extra

SUFFIX = ".parquet"
_ROW_NAME = re.compile(r"(?P<shard>.+\.parquet)#(?P<row>[0-9]{1,15})", re.IGNORECASE | re.DOTALL)
_USUAL_COLUMN = "audio"
_GROUPS_IN_MEMORY = 2  # threads that work through the rows in order are seldom further apart
_reading = threading.Lock()


class ShardRow(NamedTuple):
    shard: Path
    row: int


def is_shard(path: str | os.PathLike[str]) -> bool:
    return Path(path).suffix.lower() == SUFFIX


def row_name(shard: str | os.PathLike[str], row: int) -> str:
    return f"{os.fspath(shard)}#{row}"


def shard_row(path: str | os.PathLike[str]) -> ShardRow | None:
    """Return the row that a name from `row_name` stands for, or None for any other path."""
    found = _ROW_NAME.fullmatch(os.fspath(path))
    if not found or os.path.exists(path):  # noqa: PTH110 - unlike Path.exists, it raises for no path
        return None
    return ShardRow(Path(found["shard"]), int(found["row"]))


@contextmanager
def open_shard(path: Path) -> Iterator[Any]:
    """Open a shard as a `ParquetFile`. Whatever goes wrong in reading it is an AudioError that does not name it."""
    require_extra("parquet", "Parquet", AudioError)
    import pyarrow.parquet

    try:
        file = path.open("rb")
    except OSError as error:
        raise AudioError(cannot_read(error)) from error
    with file:
        try:
            yield pyarrow.parquet.ParquetFile(file)
        except (pyarrow.ArrowException, OSError, UnicodeError) as error:
            raise AudioError("it is damaged, or is not Parquet. Copy it again") from error


def audio_column(schema: Any) -> str | None:
    """Return the column of an Arrow schema that holds encoded audio or samples, or else None."""
    from pyarrow import types

    def holds_audio(kind: Any) -> bool:
        if types.is_struct(kind):
            return any(field.name in ("bytes", "array") for field in kind)
        return bool(types.is_binary(kind) or types.is_large_binary(kind))

    names: list[str] = [field.name for field in schema if holds_audio(field.type)]
    if _USUAL_COLUMN in names:
        return _USUAL_COLUMN
    if len(names) > 1:
        raise AudioError(f"the columns {names[0]!r} and {names[1]!r} could each be the audio. Rename one to 'audio'")
    return names[0] if names else None


def _required_audio_column(file: Any) -> str:
    if (column := audio_column(file.schema_arrow)) is None:
        raise AudioError("it has no column of audio. Give the recordings themselves")
    return column


def row_names(shard: str | os.PathLike[str]) -> list[str]:
    """Return the name of each row's audio."""
    try:
        with open_shard(Path(shard)) as file:
            _required_audio_column(file)
            return [row_name(shard, row) for row in range(file.metadata.num_rows)]
    except AudioError as error:
        raise AudioError(f"{shard}: {error}") from error


@functools.lru_cache(maxsize=256)
def _group_starts(shard: Path, _version: tuple[int, int]) -> list[int]:
    """Return the first row of each row group, and then the number of rows."""
    with open_shard(shard) as file:
        sizes = (file.metadata.row_group(group).num_rows for group in range(file.num_row_groups))
        return list(itertools.accumulate(sizes, initial=0))


@functools.lru_cache(maxsize=_GROUPS_IN_MEMORY)
def _group_audio(shard: Path, _version: tuple[int, int], group: int) -> Any:
    """Return the audio column of a row group, which is the least that Parquet can read."""
    with open_shard(shard) as file:
        return file.read_row_group(group, [_required_audio_column(file)], use_threads=False).column(0)


def read_cell(place: ShardRow) -> Any:
    """Return the value in a row's audio column: bytes, a dict, or None."""
    try:
        status = place.shard.stat()
    except OSError as error:
        raise AudioError(cannot_read(error)) from error
    shard, version = place.shard.absolute(), (status.st_size, status.st_mtime_ns)  # a changed file is read again
    with _reading:
        starts = _group_starts(shard, version)
        if place.row >= starts[-1]:
            raise AudioError(f"the shard has {starts[-1]} rows, which count from 0. Check the name")
        group = bisect.bisect_right(starts, place.row) - 1
        return _group_audio(shard, version, group)[place.row - starts[group]].as_py()
