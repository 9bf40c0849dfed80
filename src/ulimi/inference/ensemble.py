"""A recipe's trained systems: from a window of speech to evidence, and from evidence to probabilities."""

import functools
import operator
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from ulimi.common.arrays import Arrays, Floats, unnest
from ulimi.decision.layer import DecisionLayer
from ulimi.recipes import Recipe
from ulimi.systems.base import Scores
from ulimi.systems.examples import TrainingExample, load_features
from ulimi.vad.windows import Window


@dataclass(frozen=True)
class Evidence:
    """Each system's sufficient statistics of some speech. The evidence of several windows adds up."""

    statistics: tuple[Floats, ...]
    seconds: float
    """Of speech."""

    def __add__(self, other: "Evidence") -> "Evidence":
        return Evidence(tuple(map(operator.add, self.statistics, other.statistics)), self.seconds + other.seconds)


def pooled(evidence: Sequence[Evidence]) -> Evidence:
    return functools.reduce(operator.add, evidence)


class Ensemble:
    """The systems of a recipe with their arrays, and the decision layer if there is one yet."""

    def __init__(self, recipe: Recipe, arrays: Arrays, device: str = "cpu") -> None:
        self.recipe, self.arrays, self.device = recipe, arrays, device
        self._scorers = [system.scorer(unnest(str(n), arrays)) for n, system in enumerate(recipe.systems)]
        self._streams = list(dict.fromkeys(system.stream for system in recipe.systems))
        self._stream_of_system = [self._streams.index(system.stream) for system in recipe.systems]
        self._decision = DecisionLayer(unnest("decision", arrays))

    def __reduce__(self) -> tuple[type["Ensemble"], tuple[Recipe, Arrays, str]]:
        return Ensemble, (self.recipe, self.arrays, self.device)

    def _evidence(self, features: Sequence[Floats], seconds: float) -> Evidence:
        pairs = zip(self._scorers, self._stream_of_system, strict=True)
        return Evidence(tuple(scorer.evidence(features[stream]) for scorer, stream in pairs), seconds)

    def extract(self, window: Window) -> Evidence:
        features = [stream.extract(window.samples, window.speech, self.device) for stream in self._streams]
        return self._evidence([rows.astype(np.float32, copy=False) for rows in features], window.seconds)

    def load_cached(self, examples: Sequence[TrainingExample]) -> list[Evidence]:
        """`extract` for windows of a corpus, whose features are cached."""
        features = zip(*load_features(examples, self._streams, self.device), strict=True)
        return [self._evidence(rows, example.seconds) for rows, example in zip(features, examples, strict=True)]

    def score_dummy_input(self) -> Floats:
        """Log probabilities for made-up features. Arrays that do not fit together raise NumPy's errors here."""
        rows = {each.stream: each.dummy_rows(unnest(str(n), self.arrays)) for n, each in enumerate(self.recipe.systems)}
        return self.score(self._evidence([rows[stream] for stream in self._streams], 1.0))[0]

    def system_scores(self, evidence: Sequence[Evidence]) -> Scores:
        """Every system's scores side by side, with a trial for each of `evidence`."""
        stacked = (np.stack(column) for column in zip(*(each.statistics for each in evidence), strict=True))
        return Scores.join([scorer.scores(rows) for scorer, rows in zip(self._scorers, stacked, strict=True)])

    def score(self, evidence: Evidence) -> tuple[Floats, float]:
        """Log probabilities of the model's languages, and the log odds that the speech is in one of them."""
        scores = self.system_scores([evidence])
        logs, known = self._decision.apply(scores.opinions, scores.rejection_features, np.array([evidence.seconds]))
        return logs[0], float(known[0])
