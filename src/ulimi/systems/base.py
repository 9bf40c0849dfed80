"""What a system is. One that follows this gets calibration, fusion, streaming and evaluation."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Annotated, Protocol, Self

import numpy as np
from pydantic import BeforeValidator, Field

from ulimi.common.arrays import Arrays, Floats
from ulimi.common.settings import Settings
from ulimi.features.extractors import Cepstra, FeatureExtractor, Prosody
from ulimi.vad.windows import Window

if TYPE_CHECKING:
    from ulimi.dataset.shards import TrainingData

Frames = Annotated[
    Cepstra | Prosody,
    Field(discriminator="type"),
    BeforeValidator(lambda given: {"type": "mfcc", **given} if isinstance(given, dict) else given),
]


@dataclass(frozen=True)
class TrialScores:
    """What a system makes of some trials."""

    scores: Floats
    """(trials, scores, languages). Each is like a log-likelihood: only differences between languages count."""
    rejection_features: Floats
    """(trials, features, languages): how well each language fits by itself, for telling unknown languages."""

    @classmethod
    def join(cls, systems: Sequence[TrialScores]) -> TrialScores:
        """Several systems' scores of the same trials, side by side."""
        return cls(
            np.hstack([each.scores for each in systems]), np.hstack([each.rejection_features for each in systems])
        )


def window_features(extractor: FeatureExtractor, window: Window, device: str) -> Floats:
    """The extractor's rows for a whole window."""
    return extractor.extract(window.samples, window.speech, device).astype(np.float32, copy=False)


class Scorer(Protocol):
    def evidence(self, rows: Floats) -> Floats:
        """A vector for one window's features. The vectors of several windows add up."""

    def score(self, evidence: Floats) -> TrialScores:
        """Score trials, from a row of summed evidence for each."""


class System(Settings):
    """The settings of one way to score languages. What it learns is plain arrays, which a model saves."""

    @property
    def extractor(self) -> FeatureExtractor:
        raise NotImplementedError

    def pinned(self) -> Self:
        """With each of its settings that is a `FeatureExtractor` pinned."""
        extractors = {name: value.pinned() for name, value in self if isinstance(value, FeatureExtractor)}
        return self.model_copy(update=extractors)

    def check(self, data: TrainingData) -> None:
        """Refuse data that cannot support these settings."""

    def fit(self, data: TrainingData) -> Arrays:
        raise NotImplementedError

    def scorer(self, arrays: Arrays) -> Scorer:
        raise NotImplementedError

    def load(self, arrays: Arrays) -> TrainedSystem:
        """The trained system, from the arrays that `fit` gave or a model file holds."""
        return _ScorerSystem(self, arrays)

    def notes(self) -> list[str]:
        """What a user who trains these settings should be told about them."""
        return []


class TrainedSystem(Scorer, Protocol):
    """A system with what it has learnt. Nothing outside it knows the names of its arrays."""

    @property
    def settings(self) -> System: ...

    def to_arrays(self) -> Arrays:
        """The arrays from which `System.load` makes it again."""

    def dummy_rows(self) -> Floats:
        """Features of the right shape, made with no download, for checking that saved arrays fit together."""


class _ScorerSystem:
    """A trained system that is only ever scored, and so needs nothing but its `Scorer`."""

    def __init__(self, settings: System, arrays: Arrays) -> None:
        self.settings, self._arrays, self._scorer = settings, arrays, settings.scorer(arrays)

    def evidence(self, rows: Floats) -> Floats:
        return self._scorer.evidence(rows)

    def score(self, evidence: Floats) -> TrialScores:
        return self._scorer.score(evidence)

    def to_arrays(self) -> Arrays:
        return self._arrays

    def dummy_rows(self) -> Floats:
        return self.settings.extractor.of_noise()


class FrameSystem(System):
    features: Frames = Field(default_factory=Cepstra)

    @property
    def extractor(self) -> FeatureExtractor:
        return self.features


class AverageScorer:
    """For systems that add up log-likelihoods. Averages per frame keep probabilities from all reaching 1."""

    score_count = 1

    def totals(self, rows: Floats) -> tuple[Floats, int]:
        """The summed log-likelihoods (scores, languages), and the number of frames that they are of."""
        raise NotImplementedError

    def evidence(self, rows: Floats) -> Floats:
        totals, frames = self.totals(rows)
        return np.append(totals, frames).astype(np.float64)

    def score(self, evidence: Floats) -> TrialScores:
        averages = (evidence[:, :-1] / np.maximum(evidence[:, -1:], 1)).reshape(len(evidence), self.score_count, -1)
        return TrialScores(averages, averages.mean(axis=1, keepdims=True))
