"""The table that `check` writes: a corpus's own rows and columns, with more columns after them."""

import os
from collections import Counter
from collections.abc import Mapping, Sequence
from pathlib import Path

from ulimi.corpus.clip import Clip
from ulimi.corpus.layouts.lists import audio_folders
from ulimi.corpus.tables.columns import COLUMNS
from ulimi.corpus.tables.text import find_column, heading_key

ADDED_COLUMNS = ("verdict", "score", "expected", "heard", "remark")
_PREFIX = "ulimi_"
"""For an added column whose name the list has taken."""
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
    """The headings that an earlier `check` added, which this one replaces."""
    own = [_PREFIX + name if _PREFIX + name in header else name for name in ADDED_COLUMNS]
    return {*own, _RESOLVED_PATH} if set(own) <= set(header) else {_RESOLVED_PATH}


def _path_from(folder: Path, clip: Clip) -> str:
    """Relative if the audio lies under `folder`, so that the two can be moved together."""
    path, folder = Path(os.path.abspath(clip.path)), Path(os.path.abspath(folder))  # noqa: PTH100
    return str(clip.path if clip.held else path.relative_to(folder) if path.is_relative_to(folder) else path)


def _own_cells(clips: Sequence[Clip], folder: Path) -> list[dict[_Column, str]]:
    """Each clip's row in its own list. Files in folders get a path, a language and a speaker."""
    layouts: dict[tuple[str, ...], list[tuple[int, _Column]]] = {}
    rows = []
    for clip in clips:
        header = clip.origin.listing.header if clip.origin else _FOLDER_HEADER
        if header not in layouts:
            stale = _earlier_additions(header)
            layouts[header] = [(at, column) for at, column in enumerate(_columns(header)) if column[0] not in stale]
        cells = clip.origin.cells if clip.origin else (_path_from(folder, clip), clip.language, clip.speaker or "")
        rows.append({column: cells[position] for position, column in layouts[header]})
    return rows


def _column_for(meaning: str, columns: list[_Column]) -> _Column | None:
    """The one that `read_corpus` would take."""
    positions = find_column([heading for heading, _ in columns], COLUMNS[meaning])
    return columns[positions[0]] if positions else None


def _leads_to(name: str, clip: Clip, folders: Sequence[Path]) -> bool:
    return any(os.path.abspath(folder / name) == os.path.abspath(clip.path) for folder in folders)  # noqa: PTH100


def checked_list(
    path: Path, clips: Sequence[Clip], additions: Sequence[Mapping[str, object]]
) -> list[Sequence[object]]:
    """The header and rows of the table at `path`.

    `clips` have their labels as they were written, and `additions` has the `ADDED_COLUMNS` of each.

    No cell of a list changes. So that the table is still a corpus, it gets a `language` column if the list has none,
    and a `resolved_path` column if the list's paths do not lead to the audio from where the table is.
    """
    rows = _own_cells(clips, path.parent)
    columns = list(dict.fromkeys(column for row in rows for column in row))
    taken = {heading_key(heading) for heading, _ in columns}
    if not (path_column := _column_for("path", columns)):
        columns.append(path_column := ("path", 0))
    if not (language_column := _column_for("language", columns)):
        columns.append(language_column := ("language", 0))
    for clip, row, added in zip(clips, rows, additions, strict=True):
        row.setdefault(path_column, _path_from(path.parent, clip))
        if not row.get(language_column):
            row[language_column] = str(added["expected"])

    folders, _ = audio_folders(path)
    resolve = not all(
        clip.held or (_leads_to(row[path_column], clip, folders) and not _holds_its_audio(clip))
        for clip, row in zip(clips, rows, strict=True)
    )
    header = [heading for heading, _ in columns] + [_PREFIX * (name in taken) + name for name in ADDED_COLUMNS]
    table: list[Sequence[object]] = [header + [_RESOLVED_PATH] * resolve]
    for clip, row, added in zip(clips, rows, additions, strict=True):
        cells = [*(row.get(column) for column in columns), *(added[name] for name in ADDED_COLUMNS)]
        table.append([*cells, _path_from(path.parent, clip)] if resolve else cells)
    return table


def _holds_its_audio(clip: Clip) -> bool:
    """Such a row's times do not apply to its audio, which a reader can tell only from `resolved_path`."""
    return clip.origin is not None and clip.origin.listing.path_column is None
