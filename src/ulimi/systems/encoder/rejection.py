"""The features by which an encoder system tells a language that it lacks.

Each broadcasts to (trials, languages). The decision layer reads them at the language that it would name.
"""

from functools import cached_property
from typing import Literal

import numpy as np

from ulimi.common.arrays import Floats, log_sum_exp
from ulimi.stats.gaussian import project
from ulimi.systems.encoder.scores import LanguageScores

RejectionFeatureName = Literal["world_fit", "background_fit", "classifier_fit", "relative_fit", "head_score"]
BACKGROUND_FEATURES = frozenset({"world_fit", "background_fit"})
"""The features that need a classifier's `background_map`."""

FEWEST_LANGUAGES = 6  # among fewer, each is the opposite of the others, and no guide to where new ones lie


class RejectionFeatures:
    def __init__(self, scores: LanguageScores) -> None:
        self._scores, self._model = scores, scores.model
        self._languages = len(scores.model.counts)

    @cached_property
    def _background_scores(self) -> Floats:
        return project(self._scores.vectors, self._model.background_directions)

    @property
    def world_fit(self) -> Floats:
        """The distance toward the language from the centre of all languages, the background's included."""
        return np.where(self._model.trained, self._background_scores[:, : self._languages], self._scores.classifier)

    @property
    def background_fit(self) -> Floats:
        """A soft maximum of the same toward the background's languages, which the model lacks."""
        background = self._background_scores[:, self._languages :]
        return log_sum_exp(background)[:, None] if background.size else np.zeros(1)

    @property
    def classifier_fit(self) -> Floats:
        return self._scores.classifier * (self._languages >= FEWEST_LANGUAGES)

    @property
    def relative_fit(self) -> Floats:
        """The classifier's score as a share of what that language usually gets."""
        return self.classifier_fit / self._model.typical_scores

    @property
    def head_score(self) -> Floats:
        return self._scores.head
