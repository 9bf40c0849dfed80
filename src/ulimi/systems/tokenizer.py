"""GMM tokenizers followed by bigram models of each language (thesis 4.2)."""

from __future__ import annotations

import functools
from collections.abc import Callable
from dataclasses import replace
from typing import TYPE_CHECKING, Literal

import numpy as np
from pydantic import Field, PositiveFloat

from ulimi.common.arrays import Arrays, Floats, Ints, nest, unnest
from ulimi.features.extractors import FeatureExtractor
from ulimi.stats import ngram
from ulimi.stats.mixture import Mixture, pack, unpack
from ulimi.systems.base import AverageScorer, Scorer
from ulimi.systems.gmm import MixtureScorer
from ulimi.systems.growth import MixtureSystem

if TYPE_CHECKING:
    from ulimi.dataset.shards import TrainingData

Tokenize = Callable[[Floats], Ints]


def _count(tokenizers: list[Tokenize], tokens: int, sequences: list[Floats]) -> Floats:
    return np.stack([ngram.count_pairs([tokenize(rows) for rows in sequences], tokens) for tokenize in tokenizers])


def fit_bigrams(
    data: TrainingData,
    extractor: FeatureExtractor,
    tokenizers: list[Tokenize],
    tokens: int,
    weights: tuple[float, float, float],
) -> Floats:
    """Log probabilities (tokenizers, previous token, next token, languages)."""
    counts = data.totals(functools.partial(_count, tokenizers, tokens), extractor)
    tables = [np.array([ngram.interpolate(each, weights) for each in language], np.float32) for language in counts]
    return np.stack(tables, axis=-1)


class BigramScorer(AverageScorer):
    """A score from each tokenizer, and one from the acoustic models if there are any."""

    def __init__(self, tokenizers: list[Tokenize], bigrams: Floats, acoustic: MixtureScorer | None = None) -> None:
        self._tokenizers, self._bigrams, self._acoustic = tokenizers, bigrams, acoustic
        self.score_count = len(tokenizers) + bool(acoustic)

    def totals(self, rows: Floats) -> tuple[Floats, int]:
        totals = [self._acoustic.totals(rows)[0]] if self._acoustic else []
        for tokenize, table in zip(self._tokenizers, self._bigrams, strict=True):
            tokens = tokenize(rows)
            totals.append(table[tokens[:-1], tokens[1:]].sum(axis=0, dtype=np.float64))
        return np.stack(totals), len(rows)


class Tokenizer(MixtureSystem):
    type: Literal["tokenizer"]
    components: int = Field(64, ge=1, le=1024)
    tokenizers: int = Field(1, ge=1, le=32)
    """Each is the GMM of one language, those with the most speech first. A corpus may have fewer."""
    acoustic: bool = False
    """Whether the GMMs' own likelihoods are a score too."""
    interpolation: tuple[PositiveFloat, PositiveFloat, PositiveFloat] = ngram.THESIS_WEIGHTS

    def _grow_tokenizers(self, data: TrainingData) -> list[Mixture]:
        numbers = np.argsort(-data.seconds(), kind="stable")[: self.tokenizers].tolist()
        if self.acoustic:  # which needs every language's mixture anyway
            return list(map(self.grow(data).__getitem__, numbers))
        shards = (
            replace(shard, language=place)
            for place, number in enumerate(numbers)
            for shard in data.shards
            if shard.language == number
        )
        return self.grow(replace(data, languages=tuple(data.languages[n] for n in numbers), shards=tuple(shards)))

    def fit(self, data: TrainingData) -> Arrays:
        # Folds share the whole model's tokenizers, so that the back end sees the same tokens in use.
        chosen = self._grow_tokenizers(data.unlabelled)
        bigrams = fit_bigrams(data, self.extractor, [each.best for each in chosen], self.components, self.interpolation)
        acoustic = pack(self.grow(data)) if self.acoustic else {}
        return nest("tokenizers", pack(chosen)) | acoustic | {"bigrams": bigrams}

    def scorer(self, arrays: Arrays) -> Scorer:
        tokenizers: list[Tokenize] = [mixture.best for mixture in unpack(unnest("tokenizers", arrays))]
        return BigramScorer(tokenizers, arrays["bigrams"], MixtureScorer(unpack(arrays)) if self.acoustic else None)
