"""Printing. Results go to standard output, and everything else to standard error."""

import json
import sys
import unicodedata
from collections.abc import Iterable, Sequence
from typing import TextIO

import typer


def printable(text: object) -> str:
    """Spell out control characters, so that a file name or label cannot drive the terminal."""
    return "".join(ascii(c)[1:-1] if unicodedata.category(c) in ("Cc", "Cs") else c for c in str(text))


def complain(message: str) -> None:
    print("error:", "\n  ".join(map(printable, message.split("\n"))), file=sys.stderr)


def print_notes(notes: Iterable[str]) -> None:
    for note in notes:
        print("note:", printable(note), file=sys.stderr)


def fail_with(errors: Sequence[str]) -> None:
    """End a batch by naming its bad files, if there were any, with exit status 1."""
    for error in dict.fromkeys(errors):
        complain(error)
    if errors:
        raise typer.Exit(1)


def print_json(value: object) -> None:
    print(json.dumps(value))


def print_table(rows: Iterable[Iterable[object]], file: TextIO | None = None) -> None:
    from rich.cells import cell_len

    cells = [["" if cell is None else printable(cell) for cell in row] for row in rows]
    widths = [max(map(cell_len, column)) for column in zip(*cells, strict=True)]
    for row in cells:
        padded = (cell + " " * (width - cell_len(cell)) for cell, width in zip(row, widths, strict=True))
        print("  ".join(padded).rstrip(), file=file)
