"""Writes that leave either the old file or the whole new one, and text that stays text in a spreadsheet."""

import csv
import hashlib
import os
import re
import tempfile
import unicodedata
import uuid
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from ulimi.common.errors import UlimiError, UsageError

# A spreadsheet runs a cell that starts with one of these. Quotes that already stand before one get another,
# so that `plain_cell` can always undo `safe_cell`.
_FORMULA = re.compile(r"'*\s*[=+\-@\t\r]")
_NEGATIVE_NUMBER = re.compile(r"-(0|[1-9][0-9]*)([.,][0-9]+)?(e-?[0-9]+)?")
_RESERVED = re.compile(r"con|prn|aux|nul|(com|lpt)\d", re.IGNORECASE)  # by Windows


@contextmanager
def atomic_path(path: Path, *, durable: bool = True) -> Iterator[Path]:
    """Yield a scratch path that replaces `path` once the block has ended well.

    `durable` also waits for the disk, so that the file outlives a power cut.
    """
    scratch = path.parent / f".{uuid.uuid4().hex}.part"
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        yield scratch
        if durable:
            with scratch.open("rb+") as written:
                os.fsync(written.fileno())
        scratch.replace(path)
    except OSError as error:
        raise UlimiError(
            f"cannot write {path}: {error.strerror or error}. Free space or choose another place"
        ) from error
    finally:
        with suppress(OSError):
            scratch.unlink()


def can_write(folder: Path) -> bool:
    """Whether files can be made in `folder`, which is made if it is missing."""
    try:
        folder.mkdir(parents=True, exist_ok=True)
        tempfile.TemporaryFile(dir=folder).close()
    except OSError:
        return False
    return True


def check_writable(path: Path) -> None:
    """Fail now, if at all, and not after an hour's work."""
    nearest = next(folder for folder in path.absolute().parents if folder.exists())
    if not (nearest.is_dir() and os.access(nearest, os.W_OK)):
        raise UlimiError(f"cannot write {path}: {nearest} is not a writable folder. Choose another place")


def has_content(path: Path) -> bool:
    """Whether writing `path` would lose something."""
    return path.is_file() and path.stat().st_size > 0


def check_output(path: Path, *, force: bool) -> None:
    """Before the long work: refuse a `path` that cannot be written or, unless forced, one that holds something."""
    if not force and has_content(path):
        raise UsageError(f"{path} exists. Add --force to replace it, or choose another name")
    check_writable(path)


def canonical_path(path: str | os.PathLike[str]) -> str:
    """One spelling for all the ways to reach a folder's entry. Two links to one file stay two entries."""
    entry = Path(path)
    try:
        return os.path.normcase(Path(os.path.realpath(entry.parent), entry.name))
    except ValueError:  # a null character, which no file has in its name
        return str(entry)


def write_text(path: Path, text: str) -> None:
    with atomic_path(path) as scratch:
        scratch.write_text(text, encoding="utf-8", errors="replace")


def safe_cell(value: object) -> object:
    """`value`, behind a quote if a spreadsheet would take it for a formula."""
    is_formula = isinstance(value, str) and _FORMULA.match(value) and not _NEGATIVE_NUMBER.fullmatch(value)
    return f"'{value}" if is_formula else value


def plain_cell(text: str) -> str:
    """Undo `safe_cell`."""
    return text[1:] if text.startswith("'") and _FORMULA.match(text) else text


def write_table(path: Path, rows: Iterable[Iterable[object]], separator: str | None = None) -> None:
    """Write a table. With no `separator` it is CSV or TSV, as the suffix says."""
    separator = separator or ("\t" if path.suffix.lower() == ".tsv" else ",")
    with (
        atomic_path(path) as scratch,
        scratch.open("w", encoding="utf-8", errors="surrogateescape", newline="") as table,
    ):
        writer = csv.writer(table, delimiter=separator, lineterminator="\n")
        writer.writerows(map(safe_cell, row) for row in rows)


def file_name(label: str) -> str:
    """A name for `label` that is safe on any system and stays inside its folder. No two labels share one."""
    safe = "".join(c if unicodedata.category(c)[0] in "LMN" or c in "- " else "_" for c in label)[:40].strip("_- ")
    if safe == label and not _RESERVED.fullmatch(safe):
        return safe
    return f"{safe or 'label'}-{hashlib.sha256(label.encode(errors='replace')).hexdigest()[:6]}"


def claim_folder(folder: Path, job: str) -> None:
    """Take a folder that is new, empty, or left by a run of the same `job`, so that nothing else is overwritten."""
    mark = folder / ".ulimi"
    try:
        others = folder.exists() and any(not entry.name.startswith(".") for entry in folder.iterdir())
        if others and not (mark.is_file() and mark.read_bytes() == job.encode()):
            raise UsageError(f"{folder} holds other files, or the output of a different job. Choose a new folder")
    except OSError as error:
        raise UsageError(f"cannot use {folder} as a folder: {error.strerror}. Choose another") from error
    write_text(mark, job)
