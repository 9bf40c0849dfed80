"""What `group` returns."""

from dataclasses import dataclass, replace
from typing import Literal

from ulimi.corpus.clip import Clip, Corpus


@dataclass(frozen=True)
class GroupedClip:
    """One recording, or one row of a list."""

    clip: Clip
    """Its `language` is its group's name in the label map, and otherwise empty."""
    status: Literal["ok", "uncertain", "no_speech", "error"]
    """Uncertain where it is far from every group, or as near to one as to another."""
    group: str | None = None
    """None unless the status is ok."""
    similarity: float | None = None
    """The cosine between its vector and the centre of the nearest group."""
    speech_seconds: float = 0.0
    message: str | None = None


@dataclass(frozen=True)
class Group:
    """Recordings that seem to be in one language."""

    name: str
    """From group-1, the largest."""
    clips: int
    speech_seconds: float
    nearest: dict[str, float]
    """The model's likeliest languages for it, with their mean probabilities. It need be in none of them."""
    typical: list[Clip]
    """Those nearest to its centre, to listen to."""
    language: str | None = None
    """From the label map."""


@dataclass(frozen=True)
class Grouping:
    """What `group` returns."""

    rows: list[GroupedClip]
    """In the order that they were given."""
    groups: list[Group]
    notes: list[str]

    @property
    def corpus(self) -> Corpus:
        """The grouped clips, for `train` or `add`. With a label map it has only the named groups, by their names."""
        if any(each.language for each in self.groups):
            return Corpus([row.clip for row in self.rows if row.clip.language])
        return Corpus([replace(row.clip, language=row.group) for row in self.rows if row.group])
