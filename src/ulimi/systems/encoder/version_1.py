"""The further scores and rejection features on which encoder models of format version 1 were calibrated."""

from functools import cached_property

import numpy as np

from ulimi.common.arrays import Floats
from ulimi.encoders.base import Embedding
from ulimi.systems.base import TrialScores
from ulimi.systems.encoder.head import HeadModel
from ulimi.systems.encoder.rejection import RejectionFeatures
from ulimi.systems.encoder.scores import LanguageScores
from ulimi.systems.encoder.trained import TrainedEncoder

_SCORES = ("classifier", "head", "log_head_confusion", "head_confusion")
_REJECTION_FEATURES = (
    *("world_fit", "background_fit", "classifier_fit", "relative_fit", "head_score", "head_reliability"),
    *("head_probability", "head_confidence", "unreliable_head_confidence", "confusion_likelihood", "confusion_overlap"),
)

_UNTRAINED_GAP, _UNTRAINED_HEAD_WEIGHT = 1.0, 0.5  # standard deviations, and those for each nat
_SMOOTHING = 0.05  # of the confusion matrix, toward the head's mean answer
_LEAST_CONFUSION = 1e-3


class Version1Scores(LanguageScores):
    @property
    def _untrained_offsets(self) -> Floats:
        return _UNTRAINED_HEAD_WEIGHT * self.own_head_logs - _UNTRAINED_GAP

    @cached_property
    def head_confusion(self) -> Floats:
        """The probability of each language given the head's answer, by the head's confusion matrix."""
        head = self.model.head
        smoothed = (1 - _SMOOTHING) * head.confusion + _SMOOTHING * head.mean_answer
        smoothed += _LEAST_CONFUSION / len(head.mean_answer)
        return np.exp(self.head_logs) @ (smoothed / smoothed.sum(axis=0)).T

    @property
    def log_head_confusion(self) -> Floats:
        """The same as a log-likelihood ratio."""
        return np.log(self.head_confusion * self.head_confusion.shape[1] + 1e-9)


class Version1RejectionFeatures(RejectionFeatures):
    @property
    def _head(self) -> HeadModel:
        return self._model.head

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


class Version1Encoder(TrainedEncoder):
    def _score_means(self, means: Embedding) -> TrialScores:
        scores = Version1Scores(self.classifier, means)
        features = Version1RejectionFeatures(scores)
        return TrialScores(self._stack(scores, _SCORES, means), self._stack(features, _REJECTION_FEATURES, means))
