"""The scores by which an encoder system names a language. Each is (trials, languages)."""

from functools import cached_property
from typing import Literal

import numpy as np

from ulimi.common.arrays import Floats
from ulimi.encoders.base import Embedding
from ulimi.stats.gaussian import project
from ulimi.systems.encoder.classifier import EncoderClassifier
from ulimi.systems.encoder.head import LOWEST_LOG

ScoreName = Literal["classifier", "head"]

_NEUTRAL_HEAD_LOG = -2.0  # a log probability above this counts for a language, and one below it against
_UNTRAINED_GAP = 1.0  # standard deviations: a head often gives such a language to speech that it does not know


class LanguageScores:
    """The scores of some mean embeddings, each computed when it is first asked for."""

    def __init__(self, model: EncoderClassifier, embeddings: Embedding) -> None:
        self.model, self.head_logs = model, embeddings.head_logs
        self.vectors = model.standardised(embeddings.vector)

    @cached_property
    def own_head_logs(self) -> Floats:
        return self.model.head.own_logs(self.head_logs)

    @cached_property
    def classifier(self) -> Floats:
        """The distance toward each language's mean, in standard deviations.

        A language with no data has no mean. It is put below the best trained one, by the head's log probability.
        """
        scores, untrained = project(self.vectors, self.model.language_map), ~self.model.trained
        best = scores[:, ~untrained].max(axis=1, keepdims=True)
        return np.where(untrained, best + self._untrained_offsets, scores)

    @property
    def _untrained_offsets(self) -> Floats:
        if not self.model.head_size:  # the systems that have a head decide
            return np.zeros(1)
        return np.where(self.model.head.covers, self.own_head_logs, LOWEST_LOG) - _UNTRAINED_GAP

    @cached_property
    def head(self) -> Floats:
        """The head's log probability, times its reliability for that language. Zero where there is no head."""
        return self.model.head.reliability * (self.own_head_logs - _NEUTRAL_HEAD_LOG)
