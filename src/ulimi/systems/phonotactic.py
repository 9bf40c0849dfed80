"""PRLM: a phone recogniser followed by a bigram model of each language (Zissman, 1996). Several, fused, are PPRLM."""

from __future__ import annotations

import functools
from typing import TYPE_CHECKING, Literal

import numpy as np
from pydantic import Field, PositiveFloat

from ulimi.common.arrays import Arrays, Floats, Ints
from ulimi.features.extractors import FeatureExtractor
from ulimi.phones.sphinx import PocketSphinx
from ulimi.systems.base import Scorer, System
from ulimi.systems.tokenizer import BigramScorer, fit_bigrams

if TYPE_CHECKING:
    from ulimi.dataset.shards import TrainingData


def _phones_in(sequences: list[Floats]) -> Floats:
    return np.unique(np.concatenate([rows[:, 0] for rows in sequences]))


def _tokens(phones: Floats, rows: Floats) -> Ints:
    """Each row's place among the sorted `phones`. A phone that training never met says nothing, and is left out."""
    return np.searchsorted(phones, rows[np.isin(rows[:, 0], phones), 0])


class Phonotactic(System):
    type: Literal["phonotactic"]
    features: PocketSphinx = Field(default_factory=PocketSphinx)
    interpolation: tuple[PositiveFloat, PositiveFloat, PositiveFloat] = (0.15, 0.8, 0.05)
    """The weights of the bigram, the unigram and the uniform distribution."""

    @property
    def extractor(self) -> FeatureExtractor:
        return self.features

    def fit(self, data: TrainingData) -> Arrays:
        phones = functools.reduce(np.union1d, (found for _, found in data.map(_phones_in, self.extractor)))
        bigrams = fit_bigrams(
            data, self.extractor, [functools.partial(_tokens, phones)], len(phones), self.interpolation
        )
        return {"phones": phones, "bigrams": bigrams}

    def scorer(self, arrays: Arrays) -> Scorer:
        self.features.check()  # so that a model which cannot run here fails when it is opened, and not at a call
        return BigramScorer([functools.partial(_tokens, arrays["phones"])], arrays["bigrams"])

    def dummy_rows(self, arrays: Arrays) -> Floats:
        return arrays["phones"][:, None]
