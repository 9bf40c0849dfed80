"""An encoder and a system, as another package would offer them."""

from typing import Literal

import numpy as np

from ulimi.features.extractors import Cepstra
from ulimi.systems.base import AverageScorer, FrameSystem


class CepstralEncoder:
    languages = ()

    def __init__(self, cepstra):
        self._cepstra = Cepstra(cepstra=cepstra, normalise="mean")

    def frames(self, samples):
        return self._cepstra.extract(samples, np.ones(1, bool))

    def embed(self, samples):
        return np.log(self.frames(samples).std(axis=0) + 1e-3), np.zeros(0)


def find_revision(name):
    return "first"


def open_encoder(name, revision, settings, device):
    assert revision == "first"
    return CepstralEncoder(int(name))


def moments(sequences):
    rows = np.concatenate(sequences)
    return np.append(np.abs(rows).sum(axis=0), len(rows))


class LaplaceScorer(AverageScorer):
    def __init__(self, scales):
        self._scales = scales

    def totals(self, rows):
        return -(np.abs(rows).sum(axis=0) / self._scales + len(rows) * np.log(self._scales)).sum(axis=1), len(rows)


class Laplace(FrameSystem):
    type: Literal["laplace"]
    floor: float = 0.01

    def fit(self, data):
        sums = np.array(data.totals(moments, self.extractor))
        return {"scales": np.maximum(sums[:, :-1] / sums[:, -1:], self.floor)}

    def scorer(self, arrays):
        return LaplaceScorer(arrays["scales"])
