"""One Gaussian mixture for each language (thesis 2.4; Kumar and others, table 1)."""

from typing import Literal

import numpy as np

from ulimi.arrays import Arrays, Floats
from ulimi.stats.mixture import Mixture, pack, unpack
from ulimi.systems.base import AverageScorer, Scorer
from ulimi.systems.data import TrainingData
from ulimi.systems.growth import MixtureSystem


class MixtureScorer(AverageScorer):
    def __init__(self, mixtures: list[Mixture]) -> None:
        self._mixtures = mixtures

    def totals(self, rows: Floats) -> tuple[Floats, int]:
        return np.array([mixture.score(rows).sum(dtype=np.float64) for mixture in self._mixtures]), len(rows)


class Gmm(MixtureSystem):
    type: Literal["gmm"]

    def fit(self, data: TrainingData) -> Arrays:
        return pack(self.grow(data))

    def scorer(self, arrays: Arrays) -> Scorer:
        return MixtureScorer(unpack(arrays))
