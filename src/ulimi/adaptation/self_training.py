"""Moving each language's mean toward a site's by MAP, from the labels that there are and the model's own answers.

A talker is always scored by means that its own speaker took no part in. Otherwise a mistake would confirm itself.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from ulimi.adaptation.decision import Targets, fit_site_decision, sure_threshold
from ulimi.adaptation.heap import Heap
from ulimi.adaptation.talkers import STRANGER, Talker
from ulimi.common.arrays import Floats, Mask
from ulimi.decision.layer import DecisionLayer
from ulimi.decision.regions import region_weights
from ulimi.inference.site import Site, site_scores
from ulimi.systems.base import TrialScores

_RELEVANCE = 8.0  # talkers that the general model's mean counts as
_SPEAKER_CORRELATION = 0.2  # between one speaker's talkers, so that any number of them count as five at most
_FOLDS = 10
_PASSES = 2  # with more, a few languages' means drift toward whatever else divides the heap
_WRONG_LABELS = 0.01  # the share that is expected, so that a label which all the other talkers contradict counts less


@dataclass(frozen=True)
class StageFit:
    decision: DecisionLayer
    logs: Floats
    known_log_odds: Floats
    """With `logs`, what it says of each talker when that talker's speaker is left out."""

    @property
    def probabilities(self) -> Floats:
        """(talkers, languages). They fall short of 1 by the chance of another language."""
        return np.exp(self.logs - np.logaddexp(0, -self.known_log_odds)[:, None])


@dataclass(frozen=True)
class SelfTrained:
    heap: Heap
    languages: Sequence[str]
    targets: Targets
    last_stage: StageFit

    def site(self) -> Site:
        """The layer to save. Lighter stages learn from the last one's answers, and stop where they agree with it."""
        heap, relatives = self.heap, _relatives(self.heap, self.languages, self.targets.labels)
        *lighter, last = heap.stages
        decisions = {last: self.last_stage.decision}
        for stage in lighter:
            fit = _fit_stage(heap, stage, self.languages, self.targets)
            decisions[stage] = replace(fit.decision, sure_from=sure_threshold(fit.probabilities, self.targets))
        maps = {
            stage: heap.language_map(stage, *_directions(heap, stage, self.targets.weights, relatives))
            for stage in heap.stages
        }
        return Site(relatives.astype(np.float32), maps, decisions)


def self_train(
    heap: Heap, talkers: Sequence[Talker], languages: Sequence[str], used: Mask | None = None
) -> SelfTrained:
    """Fit the heap's last stage to the site's `languages`, from the talkers that are `used`, or from all."""
    used, stage = np.ones(len(talkers), bool) if used is None else used, max(heap.stages)
    labels = np.array([[talker.label == language for language in languages] for talker in talkers]) & used[:, None]
    is_stranger = np.array([talker.label == STRANGER for talker in talkers]) & used
    is_free = used & ~is_stranger & ~labels.any(axis=1)
    is_typical = np.array([talker.is_typical for talker in talkers])

    general = np.exp(heap.stages[stage].general_logs) @ _relatives(heap, languages, labels).T + np.finfo(float).tiny
    probabilities = general / general.sum(axis=1, keepdims=True)
    for _ in range(_PASSES):
        weights = np.where(is_free[:, None], probabilities, _given_labels(probabilities, labels))
        targets = Targets(weights.astype(np.float32), labels, is_stranger, is_typical)
        fit = _fit_stage(heap, stage, languages, targets)
        probabilities = fit.probabilities
    return SelfTrained(heap, languages, targets, fit)


def _given_labels(probabilities: Floats, labels: Mask) -> Floats:
    """(talkers, languages): each labelled talker's probabilities once its label is known, and zeros for the others."""
    likelihoods = labels + _WRONG_LABELS / labels.shape[1]
    joint = likelihoods * (probabilities + np.finfo(np.float32).tiny)
    return joint / joint.sum(axis=1, keepdims=True) * labels.any(axis=1, keepdims=True)


def _relatives(heap: Heap, languages: Sequence[str], labels: Mask) -> Floats:
    """`Site.relatives`. For a new language it is the general model's mean answer to its labelled talkers."""
    general, labelled = heap.general_languages, labels.any(axis=1)
    answers = np.exp(heap.stages[max(heap.stages)].general_logs[labelled])
    relatives = labels[labelled].T @ answers + np.finfo(np.float32).tiny
    for number, language in enumerate(languages):
        if language in general:
            relatives[number] = np.arange(len(general)) == general.index(language)
    weights = region_weights(heap.region, languages)
    return relatives * (weights / weights.max() / relatives.max(axis=1))[:, None]


def site_means(weights: Floats, general_means: Floats) -> Floats:
    """(rows, languages): each language's mean at the site, as a weighted sum of the heap's rows.

    `weights` (talkers, languages) says how far each talker is in each language, and `general_means` (the general
    model's languages, languages) gives each one's general mean. MAP starts from that plus the site's mean residual, so
    a language that the heap lacks still moves with the line.
    """
    counts = weights.sum(axis=0)
    residual = np.concatenate([weights.sum(axis=1), -general_means @ counts]) / (counts.sum() + _RELEVANCE)
    prior_means = np.vstack([np.zeros_like(weights), general_means]) + residual[:, None]
    sums = np.vstack([weights, np.zeros_like(general_means)])
    return ((sums + _RELEVANCE * prior_means) / (counts + _RELEVANCE)).astype(np.float32)


def _directions(heap: Heap, stage: int, weights: Floats, relatives: Floats) -> tuple[Floats, Floats]:
    """The unit direction from the languages' centre to each, as sums of rows (rows, languages), and its intercept."""
    view, by_speaker = heap.stages[stage], np.bincount(heap.speakers, weights.sum(axis=1))[heap.speakers]
    independent = weights / (1 + _SPEAKER_CORRELATION * np.maximum(by_speaker - 1, 0))[:, None]
    means = site_means(independent, (relatives / relatives.sum(axis=1, keepdims=True)).T)
    centre = means.mean(axis=1)
    offsets = means - centre[:, None]
    directions = offsets / np.sqrt((offsets * (view.products @ offsets)).sum(axis=0) + 1e-9)
    # The centre shares each mean's noise, which cross products leave out. It would count against rare languages.
    return directions, -(centre @ view.cross_products) @ directions


def _fit_stage(heap: Heap, stage: int, languages: Sequence[str], targets: Targets) -> StageFit:
    """Score each fold of speakers by the means that the others give, and fit the decision layer to those scores."""
    view, folds = heap.stages[stage], heap.speakers % _FOLDS
    scores, features = np.zeros((2, len(folds), 2, len(languages)))
    for fold in np.unique(folds):
        rest, held = (folds != fold)[:, None], np.flatnonzero(folds == fold)
        relatives = _relatives(heap, languages, targets.labels & rest)
        directions, intercepts = _directions(heap, stage, targets.weights * rest, relatives)
        projections = view.products[held] @ directions + intercepts
        found = site_scores(projections, view.general_logs[held], view.known_log_odds[held], relatives)
        scores[held], features[held] = found.scores, found.rejection_features
    decision = fit_site_decision(TrialScores(scores, features), heap.seconds, targets)
    return StageFit(decision, *decision.apply(scores, features, heap.seconds))
