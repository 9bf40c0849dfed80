"""Languages adapted from a universal background model (thesis 4.3 and 5.5; Kumar and others, table 2)."""

from __future__ import annotations

import functools
from collections import defaultdict
from typing import TYPE_CHECKING, Literal

import numpy as np
from pydantic import Field

from ulimi.common.arrays import Arrays, Floats, nest, unnest
from ulimi.stats import em, nuisance
from ulimi.stats.ivector import centred_statistics
from ulimi.stats.mixture import Bank, Mixture, TopScorer, pack, unpack
from ulimi.systems.base import AverageScorer, Scorer
from ulimi.systems.growth import BackgroundSystem, gather

if TYPE_CHECKING:
    from ulimi.dataset.shards import TrainingData

_NUISANCE_EXAMPLES = 2000  # enough for the few main directions, and quick to decompose
_EXAMPLES_PER_DIRECTION = 20


def largest_speakers(data: TrainingData, count: int) -> set[tuple[str, str]]:
    """The `count` speakers of each language who have the most speech, each as its clips' `group`."""
    seconds: dict[str, dict[tuple[str, str], float]] = defaultdict(lambda: defaultdict(float))
    for example in data.examples:
        seconds[example.clip.language][example.clip.group] += example.seconds * example.original
    return {speaker for own in seconds.values() for speaker in sorted(own, key=own.__getitem__, reverse=True)[:count]}


def _residuals(ubm: Mixture, adapted: Mixture, sequences: list[Floats]) -> Floats:
    statistics = np.stack([centred_statistics(ubm, rows) for rows in sequences])
    return nuisance.residuals(statistics, (adapted.means - ubm.means) / ubm.deviations)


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
    nuisance_rank: int = Field(0, ge=0, le=500)
    """Channel compensation: how many directions of speaker and channel to take out of each language's means."""
    adaptation_speakers: int = Field(0, ge=0)
    """If above 0, this many of each language's speakers adapt the UBM, and only the others train it."""
    adaptation_seconds: float = Field(0.0, ge=0)
    """If above 0, about the most speech of one language that adapts the UBM."""

    def _divide(self, data: TrainingData) -> tuple[TrainingData, TrainingData]:
        """The data that trains the UBM, and the data that adapts it."""
        pooled = own = data
        adapting = largest_speakers(data, self.adaptation_speakers)
        if adapting and any(example.clip.group not in adapting for example in data.examples):
            pooled = data.part(lambda example: example.clip.group not in adapting)
            own = data.part(lambda example: example.clip.group in adapting)
        return pooled, own.thinned(self.adaptation_seconds) if self.adaptation_seconds else own

    def check(self, data: TrainingData) -> None:
        super().check(self._divide(data)[0])

    def _compensated(self, data: TrainingData, ubm: Mixture, adapted: list[Mixture]) -> list[Mixture]:
        found = data.at_most(_NUISANCE_EXAMPLES).map(functools.partial(_residuals, ubm), self.extractor, adapted)
        residuals = np.concatenate([rows for _, rows in found])
        # With few recordings their residuals span the languages' own offsets too, which must not all be taken out.
        if not (rank := min(self.nuisance_rank, len(residuals) // _EXAMPLES_PER_DIRECTION)):
            return adapted
        directions = nuisance.main_directions(residuals, rank)
        return [nuisance.project_out(directions, ubm, mixture) for mixture in adapted]

    def fit(self, data: TrainingData) -> Arrays:
        pooled, data = self._divide(data)
        ubm = self.background(pooled)
        if self.adaptation == "map":
            gathered = data.totals(functools.partial(gather, ubm), self.extractor)
            adapted = [em.adapt(ubm, statistics, self.relevance, self.adapt) for statistics in gathered]
        else:
            adapted = [ubm] * len(data.languages)
            for _ in range(self.iterations):  # with no rescue, since top-C needs components to keep their numbers
                pairs = zip(adapted, data.totals(gather, self.extractor, adapted), strict=True)
                adapted = [em.maximise(mixture, statistics, self.variance_floor) for mixture, statistics in pairs]
        if self.nuisance_rank:
            adapted = self._compensated(data, ubm, adapted)
        return nest("ubm", pack([ubm])) | pack(adapted)

    def scorer(self, arrays: Arrays) -> Scorer:
        return _RatioScorer(unpack(unnest("ubm", arrays))[0], unpack(arrays), self.top_c)
