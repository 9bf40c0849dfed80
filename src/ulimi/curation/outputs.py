"""Refusing a job's output files before its long work."""

from collections.abc import Sequence
from pathlib import Path

from ulimi.common.errors import UsageError
from ulimi.runtime.files import check_output

TABLE_SUFFIXES = (".csv", ".tsv")


def check_named_output(path: Path, suffixes: Sequence[str], *, force: bool) -> None:
    """The suffix says the format. It also keeps `force` from replacing a recording or a model."""
    if path.suffix.lower() not in suffixes:
        raise UsageError(f"{path} has no suffix that says its format. End its name with {' or '.join(suffixes)}")
    if path.is_dir():
        raise UsageError(f"{path} is a folder. Name a file")
    check_output(path, force=force)
