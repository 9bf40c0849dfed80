"""Each recording's adapted means as one long vector, under ridge regression."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import TYPE_CHECKING, Any, Literal

import numpy as np
from numpy.typing import DTypeLike, NDArray
from pydantic import Field

from ulimi.common.arrays import Arrays, Floats
from ulimi.features.extractors import FeatureExtractor
from ulimi.stats.gaussian import project
from ulimi.stats.ivector import centred_statistics
from ulimi.stats.mixture import Mixture, pack, unpack
from ulimi.stats.ridge import ridge_classifier
from ulimi.systems.base import Scorer, TrialScores
from ulimi.systems.growth import BackgroundSystem

if TYPE_CHECKING:
    from ulimi.dataset.shards import TrainingData

_MOST_BYTES, _MOST_VECTORS = 600_000_000, 8000  # the regression holds every vector, and the product of every pair


def fit_classifier(
    data: TrainingData,
    extractor: FeatureExtractor,
    vectorise: Callable[[list[Floats]], NDArray[Any]],
    kind: DTypeLike,
    length: int,
    ridge: float,
) -> Floats:
    """Ridge regression on a vector of this `kind` and `length` for each example. A large corpus is thinned to fit."""
    data = data.at_most(min(_MOST_BYTES // (length * np.dtype(kind).itemsize), _MOST_VECTORS))
    counts = data.counts().astype(int)
    vectors, filled = np.empty((counts.sum(), length), kind), 0
    for _, rows in data.map(vectorise, extractor):
        vectors[filled : (filled := filled + len(rows))] = rows
    return ridge_classifier(vectors, np.repeat(np.arange(len(counts)), counts), ridge)


def _supervectors(ubm: Mixture, relevance: float, statistics: Floats) -> Floats:
    """MAP offsets, weighted so that their distances follow the divergence between mixtures, at unit length."""
    offsets = statistics[..., 1:] * (np.sqrt(ubm.weights)[:, None] / (statistics[..., :1] + relevance))
    vectors = offsets.reshape(len(offsets), -1).astype(np.float32)
    return vectors / (np.linalg.norm(vectors, axis=1, keepdims=True) + 1e-12)


def _of_sequences(ubm: Mixture, relevance: float, sequences: list[Floats]) -> Floats:
    return _supervectors(ubm, relevance, np.stack([centred_statistics(ubm, rows) for rows in sequences]))


class _SupervectorScorer:
    def __init__(self, arrays: Arrays, relevance: float) -> None:
        self._ubm, self._classifier, self._relevance = unpack(arrays)[0], arrays["classifier"], relevance

    def evidence(self, rows: Floats) -> Floats:
        return centred_statistics(self._ubm, rows).ravel()

    def score(self, evidence: Floats) -> TrialScores:
        vectors = _supervectors(self._ubm, self._relevance, evidence.reshape(len(evidence), len(self._ubm), -1))
        scores = project(vectors, self._classifier)[:, None]
        return TrialScores(scores, scores)


class Supervector(BackgroundSystem):
    type: Literal["supervector"]
    covariance: Literal["diagonal"] = "diagonal"
    relevance: float = Field(8.0, gt=0)
    ridge: float = Field(1.0, gt=0)

    def fit(self, data: TrainingData) -> Arrays:
        ubm = self.background(data)
        vectorise = functools.partial(_of_sequences, ubm, self.relevance)
        classifier = fit_classifier(data, self.extractor, vectorise, np.float32, ubm.means.size, self.ridge)
        return pack([ubm]) | {"classifier": classifier}

    def scorer(self, arrays: Arrays) -> Scorer:
        return _SupervectorScorer(arrays, self.relevance)
