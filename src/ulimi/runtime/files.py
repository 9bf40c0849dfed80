"""Output files: they replace no input, they are written whole or not at all, and their cells read back exactly."""

import csv
import hashlib
import io
import os
import re
import unicodedata
import uuid
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import TypeGuard

from ulimi.common.errors import UlimiError, UsageError

TABLE_SUFFIXES = (".csv", ".tsv")
PAGE_SUFFIXES = (".html", ".htm")

# A spreadsheet runs a cell that starts with one of these. Quotes that already stand before one get another,
# so that `plain_cell` can always undo `safe_cell`.
_FORMULA = re.compile(r"'*\s*[=+\-@\t\r]")
_NEGATIVE_NUMBER = re.compile(r"-(0|[1-9][0-9]*)([.,][0-9]+)?(e-?[0-9]+)?")
# Readers and editors trim a cell, change its line ends and refuse bytes that are not UTF-8. Text that this would alter
# is written as a shell spells it: $'caf\xe9.wav'. Python holds such a byte as a surrogate from U+DC80.
_NEEDS_ESCAPING = re.compile(r"\A\s|\s\Z|[\r\udc80-\udcff]|\A\$'")
_ESCAPED_CHARACTER = re.compile(r"[\\'\t\r\n\udc80-\udcff]")
_ESCAPED_TEXT = re.compile(r"\$'((?:[^\\']|\\x[0-9a-f]{2})*)'")
_ESCAPE = re.compile(r"\\x([0-9a-f]{2})")
_ADDRESS = re.compile(r"[a-z][a-z0-9+]+://")
_RESERVED = re.compile(r"con|prn|aux|nul|(com|lpt)\d", re.IGNORECASE)  # by Windows


def write_error(path: Path, error: OSError) -> UlimiError:
    """Return the error that tells a user why `path` could not be written."""
    return UlimiError(f"cannot write {path}: {error.strerror or error}. Free space or choose another place")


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
        raise write_error(path, error) from error
    finally:
        with suppress(OSError):
            scratch.unlink()


def can_write(folder: Path) -> bool:
    """Whether files can be made in `folder`, which is made if it is missing."""
    probe = folder / f".{uuid.uuid4().hex}.part"  # on Windows, `tempfile` retries for ever in an unwritable folder
    try:
        folder.mkdir(parents=True, exist_ok=True)
        probe.touch()
        probe.unlink()
    except OSError:
        return False
    return True


def check_writable(path: Path) -> None:
    """Refuse a path that cannot be written, so that a job fails before its long work."""
    nearest = next(folder for folder in path.absolute().parents if folder.exists())
    if not (nearest.is_dir() and os.access(nearest, os.W_OK)):
        raise UlimiError(f"cannot write {path}: {nearest} is not a writable folder. Choose another place")


def has_content(path: Path) -> bool:
    """Whether writing `path` would lose something."""
    return path.is_file() and path.stat().st_size > 0


def _identity(file: object) -> tuple[int, int] | None:
    """Return the device and inode of a path or an open file, which all its names share, or else None."""
    with suppress(OSError, ValueError):
        if isinstance(file, str | os.PathLike | io.IOBase):
            status = os.stat(file.fileno() if isinstance(file, io.IOBase) else file)  # noqa: PTH116
            return status.st_dev, status.st_ino
    return None


def protect_inputs(outputs: Iterable[Path], inputs: Iterable[object]) -> None:
    """Refuse an output that is one of `inputs`, or a folder that holds one, by any name or link.

    Only paths and open files count as inputs, so None, a loaded model or samples may be passed with them.
    """
    existing: dict[object, Path] = {}
    for output in filter(lambda path: os.path.isfile(path) or os.path.isdir(path), outputs):  # noqa: PTH112, PTH113
        existing[_identity(output)] = output
    if not existing:
        return
    remedy = "and would be lost. Choose another name for the output"
    checked: set[Path] = set()
    for source in inputs:
        if clash := existing.get(_identity(source)):
            raise UsageError(f"the output {clash} is also an input, {remedy}")
        for folder in _folders_above(source) - checked:
            checked.add(folder)
            if clash := existing.get(_identity(folder)):
                raise UsageError(f"the output {clash} holds the input {source}, {remedy}")


