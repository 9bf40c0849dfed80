"""What a model remembers of its training data: amounts and figures. Never a name or a path."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace

from ulimi.corpus.index import ClipIndex


@dataclass(frozen=True)
class LanguageData:
    name: str
    seconds: float = 0.0
    """Of speech."""
    clips: int = 0
    speakers: int = 0
    """That were labelled."""
    tested_clips: int = 0
    """From sources that the model which scored them had not trained on. Only the built-in model has any."""
    accuracy: dict[str, float] = field(default_factory=dict)
    """On those, at each effort."""


@dataclass(frozen=True)
class Summary:
    languages: dict[str, LanguageData]
    """In the order of the model's scores."""
    salt: str
    seed: int = 0
    accuracy: float | None = None
    """By cross-validation on the training data, over windows of speech."""
    confused: list[tuple[str, str, int]] = field(default_factory=list)
    """The commonest errors there: the truth, the answer, and how many times."""
    sources: str = ""
    """Credit for public data."""


def with_clips(languages: dict[str, LanguageData], indexes: Sequence[ClipIndex]) -> dict[str, LanguageData]:
    updated = {}
    for label, old in languages.items():
        own = [index for index in indexes if index.clip.language == label]
        seconds, speakers = sum(each.seconds for each in own), {each.clip.speaker for each in own} - {None}
        amounts = round(old.seconds + seconds, 1), old.clips + len(own), old.speakers + len(speakers)
        updated[label] = LanguageData(old.name, *amounts, old.tested_clips, old.accuracy)
    return updated


def with_accuracy(
    languages: dict[str, LanguageData], effort: str, outcomes: Sequence[tuple[str, bool]]
) -> dict[str, LanguageData]:
    """`outcomes` has each tested clip's language, and whether it was named rightly."""
    updated = dict(languages)
    for label, old in languages.items():
        if own := [right for truth, right in outcomes if truth == label]:
            accuracy = old.accuracy | {effort: round(sum(own) / len(own), 3)}
            updated[label] = replace(old, tested_clips=len(own), accuracy=accuracy)
    return updated
