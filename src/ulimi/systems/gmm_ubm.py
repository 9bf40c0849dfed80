"""Languages adapted from a universal background model (thesis 4.3 and 5.5; Kumar and others, table 2)."""

import functools
from collections import Counter
from typing import Literal

import numpy as np
from pydantic import Field

from ulimi.common.arrays import Arrays, Floats, nest, unnest
from ulimi.stats import em
from ulimi.stats.mixture import Bank, Mixture, TopScorer, pack, unpack
from ulimi.systems.base import AverageScorer, Scorer
from ulimi.systems.data import TrainingData
from ulimi.systems.growth import BackgroundSystem, gather


class _RatioScorer(AverageScorer):
    """Log-likelihood ratios against the UBM."""

    def __init__(self, ubm: Mixture, adapted: list[Mixture], top: int) -> None:
        self._models = TopScorer(ubm, [*adapted, ubm], top) if top else Bank([*adapted, ubm])

    def totals(self, rows: Floats) -> tuple[Floats, int]:
        totals = self._models.score(rows).sum(axis=0, dtype=np.float64)
        return totals[:-1] - totals[-1], len(rows)


class GmmUbm(BackgroundSystem):
    type: Literal["gmm-ubm"]
    adaptation: Literal["map", "reestimate"] = "map"
    relevance: float = Field(16.0, ge=0)
    adapt: tuple[em.Part, ...] = Field(("means",), min_length=1)
    top_c: int = Field(5, ge=0)
    """0 scores every component."""
    ubm_speakers: float = Field(0.0, ge=0, lt=1)
    """If above 0, this share of each language's speakers trains the UBM, and only the others adapt it."""

    def _divide(self, data: TrainingData) -> tuple[TrainingData, TrainingData]:
        speakers = dict.fromkeys(example.clip.group for example in data.examples)
        totals, taken, chosen = Counter(language for language, _ in speakers), Counter[str](), set()
        for language, speaker in speakers:
            if taken[language] < min(max(round(self.ubm_speakers * totals[language]), 1), totals[language] - 1):
                taken[language] += 1
                chosen.add((language, speaker))
        if not chosen:
            return data, data
        return data.part(lambda p: p.clip.group in chosen), data.part(lambda p: p.clip.group not in chosen)

    def check(self, data: TrainingData) -> None:
        super().check(self._divide(data)[0] if self.ubm_speakers else data)

    def fit(self, data: TrainingData) -> Arrays:
        pooled, data = self._divide(data) if self.ubm_speakers else (data, data)
        ubm = self.background(pooled)
        if self.adaptation == "map":
            gathered = data.totals(functools.partial(gather, ubm), self.stream)
            adapted = [em.adapt(ubm, statistics, self.relevance, self.adapt) for statistics in gathered]
        else:
            adapted = [ubm] * len(data.languages)
            for _ in range(self.iterations):  # with no rescue, since top-C needs components to keep their numbers
                pairs = zip(adapted, data.totals(gather, self.stream, adapted), strict=True)
                adapted = [em.maximise(mixture, statistics, self.variance_floor) for mixture, statistics in pairs]
        return nest("ubm", pack([ubm])) | pack(adapted)

    def scorer(self, arrays: Arrays) -> Scorer:
        return _RatioScorer(unpack(unnest("ubm", arrays))[0], unpack(arrays), self.top_c)
