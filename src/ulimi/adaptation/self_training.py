"""Moving each language's mean toward a site's by MAP, from the labels that there are and the model's own answers.

A talker is always scored by means that its own speaker took no part in. Otherwise a mistake would confirm itself.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from ulimi.adaptation.decision import Targets, fit_site_decision, sure_threshold
from ulimi.adaptation.heap import Heap
from ulimi.adaptation.talkers import STRANGER, Talker
from ulimi.common.arrays import Floats, Mask, log_softmax
from ulimi.decision.layer import DecisionLayer
from ulimi.inference.site import Site, site_scores

_RELEVANCE = 12.0  # talkers that the general model's mean counts as
_PASSES = 2  # with more, a few languages' means drift toward whatever else divides the heap
_WRONG_LABELS = 0.01  # the share that is expected, so that a label which all the other talkers contradict counts less


@dataclass(frozen=True)
class StageFit:
    coefficients: Floats
    """(the heap's rows, languages): each language's direction, as a weighted sum of the rows."""
    intercepts: Floats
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
    relatives: Floats
    targets: Targets
    last_stage: StageFit

    def site(self) -> Site:
        """The layer to save. Lighter stages learn from the last one's answers, and stop where they agree with it."""
        *lighter, last = self.heap.stages
        fits = {stage: _fit_stage(self.heap, stage, self.relatives, self.targets) for stage in lighter}
        decisions = {
            stage: replace(fit.decision, sure_from=sure_threshold(fit.probabilities, self.targets))
            for stage, fit in fits.items()
        }
        fits[last], decisions[last] = self.last_stage, self.last_stage.decision
        maps = {stage: self.heap.language_map(stage, fit.coefficients, fit.intercepts) for stage, fit in fits.items()}
        return Site(self.relatives.astype(np.float32), maps, decisions)


def self_train(
    heap: Heap, talkers: Sequence[Talker], languages: Sequence[str], used: Mask | None = None
) -> SelfTrained:
    """Fit the heap's last stage to the site's `languages`, from the talkers that are `used`, or from all."""
    used, stage = np.ones(len(talkers), bool) if used is None else used, max(heap.stages)
    labels = np.array([[talker.label == language for language in languages] for talker in talkers]) & used[:, None]
    is_stranger = np.array([talker.label == STRANGER for talker in talkers]) & used
    is_free = used & ~is_stranger & ~labels.any(axis=1)
    in_heap = np.array([talker.in_heap for talker in talkers])

    view = heap.stages[stage]
    relatives = _relatives(heap.general_languages, languages, view.general_logs, labels)
    probabilities = _general_probabilities(view.general_logs, relatives)
    for _ in range(_PASSES):
        weights = np.where(is_free[:, None], probabilities, _given_labels(probabilities, labels))
        targets = Targets(weights.astype(np.float32), labels, is_stranger, in_heap)
        fit = _fit_stage(heap, stage, relatives, targets)
        probabilities = fit.probabilities
    return SelfTrained(heap, relatives, targets, fit)


def _given_labels(probabilities: Floats, labels: Mask) -> Floats:
    """(talkers, languages): each labelled talker's probabilities once its label is known, and zeros for the others."""
    likelihoods = labels + _WRONG_LABELS / labels.shape[1]
    joint = likelihoods * (probabilities + np.finfo(np.float32).tiny)
    return joint / joint.sum(axis=1, keepdims=True) * labels.any(axis=1, keepdims=True)


def _general_probabilities(general_logs: Floats, relatives: Floats) -> Floats:
    """(talkers, languages): the general model's answers, narrowed to a site's languages."""
    return np.exp(log_softmax(np.log(np.exp(general_logs) @ relatives.T + np.finfo(float).tiny)))


def _relatives(general: list[str], languages: Sequence[str], general_logs: Floats, labels: Mask) -> Floats:
    """`Site.relatives`. For a new language it is the general model's mean answer to its labelled talkers."""
    relatives = labels.T @ np.exp(general_logs) + np.finfo(np.float32).tiny
    for number, language in enumerate(languages):
        if language in general:
            relatives[number] = np.arange(len(general)) == general.index(language)
    return relatives / relatives.max(axis=1, keepdims=True)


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


def _fit_stage(heap: Heap, stage: int, relatives: Floats, targets: Targets) -> StageFit:
    """Score by the direction from the languages' centre to each, in standard deviations, as the general model does."""
    view, talkers = heap.stages[stage], len(heap.seconds)
    means = site_means(targets.weights, (relatives / relatives.sum(axis=1, keepdims=True)).T)
    centre = means.mean(axis=1)
    offsets = means - centre[:, None]
    directions = offsets / np.sqrt((offsets * (view.products @ offsets)).sum(axis=0) + 1e-9)
    # The centre shares each mean's noise, which cross products leave out. It would count against rare languages.
    projections = view.cross_products @ directions
    intercepts = -centre @ projections
    scores = site_scores(projections[:talkers] + intercepts, view.general_logs, view.known_log_odds, relatives)
    decision = fit_site_decision(scores, heap.seconds, targets)
    logs, known_log_odds = decision.apply(scores.scores, scores.rejection_features, heap.seconds)
    return StageFit(directions, intercepts, decision, logs, known_log_odds)
