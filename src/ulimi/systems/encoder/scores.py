"""The scores by which an encoder system names a language. Each is (trials, languages)."""

from functools import cached_property
from typing import Literal

import numpy as np

from ulimi.common.arrays import Arrays, Floats
from ulimi.encoders.base import Embedding
from ulimi.stats.gaussian import project
from ulimi.systems.encoder.classifier import class_means, typical_scores
from ulimi.systems.encoder.head import LOWEST_LOG, HeadModel

ScoreName = Literal["classifier", "head"]

_NEUTRAL_HEAD_LOG = -2.0  # a log probability above this counts for a language, and one below it against
_UNTRAINED_GAP = 1.0  # standard deviations: a head often gives such a language to speech that it does not know


class Parameters:
    """A trained system's arrays, ready for scoring."""

    def __init__(self, arrays: Arrays) -> None:
        self.centre, self.scale = arrays["centre"], arrays["scale"]
        self.classifier, self.world = arrays["classifier"], arrays.get("world", np.zeros(0)).astype(np.float32)
        self.untrained = arrays["counts"] == 0
        self.head_languages = arrays["replies"].shape[1]
        self.head = HeadModel(arrays)
        typical = typical_scores(class_means(arrays), self.classifier)
        self.typical_scores = np.maximum(np.where(self.untrained, np.median(typical[~self.untrained]), typical), 1)


class LanguageScores:
    """The scores of some mean embeddings, each computed when it is first asked for."""

    def __init__(self, parameters: Parameters, embeddings: Embedding) -> None:
        self.parameters, self.head_logs = parameters, embeddings.head_logs
        self.vectors = (embeddings.vector - parameters.centre) / parameters.scale

    @cached_property
    def own_head_logs(self) -> Floats:
        return self.parameters.head.own_logs(self.head_logs)

    @cached_property
    def classifier(self) -> Floats:
        """The distance toward each language's mean, in standard deviations.

        A language with no data has no mean. It is put below the best trained one, by the head's log probability.
        """
        scores, untrained = project(self.vectors, self.parameters.classifier), self.parameters.untrained
        best = scores[:, ~untrained].max(axis=1, keepdims=True)
        return np.where(untrained, best + self._untrained_offsets, scores)

    @property
    def _untrained_offsets(self) -> Floats:
        if not self.parameters.head_languages:  # the systems that have a head decide
            return np.zeros(1)
        return np.where(self.parameters.head.covers, self.own_head_logs, LOWEST_LOG) - _UNTRAINED_GAP

    @cached_property
    def head(self) -> Floats:
        """The head's log probability, times its reliability for that language. Zero where there is no head."""
        return self.parameters.head.reliability * (self.own_head_logs - _NEUTRAL_HEAD_LOG)
