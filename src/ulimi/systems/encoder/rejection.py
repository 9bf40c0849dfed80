"""The features by which an encoder system tells a language that it lacks.

Each broadcasts to (trials, languages). The decision layer reads them at the language that it would name.
"""

from functools import cached_property
from typing import Literal

import numpy as np

from ulimi.common.arrays import Floats, log_sum_exp
from ulimi.stats.gaussian import project
from ulimi.systems.encoder.scores import LanguageScores

RejectionFeatureName = Literal[
    "world_fit",
    "background_fit",
    "classifier_fit",
    "relative_fit",
    "head_score",
    "head_reliability",
    "head_probability",
    "head_confidence",
    "unreliable_head_confidence",
    "confusion_likelihood",
    "confusion_overlap",
]

_FEWEST_LANGUAGES = 6  # among fewer, each is the opposite of the others, and no guide to where new ones lie
_LEAST_CONFUSION = 1e-3


class RejectionFeatures:
    def __init__(self, scores: LanguageScores) -> None:
        self._scores, self._parameters, self._head = scores, scores.parameters, scores.parameters.head
        self._languages = len(scores.parameters.untrained)

    @cached_property
    def _world_scores(self) -> Floats:
        return project(self._scores.vectors, self._parameters.world)

    @property
    def world_fit(self) -> Floats:
        """The distance toward the language from the centre of all languages, the background's included."""
        return np.where(self._parameters.untrained, self._scores.classifier, self._world_scores[:, : self._languages])

    @property
    def background_fit(self) -> Floats:
        """A soft maximum of the same toward the background's languages, which the model lacks."""
        background = self._world_scores[:, self._languages :]
        return log_sum_exp(background)[:, None] if background.size else np.zeros(1)

    @property
    def classifier_fit(self) -> Floats:
        return self._scores.classifier * (self._languages >= _FEWEST_LANGUAGES)

    @property
    def relative_fit(self) -> Floats:
        """The classifier's score as a share of what that language usually gets."""
        return self.classifier_fit / self._parameters.typical_scores

    @property
    def head_score(self) -> Floats:
        return self._scores.head

    @property
    def head_reliability(self) -> Floats:
        return self._head.reliability

    @property
    def head_probability(self) -> Floats:
        return np.exp(self._scores.own_head_logs) * self._head.covers

    @property
    def head_confidence(self) -> Floats:
        """The log probability of the head's own best answer."""
        return self._scores.head_logs.max(axis=1, keepdims=True)

    @property
    def unreliable_head_confidence(self) -> Floats:
        """The same for a language that the head does not know, where a sure head has probably heard another."""
        return (1 - self._head.reliability) * self.head_confidence

    @property
    def confusion_likelihood(self) -> Floats:
        """The log probability of the head's answer, given the language."""
        return np.log(np.exp(self._scores.head_logs) @ (self._head.confusion + _LEAST_CONFUSION).T)

    @property
    def confusion_overlap(self) -> Floats:
        """Bhattacharyya's coefficient between the head's answer and its usual answer to the language."""
        return np.exp(self._scores.head_logs / 2) @ np.sqrt(self._head.confusion).T
