"""Fitting each stage's decision layer to the trials of a cross-validation."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import langcodes
import numpy as np

from ulimi.common.arrays import Floats, Ints, Mask, log_softmax
from ulimi.dataset.shards import TrainingData
from ulimi.decision.calibration import fit_confidence
from ulimi.decision.cascade import fit_sure_thresholds, wary_of_relatives
from ulimi.decision.fitting import Trials, fit_balanced_decision, fit_decision
from ulimi.decision.layer import DecisionLayer
from ulimi.decision.relatives import fit_sharpness
from ulimi.inference.ensemble import Ensemble
from ulimi.recipes import Recipe
from ulimi.systems.encoder.trained import TrainedEncoder
from ulimi.training.cross_validation import Validation
from ulimi.training.data import learnt_part
from ulimi.training.splitters import Fold

_FEWEST_PEOPLE = 300_000  # a smaller population counts as this one in the prior
_ENOUGH_SPEAKERS = 8
_MOST_TRIALS_A_SOURCE = 10  # in one language; more of the same voices and microphones show nothing new
_FOLD_GROUPS = 4


@dataclass(frozen=True)
class DecisionFitter:
    recipe: Recipe
    log_priors: Floats | None
    nearness: Floats | None
    """(languages, languages). It is None unless the trials are on other sources, which alone show a pair's errors."""

    @classmethod
    def of(cls, ensemble: Ensemble, data: TrainingData, *, by_source: bool) -> "DecisionFitter":
        recipe, last = ensemble.recipe, ensemble.systems[-1]
        nearness = last.classifier.nearness() if by_source and isinstance(last, TrainedEncoder) else None
        return cls(recipe, _log_priors(recipe, data, data.languages), nearness)

    def fit(self, stage: int, trials: Trials, trusted: Mask) -> tuple[DecisionLayer, Floats]:
        """A stage's decision layer, and the trials' log probabilities."""
        recipe = self.recipe
        if recipe.crops:
            layer, logs = fit_balanced_decision(trials, trusted, refused=recipe.unknown_rate)
        else:
            layer, logs = fit_decision(trials, trusted, backend=recipe.backend, refused=recipe.unknown_rate)
        if self.log_priors is not None:
            layer, logs = replace(layer, log_priors=self.log_priors), log_softmax(logs + self.log_priors)
        if self.nearness is not None:
            layer = _with_sharpness(layer, trials[trusted], logs[trusted], self.nearness)
            logs, _ = layer.apply(trials.scores, trials.rejection_features, trials.seconds)
        if stage < len(recipe.systems) or recipe.opening_seconds:
            sure_from = fit_sure_thresholds(logs[trusted], trials.truth[trusted])
            if self.nearness is not None and stage < len(recipe.systems):
                sure_from = wary_of_relatives(sure_from, self.nearness)
            layer = replace(layer, sure_from=sure_from, least_confidence=recipe.min_probability or 0)
        return layer, logs

    def without_each_fold(self, folds: Sequence[Fold], validation: Validation) -> dict[int, dict[int, DecisionLayer]]:
        """By each fold's number, every stage's layer as fitted without that fold. A few folds go out together."""
        trials, layers = validation.trials[len(self.recipe.systems)], {}
        largest_first = np.argsort(-np.bincount(trials.fold), kind="stable").tolist()
        for group in (largest_first[start::_FOLD_GROUPS] for start in range(min(_FOLD_GROUPS, len(folds)))):
            rest = ~np.isin(trials.fold, group)
            if len(np.unique(trials.truth[rest & validation.trusted])) > 1:
                trusted = validation.trusted[rest]
                fitted = {stage: self.fit(stage, each[rest], trusted)[0] for stage, each in validation.trials.items()}
                for number in group:
                    log_priors = _log_priors(self.recipe, folds[number].train, folds[number].test.languages)
                    layers[number] = {stage: replace(layer, log_priors=log_priors) for stage, layer in fitted.items()}
        return layers


def _with_sharpness(layer: DecisionLayer, trials: Trials, logs: Floats, nearness: Floats) -> DecisionLayer:
    """The layer that gave `logs`, made no surer between two languages than these trials on other sources allow."""
    counts = _independent_counts(trials)
    sharpness = fit_sharpness(logs, trials.truth, counts, nearness)
    answers = replace(layer, sharpness=sharpness).apply(trials.scores, trials.rejection_features, trials.seconds)
    log_factor, odds_factor = fit_confidence(*answers, trials.truth, counts)
    rejection_weights = None if layer.rejection_weights is None else odds_factor * layer.rejection_weights
    return replace(layer, sharpness=log_factor * sharpness, rejection_weights=rejection_weights)


def _independent_counts(trials: Trials) -> Floats:
    """How many independent trials each one is worth."""
    groups: Ints = trials.fold * (trials.truth.max() + 1) + trials.truth
    worth = np.minimum(np.bincount(groups, trials.whole), _MOST_TRIALS_A_SOURCE)
    return worth[groups] / np.bincount(groups)[groups]


def _log_priors(recipe: Recipe, data: TrainingData, languages: Sequence[str]) -> Floats | None:
    """Higher for a widely spoken language, and lower for one that has few speakers in `data`, or none."""
    if not recipe.population_power:
        return None
    populations = [
        langcodes.get(each).speaking_population() if langcodes.tag_is_valid(each) else 0 for each in languages
    ]
    people = np.log(np.maximum(populations, _FEWEST_PEOPLE))
    counted = dict(
        zip(data.languages, learnt_part(recipe, data, len(recipe.systems)).effective_speakers(), strict=True)
    )
    speakers = np.array([counted.get(each) or 1 for each in languages])
    return recipe.population_power * (people - np.median(people)) + np.log(np.minimum(speakers / _ENOUGH_SPEAKERS, 1))
