"""A recipe's trained systems: from a window of speech to evidence, and from evidence to probabilities."""

import operator
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import get_args

import numpy as np

from ulimi.common.arrays import Arrays, Floats, Ints, log_softmax, unnest
from ulimi.common.effort import Effort
from ulimi.decision.layer import DecisionLayer
from ulimi.encoders.extractors import EncoderExtractor
from ulimi.features.extractors import FeatureExtractor
from ulimi.recipes import Recipe
from ulimi.systems.base import Scores, window_features
from ulimi.vad.windows import Window

_WindowFeatures = Callable[[FeatureExtractor, Window, str], Floats]
_FeatureSource = Callable[[Sequence[int], Sequence[FeatureExtractor]], list[list[Floats]]]
"""From the numbers of some windows and some extractors, to each extractor's rows for each of those windows."""


@dataclass(frozen=True)
class Evidence:
    """Sufficient statistics of some speech, from each of the systems of one stage. That of several windows adds up."""

    statistics: tuple[Floats, ...]
    seconds: float
    """Of speech."""

    @property
    def stage(self) -> int:
        """How many of the recipe's first systems it is from."""
        return len(self.statistics)

    def __add__(self, other: "Evidence") -> "Evidence":
        return Evidence(tuple(map(operator.add, self.statistics, other.statistics)), self.seconds + other.seconds)


def pooled(evidence: Iterable[Evidence]) -> list[Evidence]:
    """One sum for each stage."""
    sums: dict[int, Evidence] = {}
    for each in evidence:
        sums[each.stage] = sums[each.stage] + each if each.stage in sums else each
    return list(sums.values())


def decision_prefix(recipe: Recipe, stage: int) -> str:
    """Where the arrays of a stage's decision layer are kept."""
    return "decision" if stage == len(recipe.systems) else f"decision-{stage}"


class Ensemble:
    """The systems of a recipe with their arrays, and a decision layer for each stage, if there is one yet."""

    def __init__(self, recipe: Recipe, arrays: Arrays, device: str = "cpu") -> None:
        self.recipe, self.arrays, self.device = recipe, arrays, device
        self._scorers = [system.scorer(unnest(str(n), arrays)) for n, system in enumerate(recipe.systems)]
        self._extractors = [system.extractor for system in recipe.systems]
        self._decisions = {
            stage: DecisionLayer(unnest(decision_prefix(recipe, stage), arrays))
            for stage in range(1, len(recipe.systems) + 1)
        }

    def __reduce__(self) -> tuple[type["Ensemble"], tuple[Recipe, Arrays, str]]:
        return Ensemble, (self.recipe, self.arrays, self.device)

    def encoders(self, stage: int) -> list[EncoderExtractor]:
        """The pretrained networks that a stage needs."""
        return [extractor for extractor in self._extractors[:stage] if isinstance(extractor, EncoderExtractor)]

    def extract(self, window: Window, stages: Sequence[int], features: _WindowFeatures = window_features) -> Evidence:
        """The evidence of the first of `stages` that is sure, or else of the last."""

        def compute(_: Sequence[int], extractors: Sequence[FeatureExtractor]) -> list[list[Floats]]:
            return [[features(extractor, window, self.device)] for extractor in extractors]

        return self.cascade([window.seconds], stages, compute)[0]

    def cascade(self, seconds: Sequence[float], stages: Sequence[int], features: _FeatureSource) -> list[Evidence]:
        evidence, unsure, done = [Evidence((), each) for each in seconds], list(range(len(seconds))), 0
        for stage in stages:
            if done:
                unsure = [number for number in unsure if not self._is_sure(evidence[number])]
            if not unsure:
                break
            extractors = list(dict.fromkeys(self._extractors[done:stage]))  # systems may share one
            rows = dict(zip(extractors, features(unsure, extractors), strict=True))
            for row, number in enumerate(unsure):
                more = (self._scorers[n].evidence(rows[self._extractors[n]][row]) for n in range(done, stage))
                evidence[number] = Evidence((*evidence[number].statistics, *more), seconds[number])
            done = stage
        return evidence

    def _is_sure(self, evidence: Evidence) -> bool:
        return self._decisions[evidence.stage].is_sure(*self._score_stage(evidence))

    def system_scores(self, evidence: Sequence[Evidence]) -> list[Scores]:
        """Each system's scores, with a trial for each of `evidence`, which is all of one stage."""
        stacked = (np.stack(column) for column in zip(*(each.statistics for each in evidence), strict=True))
        return [scorer.scores(rows) for scorer, rows in zip(self._scorers, stacked, strict=False)]

    def _score_trials(self, evidence: Sequence[Evidence]) -> tuple[Floats, Floats]:
        scores, seconds = Scores.join(self.system_scores(evidence)), np.array([each.seconds for each in evidence])
        return self._decisions[evidence[0].stage].apply(scores.opinions, scores.rejection_features, seconds)

    def _score_stage(self, evidence: Evidence) -> tuple[Floats, float]:
        logs, known = self._score_trials([evidence])
        return logs[0], float(known[0])

    def best_languages(self, evidence: Sequence[Evidence]) -> Ints:
        """The index of the likeliest language for each of `evidence`, which is all of one stage."""
        return self._score_trials(evidence)[0].argmax(axis=1)

    def score(self, evidence: Sequence[Evidence]) -> tuple[Floats, float]:
        """Log probabilities of the model's languages, and the log odds that the speech is in one of them.

        Where windows ended at different stages, each stage's answer counts by its share of the speech.
        """
        sums = pooled(evidence)
        logs, known = zip(*map(self._score_stage, sums), strict=True)
        shares = np.array([each.seconds for each in sums]) / sum(each.seconds for each in sums)
        return log_softmax(shares @ np.array(logs)), float(shares @ np.array(known))

    def score_dummy_input(self) -> Floats:
        """Log probabilities for made-up features. Arrays that do not fit together raise NumPy's errors here."""
        rows = {
            each.extractor: each.dummy_rows(unnest(str(n), self.arrays)) for n, each in enumerate(self.recipe.systems)
        }
        statistics = [
            scorer.evidence(rows[extractor]) for scorer, extractor in zip(self._scorers, self._extractors, strict=True)
        ]
        stages = {stage for effort in get_args(Effort) for stage in self.recipe.stages(effort)}
        return self.score([Evidence(tuple(statistics[:stage]), 1.0) for stage in stages])[0]
