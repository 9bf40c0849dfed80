"""One Gaussian mixture for each language (thesis 2.4; Kumar and others, table 1)."""

from __future__ import annotations

from typing import TYPE_CHECKING, Literal

import numpy as np

from ulimi.common.arrays import Arrays, Floats
from ulimi.stats.mixture import Bank, Mixture, pack, unpack
from ulimi.systems.base import AverageScorer, Scorer
from ulimi.systems.growth import MixtureSystem

if TYPE_CHECKING:
    from ulimi.dataset.shards import TrainingData


class MixtureScorer(AverageScorer):
    def __init__(self, mixtures: list[Mixture]) -> None:
        self._bank = Bank(mixtures)

    def totals(self, rows: Floats) -> tuple[Floats, int]:
        return self._bank.score(rows).sum(axis=0, dtype=np.float64), len(rows)


class Gmm(MixtureSystem):
    type: Literal["gmm"]

    def fit(self, data: TrainingData) -> Arrays:
        return pack(self.grow(data))

    def scorer(self, arrays: Arrays) -> Scorer:
        return MixtureScorer(unpack(arrays))
