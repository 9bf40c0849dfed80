"""The table of `check` or `identify --write-list`: a corpus's own rows and columns, with more columns after them."""

import os
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path

from ulimi.corpus.clip import Clip
from ulimi.corpus.layouts.lists import audio_folders
from ulimi.corpus.tables.columns import COLUMNS
from ulimi.corpus.tables.text import find_column, heading_key
from ulimi.inference.results import Result
from ulimi.runtime.files import is_address

ADDED_COLUMNS = ("verdict", "score", "expected", "heard", "remark")
_RESULT_COLUMNS = ("language", "name", "status", "probability", "message")
_PREFIX = "ulimi_"
"""Goes before the name of an added column that the list has already."""
_RESOLVED_PATH = "resolved_path"
_FOLDER_HEADER = ("path", "language", "speaker")

_Column = tuple[str, int]
"""A heading, and how many columns before it in its list have the same one."""


def _columns(header: Sequence[str]) -> list[_Column]:
    seen, columns = Counter[str](), []
    for heading in header:
        columns.append((heading, seen[heading]))
        seen[heading] += 1
    return columns


def _earlier_additions(header: Sequence[str]) -> set[str]:
    """Return the headings that an earlier `check` added, which this one replaces."""
    own = [_PREFIX + name if _PREFIX + name in header else name for name in ADDED_COLUMNS]
    return {*own, _RESOLVED_PATH} if set(own) <= set(header) else {_RESOLVED_PATH}


def _path_from(folder: Path, clip: Clip) -> str:
    """Return the clip's path, relative if it lies under `folder`, so that the two can be moved together."""
    path, folder = Path(os.path.abspath(clip.path)), Path(os.path.abspath(folder))  # noqa: PTH100
    return str(clip.path if clip.held else path.relative_to(folder) if path.is_relative_to(folder) else path)


def _own_cells(
    clips: Sequence[Clip], folder: Path, stale_in: Callable[[Sequence[str]], set[str]]
) -> list[dict[_Column, str]]:
    """Return each clip's row in its own list, less the stale columns. A folder's files get `_FOLDER_HEADER`."""
    layouts: dict[tuple[str, ...], list[tuple[int, _Column]]] = {}
    rows = []
    for clip in clips:
        header = clip.origin.listing.header if clip.origin else _FOLDER_HEADER
        if header not in layouts:
            stale = stale_in(header)
            layouts[header] = [(at, column) for at, column in enumerate(_columns(header)) if column[0] not in stale]
        cells = clip.origin.cells if clip.origin else (_path_from(folder, clip), clip.language, clip.speaker or "")
        rows.append({column: cells[position] for position, column in layouts[header]})
    return rows


def _column_for(meaning: str, columns: list[_Column]) -> _Column:
    """Return the column that `read_corpus` would take for `meaning`. If `columns` has none, add one."""
    if positions := find_column([heading for heading, _ in columns], COLUMNS[meaning]):
        return columns[positions[0]]
    columns.append((meaning, 0))
    return columns[-1]


def _leads_to(name: str, clip: Clip, folders: Sequence[Path]) -> bool:
    return is_address(name) or any(os.path.abspath(folder / name) == os.path.abspath(clip.path) for folder in folders)  # noqa: PTH100


def checked_list(
    path: Path, clips: Sequence[Clip], channels: Sequence[int | None], additions: Sequence[Mapping[str, object]]
) -> list[Sequence[object]]:
    """Return the header and the rows of the table at `path`.

    Each row has a clip with its label as it was written, its channel if it is one talker of that clip, and its
    `ADDED_COLUMNS`. So that the table is still a corpus, it gets a `language` and a `channel` column where it needs
    them, and a `resolved_path` column if the list's paths do not lead to the audio from where the table is.
    """
    rows = _own_cells(clips, path.parent, _earlier_additions)
    columns = list(dict.fromkeys(column for row in rows for column in row))
    taken = {heading_key(heading) for heading, _ in columns}
    _column_for("path", columns)  # which comes before the language, if both are added
    language_column = _column_for("language", columns)
    for row, added in zip(rows, additions, strict=True):
        if not row.get(language_column):
            row[language_column] = str(added["expected"])
    headings = {name: _PREFIX * (name in taken) + name for name in ADDED_COLUMNS}
    return _extended(path, clips, channels, rows, columns, headings, additions)


def identified_list(path: Path, clips: Sequence[Clip], results: Sequence[Result]) -> list[Sequence[object]]:
    """Return the header and the rows of the table at `path`, in which each clip's own row is followed by its result.

    If the list has any of the result's columns, all of them get the prefix. Otherwise a reader of corpora would take
    one's status for that of the other's language.
    """
    stale = {_RESOLVED_PATH, *(_PREFIX + name for name in _RESULT_COLUMNS)}
    rows = _own_cells(clips, path.parent, lambda _: stale)
    for clip, row in zip(clips, rows, strict=True):
        if not clip.origin:
            del row["language", 0]
    columns = list(dict.fromkeys(column for row in rows for column in row))
    is_taken = any(find_column([heading for heading, _ in columns], COLUMNS[name]) for name in _RESULT_COLUMNS)
    headings = {name: _PREFIX * is_taken + name for name in _RESULT_COLUMNS}
    channels = [result.channel if clip.channel is None else None for clip, result in zip(clips, results, strict=True)]
    return _extended(path, clips, channels, rows, columns, headings, [vars(result) for result in results])


def _extended(
    path: Path,
    clips: Sequence[Clip],
    channels: Sequence[int | None],
    rows: Sequence[dict[_Column, str]],
    columns: list[_Column],
    headings: Mapping[str, str],
    additions: Sequence[Mapping[str, object]],
) -> list[Sequence[object]]:
    """Return the table of the clips' own `rows`, with their `additions` under the `headings` that those keys have."""
    path_column = _column_for("path", columns)
    for clip, row, channel in zip(clips, rows, channels, strict=True):
        if channel is not None:
            row[_column_for("channel", columns)] = str(channel)
        row.setdefault(path_column, _path_from(path.parent, clip))

    folders, _ = audio_folders(path)
    resolve = not all(
        clip.held or (_leads_to(row[path_column], clip, folders) and not _holds_its_audio(clip))
        for clip, row in zip(clips, rows, strict=True)
    )
    header = [heading for heading, _ in columns] + [*headings.values()]
    table: list[Sequence[object]] = [header + [_RESOLVED_PATH] * resolve]
    for clip, row, added in zip(clips, rows, additions, strict=True):
        cells = [*(row.get(column) for column in columns), *(added[name] for name in headings)]
        table.append([*cells, _path_from(path.parent, clip)] if resolve else cells)
    return table


def _holds_its_audio(clip: Clip) -> bool:
    """Whether the clip's list holds its audio. Only `resolved_path` tells a reader that its times do not apply."""
    return clip.origin is not None and clip.origin.listing.path_column is None
