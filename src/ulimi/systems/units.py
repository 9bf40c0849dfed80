"""Parallel recognisers followed by bigram models (thesis chapter 7), with learnt units in place of phones."""

from __future__ import annotations

import functools
from typing import TYPE_CHECKING, Literal

import numpy as np
from pydantic import Field, PositiveFloat

from ulimi.common.arrays import Arrays, Floats, Ints
from ulimi.common.errors import CorpusError
from ulimi.encoders.extractors import FrameExtractor
from ulimi.features.extractors import FeatureExtractor
from ulimi.stats import hmm
from ulimi.stats.kmeans import cluster_centres
from ulimi.systems.base import Scorer, System
from ulimi.systems.growth import sample_frames
from ulimi.systems.tokenizer import BigramScorer, Tokenize, fit_bigrams

if TYPE_CHECKING:
    from ulimi.dataset.shards import TrainingData

_FRAMES_PER_SECOND = 50
_SAMPLE_SECONDS = 300.0  # of each language, for learning the units


def _recognise(centres: Floats, shortest: int, rows: Floats) -> Ints:
    return hmm.decode_units(rows @ centres.T - 0.5 * (centres * centres).sum(axis=1), shortest)


class Units(System):
    type: Literal["units"]
    features: FrameExtractor = Field(default_factory=FrameExtractor)
    recognisers: int = Field(4, ge=1, le=32)
    units: int = Field(256, ge=2, le=1024)
    shortest_frames: int = Field(3, ge=1, le=25)
    """Of 20 ms."""
    interpolation: tuple[PositiveFloat, PositiveFloat, PositiveFloat] = (0.15, 0.8, 0.05)

    @property
    def extractor(self) -> FeatureExtractor:
        return self.features

    def check(self, data: TrainingData) -> None:
        seconds = np.minimum(data.seconds(), _SAMPLE_SECONDS).sum()
        if (most := int(seconds * _FRAMES_PER_SECOND / self.recognisers / 4)) < self.units:
            raise CorpusError(
                f"{seconds:.0f} s of speech is too little for these units. Add audio, or use --set units={most}"
            )

    def _learn(self, data: TrainingData) -> Arrays:
        """Each recogniser learns from its own stretch of the corpus, and so from its own languages."""
        sample = sample_frames(data, self.extractor, pooled=True, size=160 * self.units * self.recognisers)[0]
        parts = np.array_split(sample, self.recognisers)
        return {"centres": np.stack([cluster_centres(part, self.units, data.seed) for part in parts])}

    def _recognisers(self, centres: Floats) -> list[Tokenize]:
        return [functools.partial(_recognise, each, self.shortest_frames) for each in centres]

    def fit(self, data: TrainingData) -> Arrays:
        pooled = data.unlabelled.thinned(_SAMPLE_SECONDS)
        arrays = pooled.stage((self.features, self.recognisers, self.units), lambda: self._learn(pooled))
        recognisers = self._recognisers(arrays["centres"])
        return arrays | {"bigrams": fit_bigrams(data, self.extractor, recognisers, self.units, self.interpolation)}

    def scorer(self, arrays: Arrays) -> Scorer:
        return BigramScorer(self._recognisers(arrays["centres"]), arrays["bigrams"])

    def dummy_rows(self, arrays: Arrays) -> Floats:
        return np.ones((10, self.features.dimensions), np.float32)
