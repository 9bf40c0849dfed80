"""I-vectors over the UBM, under a Gaussian classifier."""

from __future__ import annotations

import functools
from typing import TYPE_CHECKING, Literal

import numpy as np
from pydantic import Field

from ulimi.common.arrays import Arrays, Floats
from ulimi.runtime.progress import track
from ulimi.stats.gaussian import Classes, project, unit_length
from ulimi.stats.ivector import Moments, Subspace, centred_statistics
from ulimi.stats.mixture import Mixture, pack, unpack
from ulimi.systems.base import Scorer, TrialScores
from ulimi.systems.growth import BackgroundSystem

if TYPE_CHECKING:
    from ulimi.dataset.shards import TrainingData

_BATCH = 128  # recordings whose precision matrices are held at once


def _stacked(ubm: Mixture, sequences: list[Floats]) -> list[Floats]:
    starts = range(0, len(sequences), _BATCH)
    return [np.stack([centred_statistics(ubm, rows) for rows in sequences[n : n + _BATCH]]) for n in starts]


def _moments(ubm: Mixture, subspace: Subspace, sequences: list[Floats]) -> Moments:
    first, *rest = map(subspace.moments, _stacked(ubm, sequences))
    return sum(rest, first)


def _vectors(ubm: Mixture, subspace: Subspace, sequences: list[Floats]) -> Floats:
    return unit_length(np.concatenate([subspace.vectors(batch) for batch in _stacked(ubm, sequences)]))


class _IvectorScorer:
    def __init__(self, arrays: Arrays) -> None:
        self._ubm, self._subspace, self._classifier = (
            unpack(arrays)[0],
            Subspace(arrays["subspace"]),
            arrays["classifier"],
        )

    def evidence(self, rows: Floats) -> Floats:
        return centred_statistics(self._ubm, rows).ravel()

    def score(self, evidence: Floats) -> TrialScores:
        vectors = self._subspace.vectors(evidence.reshape(len(evidence), len(self._ubm), -1).astype(np.float32))
        scores = project(unit_length(vectors), self._classifier)[:, None]
        return TrialScores(scores, scores)


class Ivector(BackgroundSystem):
    type: Literal["ivector"]
    covariance: Literal["diagonal"] = "diagonal"
    components: int = Field(64, ge=1, le=2048)
    rank: int = Field(150, ge=1, le=800)
    subspace_iterations: int = Field(5, ge=1, le=100)
    shrinkage: float = Field(0.3, gt=0, le=1)

    def _subspace(self, ubm: Mixture, data: TrainingData) -> Arrays:
        subspace = Subspace.random(len(ubm), ubm.means.shape[1], self.rank, data.seed)
        for _ in track(range(self.subspace_iterations), "Total variability", self.subspace_iterations):
            subspace = subspace.maximise(data.total(functools.partial(_moments, ubm, subspace), self.extractor))
        return {"subspace": subspace.matrix}

    def fit(self, data: TrainingData) -> Arrays:
        ubm, pooled = self.background(data), data.unlabelled.thinned(self.ubm_seconds)
        arrays = pooled.stage(self.model_dump(exclude={"shrinkage"}), lambda: self._subspace(ubm, pooled))
        vectors = data.map(functools.partial(_vectors, ubm, Subspace(arrays["subspace"])), self.extractor)
        classes = Classes.gather(((shard.language, rows) for shard, rows in vectors), data.counts(), self.rank)
        return pack([ubm]) | arrays | {"classifier": classes.directions(classes.means, classes.centre, self.shrinkage)}

    def scorer(self, arrays: Arrays) -> Scorer:
        return _IvectorScorer(arrays)
