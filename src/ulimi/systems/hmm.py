"""Each language's GMM as an ergodic HMM, with its transitions trained by Baum-Welch (thesis 5.6)."""

from __future__ import annotations

from typing import TYPE_CHECKING, Literal

import numpy as np
from pydantic import Field

from ulimi.common.arrays import Arrays, Floats
from ulimi.runtime.progress import track
from ulimi.stats import hmm
from ulimi.stats.mixture import Mixture, pack, unpack
from ulimi.systems.base import AverageScorer, Scorer
from ulimi.systems.growth import MixtureSystem

if TYPE_CHECKING:
    from ulimi.dataset.shards import TrainingData

_CACHED_CELLS = 1 << 17  # models step together while their transitions fit in the processor's cache


def _expect(model: tuple[Mixture, Floats], sequences: list[Floats]) -> hmm.Expectations:
    mixture, transitions = model
    return hmm.expectations(mixture, mixture.weights, transitions, sequences)


class _Forward(AverageScorer):
    def __init__(self, arrays: Arrays) -> None:
        self._mixtures, self._starts, self._transitions = unpack(arrays), arrays["weights"], arrays["transitions"]

    def totals(self, rows: Floats) -> tuple[Floats, int]:
        size, totals = max(_CACHED_CELLS // self._transitions[0].size, 1), []
        for first in range(0, len(self._mixtures), size):
            some = slice(first, first + size)
            emitted = np.stack([hmm.emissions(mixture, rows) for mixture in self._mixtures[some]], axis=1)
            totals.append(hmm.forward(self._starts[some], self._transitions[some], emitted).sum(0, dtype=np.float64))
        return np.concatenate(totals), len(rows)


class Hmm(MixtureSystem):
    type: Literal["hmm"]
    components: int = Field(64, ge=1, le=2048)
    baum_welch: int = Field(5, ge=0, le=200)
    smoothing: float = Field(10.0, gt=0)
    """Each state counts this many extra moves that follow the GMM's weights, so that no move is impossible."""

    def fit(self, data: TrainingData) -> Arrays:
        mixtures = self.grow(data)
        transitions = [np.tile(mixture.weights, (len(mixture), 1)) for mixture in mixtures]
        for _ in track(range(self.baum_welch), "Baum-Welch", self.baum_welch):
            expected = data.totals(_expect, self.extractor, list(zip(mixtures, transitions, strict=True)))
            pairs = zip(mixtures, expected, strict=True)
            transitions = [hmm.reestimate(each.transitions, mixture.weights, self.smoothing) for mixture, each in pairs]
        return pack(mixtures) | {"transitions": np.array(transitions, np.float32)}

    def scorer(self, arrays: Arrays) -> Scorer:
        return _Forward(arrays)
