"""What a model remembers of its training data: amounts and figures. Never a name or a path."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from ulimi.common.arrays import Mask
from ulimi.common.effort import Effort
from ulimi.corpus.index import ClipIndex
from ulimi.inference.options import DEFAULT_MIN_PROBABILITY


@dataclass(frozen=True)
class LanguageData:
    name: str
    seconds: float = 0.0
    """The amount of speech that it was trained on."""
    clips: int = 0
    speakers: int = 0
    """The number of speakers that the corpus named."""
    tested_clips: int = 0
    """The number of clips from sources that the model which scored them had not trained on."""
    accuracy: dict[str, float] = field(default_factory=dict)
    """The share of those clips that were named rightly, at each effort."""


@dataclass(frozen=True)
class Naming:
    """How a model did on held-out talkers."""

    accuracy: float | None
    """The share of those in the candidates whose best language is right."""
    named: float
    """The share of all that get the status ok."""
    named_accuracy: float | None
    """The share of those names that is right."""


@dataclass(frozen=True)
class Threshold:
    """The probability from which a language is named, and what held-out talkers showed of it."""

    min_probability: float
    named: float | None
    error: float | None
    """The share of the names that was wrong."""
    promised: bool
    """Whether the labels were enough to promise the bound."""
    more_labels: int | None
    """About how many more random labels a promise needs. None where no number would do."""


@dataclass(frozen=True)
class ErrorBound:
    """The most of the names that may be wrong, and the thresholds that keep to it."""

    max_error: float
    confidence: float
    files: Threshold
    calls: Threshold


@dataclass(frozen=True)
class Adaptation:
    """What `adapt` did, and what it measured."""

    languages: list[str]
    """The candidates, in the order of the model's scores."""
    shares: dict[str, float]
    """Each candidate's estimated share of the recordings."""
    talkers: int
    labelled: int
    effort: Effort
    measured: int = 0
    """How many of the labelled talkers were a fair sample, on which the figures rest."""
    before: Naming | None = None
    after: Naming | None = None
    recalls: dict[str, tuple[int, int]] = field(default_factory=dict)
    """For each measured language, how many of its talkers got it as their best, and how many there were."""
    bound: ErrorBound | None = None

    def min_probability(self, *, live: bool) -> float:
        """The probability from which the model names a language, in live calls or in files."""
        if self.bound is None:
            return DEFAULT_MIN_PROBABILITY
        return (self.bound.calls if live else self.bound.files).min_probability


@dataclass(frozen=True)
class Summary:
    languages: dict[str, LanguageData]
    """In the order of the systems' scores, followed by any that only `adapt` has taught."""
    seed: int = 0
    accuracy: float | None = None
    """By cross-validation on the training data, over windows of speech."""
    confused: list[tuple[str, str, int]] = field(default_factory=list)
    """The commonest errors there: the truth, the answer, and how many times."""
    sources: str = ""
    """Credit for public data."""
    adaptation: Adaptation | None = None


def with_clips(languages: dict[str, LanguageData], indexes: Sequence[ClipIndex]) -> dict[str, LanguageData]:
    updated = {}
    for label, old in languages.items():
        own = [index for index in indexes if index.clip.language == label]
        seconds, speakers = sum(each.seconds for each in own), {each.clip.speaker for each in own} - {None}
        amounts = round(old.seconds + seconds, 1), old.clips + len(own), old.speakers + len(speakers)
        updated[label] = LanguageData(old.name, *amounts, old.tested_clips, old.accuracy)
    return updated


def with_accuracy(
    languages: dict[str, LanguageData], truths: Sequence[str], right: Mapping[str, Mask]
) -> dict[str, LanguageData]:
    """With the tested clips: `truths` has their languages, and `right` which were named rightly at each effort."""
    updated = dict(languages)
    for label in set(truths):
        own = np.array(truths) == label
        accuracy = {effort: round(float(each[own].mean()), 3) for effort, each in right.items()}
        updated[label] = replace(languages[label], tested_clips=int(own.sum()), accuracy=accuracy)
    return updated