def _folders_above(source: object) -> set[Path]:
    """Return every folder that holds a path's file or, if the path is a link, holds that link."""
    if not isinstance(source, str | os.PathLike) or "\0" in os.fspath(source):
        return set()
    return {*Path(canonical_path(source)).parents, *Path(os.path.realpath(source)).parents}


def check_output(path: Path, *, force: bool, inputs: Iterable[object] = (), suffixes: Sequence[str] = ()) -> None:
    """Refuse an output file before the long work: always if it is one of `inputs`, and unless forced if it exists.

    Where `suffixes` are given, its name must end with one. That also keeps `force` from replacing a recording.
    """
    protect_inputs([path], inputs)
    if suffixes and path.suffix.lower() not in suffixes:
        raise UsageError(f"{path} has no suffix that says its format. End its name with {' or '.join(suffixes)}")
    if path.is_dir():
        raise UsageError(f"{path} is a folder. Name a file")
    if not force and has_content(path):
        raise UsageError(f"{path} exists. Add --force to replace it, or choose another name")
    check_writable(path)


def is_address(name: object) -> TypeGuard[str]:
    """Whether a name is one such as `s3://calls/a.wav`. A `Path` never is."""
    return isinstance(name, str) and _ADDRESS.match(name) is not None


def canonical_path(path: str | os.PathLike[str]) -> str:
    """Return one spelling for all the ways to reach a folder's entry. Two links to one file stay two entries."""
    if is_address(path):
        return path
    entry = Path(path)
    try:
        return os.path.normcase(Path(os.path.realpath(entry.parent), entry.name))
    except ValueError:  # a null character, which no file has in its name
        return str(entry)


def write_text(path: Path, text: str) -> None:
    with atomic_path(path) as scratch:
        scratch.write_text(text, encoding="utf-8", errors="replace", newline="\n")


def safe_cell(value: object) -> object:
    """Return `value` escaped if a reader would alter it, or behind a quote if a spreadsheet would run it."""
    text = os.fspath(value) if isinstance(value, os.PathLike) else value
    if not isinstance(text, str):
        return value
    if _NEEDS_ESCAPING.search(text):
        escaped = _ESCAPED_CHARACTER.sub(lambda found: f"\\x{ord(found[0]) & 0xFF:02x}", text)
        return f"$'{escaped}'"
    return f"'{text}" if _FORMULA.match(text) and not _NEGATIVE_NUMBER.fullmatch(text) else text


def plain_cell(text: str) -> str:
    """Undo `safe_cell`."""
    if escaped := _ESCAPED_TEXT.fullmatch(text):
        return _ESCAPE.sub(lambda found: bytes.fromhex(found[1]).decode(errors="surrogateescape"), escaped[1])
    return text[1:] if text.startswith("'") and _FORMULA.match(text) else text


def table_line(cells: Iterable[object], separator: str = ",") -> bytes:
    """Return one row of a table in UTF-8, with its line end. `plain_cell` gives each cell back exactly."""
    line = io.StringIO()
    csv.writer(line, delimiter=separator, lineterminator="\n").writerow(map(safe_cell, cells))
    return line.getvalue().encode(errors="replace")


def write_table(path: Path, rows: Iterable[Iterable[object]], separator: str | None = None) -> None:
    """Write a table. With no `separator` it is CSV or TSV, as the suffix says."""
    separator = separator or ("\t" if path.suffix.lower() == ".tsv" else ",")
    with atomic_path(path) as scratch, scratch.open("wb") as table:
        table.writelines(table_line(row, separator) for row in rows)


def file_name(label: str) -> str:
    """Return a name for `label` that is safe on any system and stays inside its folder. No two labels share one."""
    safe = "".join(c if unicodedata.category(c)[0] in "LMN" or c in "- " else "_" for c in label)[:40].strip("_- ")
    if safe == label and not _RESERVED.fullmatch(safe):
        return safe
    return f"{safe or 'label'}-{hashlib.sha256(label.encode(errors='replace')).hexdigest()[:6]}"
