"""A trained encoder system: from a window's embedding to evidence, and from evidence to scores."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from ulimi.common.arrays import Arrays, Floats
from ulimi.encoders.base import Embedding
from ulimi.systems.base import TrialScores
from ulimi.systems.encoder.classifier import EncoderClassifier
from ulimi.systems.encoder.rejection import RejectionFeatures
from ulimi.systems.encoder.scores import LanguageScores

if TYPE_CHECKING:
    from ulimi.systems.encoder.system import EncoderSystem


@dataclass(frozen=True)
class TrainedEncoder:
    settings: "EncoderSystem"
    classifier: EncoderClassifier

    def evidence(self, rows: Floats) -> Floats:
        """The sum of the embeddings of a window's parts, usually one, weighted by their amounts of speech."""
        embedding = Embedding.unpack(rows.astype(np.float64), self.classifier.head_size)
        return embedding.scaled(embedding.speech_steps).pack().sum(axis=0)

    def score(self, evidence: Floats) -> TrialScores:
        return self._score_means(self.classifier.mean_embeddings(evidence))

    def _score_means(self, means: Embedding) -> TrialScores:
        scores = LanguageScores(self.classifier, means)
        return TrialScores(
            self._stack(scores, self.settings.scores, means),
            self._stack(RejectionFeatures(scores), self.settings.rejection_features, means),
        )

    def _stack(self, source: object, names: Sequence[str], means: Embedding) -> Floats:
        """The attributes `names` of `source`, as (trials, names, languages)."""
        stacked = np.empty((len(means.vector), len(names), len(self.classifier.counts)), np.float32)
        for row, name in enumerate(names):
            stacked[:, row] = getattr(source, name)
        return stacked

    def to_arrays(self) -> Arrays:
        return self.classifier.to_arrays()

    def dummy_rows(self) -> Floats:
        vector, head_logs = np.ones(len(self.classifier.centre)), -np.ones(self.classifier.head_size)
        return Embedding(vector, head_logs, np.array(1.0)).pack()[None].astype(np.float32)
