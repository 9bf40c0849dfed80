"""Where in its corpus a clip was listed, so that the list can be written again."""

from dataclasses import dataclass
from pathlib import Path
from typing import Literal

ListLayout = Literal["table", "common_voice", "manifest", "lhotse", "kaldi", "parquet", "tar", "records"]

PLAIN_HEADER = ("id", "path", "channel", "start", "end", "speaker", "language")
"""The columns under which a layout that has none of its own, such as Kaldi's, is shown as a table."""


@dataclass(frozen=True, slots=True)
class Listing:
    """One list of a corpus."""

    layout: ListLayout
    path: Path
    """The file or, for Kaldi, the folder."""
    header: tuple[str, ...]
    path_column: int | None = None
    """Where in `header` the audio's path is. None where the list holds the audio itself."""


@dataclass(frozen=True, slots=True)
class Origin:
    """One row of a list."""

    listing: Listing
    number: int
    """Its line from 1, or its row from 0 where there are no lines. Unused for Kaldi, whose rows have ids."""
    cells: tuple[str, ...]
    """The row has one cell for each heading."""

    @property
    def written_path(self) -> str:
        """The audio's path as the list spells it."""
        return "" if self.listing.path_column is None else self.cells[self.listing.path_column]


def plain_cells(*values: object) -> tuple[str, ...]:
    """Values as cells of text, with None as an empty one."""
    return tuple("" if value is None else str(value) for value in values)
