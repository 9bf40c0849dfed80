"""The types of the result of `group`."""

from dataclasses import dataclass, field, replace
from typing import Literal

from ulimi.corpus.clip import Clip, Corpus


@dataclass(frozen=True)
class GroupedClip:
    """The group of one recording or row of a list or, where its channels hold different talkers, of one talker."""

    clip: Clip
    """Its `language` is its group's name in the label map, and its `channel` is set for one talker of several."""
    status: Literal["ok", "uncertain", "no_speech", "error"]
    """A clip is uncertain where it is far from every group, or as near to one as to another."""
    group: str | None = None
    """The name of its group, or None unless the status is ok."""
    similarity: float | None = None
    """The cosine between its vector and the centre of its group, or of the nearest if it has none."""
    speech_seconds: float = 0.0
    message: str | None = None
    position: int = 0
    """The place of its recording or row in the input, from 0. The talkers of one call share it."""


@dataclass(frozen=True)
class Group:
    """Recordings that seem to be in one language."""

    name: str
    """The largest group is group-1, the next is group-2, and so on."""
    clips: int
    speech_seconds: float
    nearest: dict[str, float]
    """The model's likeliest languages for it, with their mean probabilities. It need be in none of them."""
    typical: list[Clip]
    """The clips nearest to its centre, to listen to."""
    language: str | None = None
    """The name that the label map gives it."""
    may_hold: list[str] = field(default_factory=list)
    """The languages that it may mix, which the model could not tell apart. Empty where one language stands out."""


@dataclass(frozen=True)
class Grouping:
    """The groups that `group` found, and the place of each recording in them."""

    rows: list[GroupedClip]
    """A row for each talker of each recording, in the order that they were given."""
    groups: list[Group]
    notes: list[str]

    @property
    def corpus(self) -> Corpus:
        """The grouped clips, for `train` or `add`. With a label map it has only the named groups, by their names."""
        if any(each.language for each in self.groups):
            return Corpus([row.clip for row in self.rows if row.clip.language])
        return Corpus([replace(row.clip, language=row.group) for row in self.rows if row.group])
