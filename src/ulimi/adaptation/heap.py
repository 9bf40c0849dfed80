"""The talkers as a general model sees them: its answers, and the inner products of their whitened embeddings.

Every mean that adaptation makes is a weighted sum of the talkers' embeddings and the general model's means. So with
their inner products at hand, a fit takes milliseconds and touches no audio.
"""

import functools
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

from ulimi.adaptation.talkers import Talker
from ulimi.common.arrays import Floats, Ints
from ulimi.corpus.index import ClipIndex
from ulimi.dataset.evidence import with_cached_features
from ulimi.dataset.examples import render_all
from ulimi.dataset.sampling import opening_examples
from ulimi.inference.ensemble import Ensemble, Evidence, pooled
from ulimi.model.model import Model
from ulimi.runtime.executor import Executor
from ulimi.runtime.progress import track
from ulimi.training.base_model import encoders_of

OPENING_SECONDS = 10.0
"""How much of each talker's speech is learnt from. It is what a call is routed on."""


@dataclass(frozen=True)
class StageView:
    """The heap at one stage of the cascade. Its rows are the talkers, and then the general model's languages."""

    general_logs: Floats
    """(talkers, the general model's languages)"""
    known_log_odds: Floats
    """(talkers,)"""
    products: Floats
    """(rows, rows)"""
    cross_products: Floats
    """The same, with zeros between talkers who share a speaker, which share their noise."""


@dataclass(frozen=True)
class Heap:
    general_languages: list[str]
    seconds: Floats
    """(talkers,): the amount of each talker's speech that was embedded."""
    speakers: Ints
    """(talkers,): a number that is equal for talkers who share a speaker."""
    stages: dict[int, StageView]
    slopes: Floats
    """(rows, the systems' dimensions side by side): each row times the inverse covariance."""
    origin: Floats
    """(dimensions,): the centre of the general model's languages, from which the rows are measured."""
    widths: dict[int, int]
    """How many of the dimensions each stage has."""
    region: str | None = None
    """The country of the site, if its languages are to be likelier."""

    @classmethod
    def of(cls, talkers: Sequence[Talker], general: Model, executor: Executor, region: str | None = None) -> Self:
        """Embed each talker's opening speech with every encoder, or find it in the cache."""
        ensemble, stages = with_cached_features(general.recognizer()).ensemble, general.recipe.all_stages
        embedded = executor.map(functools.partial(_embed, ensemble), [talker.index for talker in talkers])
        seconds, vectors, *answers = map(np.array, zip(*track(embedded, "Embedding", len(talkers)), strict=True))
        speakers = np.unique([talker.speaker for talker in talkers], return_inverse=True)[1]
        row_speakers = np.append(speakers, -1 - np.arange(len(general.languages)))
        is_cross = (row_speakers[:, None] != row_speakers) | (row_speakers < 0)

        slopes, origins, views, widths = [], [], {}, {0: 0}
        products = np.zeros((len(row_speakers),) * 2, np.float32)
        for stage, system in enumerate(encoders_of(ensemble), 1):
            classifier, widths[stage] = system.classifier, widths[stage - 1] + len(system.classifier.centre)
            origins.append(origin := classifier.means[classifier.trained].mean(axis=0))
            means = (classifier.means - origin) * classifier.trained[:, None]
            rows = np.vstack([vectors[:, widths[stage - 1] : widths[stage]] - origin, means]).astype(np.float32)
            slopes.append(classifier.classes().solve(rows, system.settings.shrinkage).astype(np.float32))
            products = products + slopes[-1] @ rows.T
            if stage in stages:
                answer = answers[stages.index(stage)]
                views[stage] = StageView(answer[:, :-1], answer[:, -1], products, products * is_cross)
        return cls(
            general.languages, seconds, speakers, views, np.hstack(slopes), np.concatenate(origins), widths, region
        )

    def language_map(self, stage: int, coefficients: Floats, intercepts: Floats) -> Floats:
        """The linear map that gives any embedding's products with the sums of rows in `coefficients` (rows, sums)."""
        slopes = coefficients.T @ self.slopes[:, : self.widths[stage]]
        return np.column_stack([slopes, intercepts - slopes @ self.origin[: self.widths[stage]]]).astype(np.float32)


def opening_evidence(ensemble: Ensemble, index: ClipIndex) -> Evidence:
    """Every system's evidence of a talker's opening speech."""
    windows = render_all(opening_examples(index, OPENING_SECONDS, ensemble.recipe.split_seconds))
    return pooled(ensemble.extract(window, [len(ensemble.systems)]) for _, window in windows)[0]


def _embed(ensemble: Ensemble, index: ClipIndex) -> tuple[Floats, ...]:
    """A talker's seconds of speech, its joined embedding, and each stage's log probabilities followed by its odds."""
    evidence = opening_evidence(ensemble, index)
    answers = (np.append(*ensemble.score([evidence.up_to(stage)])) for stage in ensemble.recipe.all_stages)
    return np.array(evidence.seconds), ensemble.embeddings([evidence])[0].astype(np.float32), *answers
