"""What `adapt` learns of one site's lines: a last layer, from a general model's answers to the site's languages."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Self

import numpy as np

from ulimi.common.arrays import Arrays, Floats, nest, unnest
from ulimi.decision.layer import DecisionLayer
from ulimi.stats.gaussian import project
from ulimi.systems.base import TrialScores

_LOWEST_LOG = -12.0  # below this, the general model's log probabilities say nothing more


def site_scores(directions: Floats, general_logs: Floats, known_log_odds: Floats, relatives: Floats) -> TrialScores:
    """The two scores of each of a site's languages, which are also its features for rejection.

    One is how far a trial lies toward the language's mean at the site, as `directions` (trials, languages) has it. The
    other is the general model's log probability of the language or, for one that it lacks, of its `relatives`.
    """
    general = np.log(np.exp(general_logs) @ relatives.T + np.finfo(float).tiny)
    among_candidates = np.maximum(general - general.max(axis=1, keepdims=True), _LOWEST_LOG)
    among_all = np.maximum(general - np.logaddexp(0, -known_log_odds)[:, None], _LOWEST_LOG)
    return TrialScores(np.stack([directions, among_candidates], axis=1), np.stack([directions, among_all], axis=1))


@dataclass(frozen=True)
class Site:
    relatives: Floats
    """(languages, the general model's languages): the weight of the language itself or of those it is taken for."""
    language_maps: Mapping[int, Floats]
    """By stage: a linear map from its systems' joined, standardised embeddings to the distance toward each language."""
    decisions: Mapping[int, DecisionLayer]
    """By stage."""

    @classmethod
    def from_arrays(cls, arrays: Arrays, stages: list[int]) -> Self:
        return cls(
            arrays["relatives"],
            {stage: arrays[f"classifier-{stage}"] for stage in stages},
            {stage: DecisionLayer.from_arrays(unnest(f"decision-{stage}", arrays)) for stage in stages},
        )

    def to_arrays(self) -> Arrays:
        arrays: Arrays = {"relatives": self.relatives}
        for stage, layer in self.decisions.items():
            arrays |= {f"classifier-{stage}": self.language_maps[stage]} | nest(f"decision-{stage}", layer.to_arrays())
        return arrays

    def apply(
        self, stage: int, vectors: Floats, general_logs: Floats, known_log_odds: Floats, seconds: Floats
    ) -> tuple[Floats, Floats]:
        """Log probabilities (trials, the site's languages), and the log odds that each trial is in one of them."""
        found = site_scores(project(vectors, self.language_maps[stage]), general_logs, known_log_odds, self.relatives)
        return self.decisions[stage].apply(found.scores, found.rejection_features, seconds)
