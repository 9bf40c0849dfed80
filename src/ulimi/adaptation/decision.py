"""A site's decision layer: its calibration, its languages' shares, its rejection and its cascade."""

from dataclasses import dataclass

import numpy as np

from ulimi.common.arrays import Floats, Mask, log_softmax
from ulimi.decision.calibration import fit_weights, fuse, score_weights
from ulimi.decision.cascade import NEVER_SURE
from ulimi.decision.layer import DecisionLayer
from ulimi.decision.rejection import rejection_inputs, without_truth
from ulimi.stats.logistic import logistic_regression
from ulimi.systems.base import TrialScores
from ulimi.systems.encoder.rejection import FEWEST_LANGUAGES

_USUAL_WEIGHTS = np.array([[0.17, 0.47], [0.35, 0.35]])
"""Of the site's score and the general model's, each in short trials and in long ones, until labels say otherwise."""
_GENERAL_ALONE = np.array([[0.0, 0.0], [1.0, 1.0]])
_ENOUGH_TALKERS = 8  # of a language, for its mean at the site to count in full
_LABELS_FOR_HALF = 20  # labels at which the weights that they give count as much as the usual ones
_EVEN_SHARE = 0.5  # of the prior is spread evenly, so that a language which the heap lacks can still be named
_CANDIDATES_FOR_HALF = 40  # candidates at which the log prior counts for half
_STRANGER_SHARE = 0.1  # of a site's talkers are expected to be in none of its languages
_MOST_REJECTION_TRIALS = 200  # most are the model's own guesses, so more of them add no certainty
_SURE_PROBABILITIES = (0.7, 0.8, 0.9, 0.95, 0.98)
_MOST_DISAGREEMENT = 0.03  # between a stage's sure answers and the labels or the last stage's answers


@dataclass(frozen=True)
class Targets:
    """What each talker teaches. One that is left out has no weight, and is neither labelled nor a stranger."""

    weights: Floats
    """(talkers, languages): the probability of each language, given the talker's label if it has one."""
    labels: Mask
    """(talkers, languages)"""
    is_stranger: Mask
    is_typical: Mask
    """Only these show how common each language is."""


def fit_site_decision(found: TrialScores, seconds: Floats, targets: Targets) -> DecisionLayer:
    """The layer for scores that each talker got with its own speaker left out."""
    weights = _calibrated_weights(found.scores, seconds, targets)
    rejection = _rejection_weights(fuse(found.scores, seconds, weights), found.rejection_features, seconds, targets)
    return DecisionLayer(weights=weights, rejection_weights=rejection, log_priors=_log_priors(targets))


def _log_priors(targets: Targets) -> Floats:
    """The languages' shares, tempered. A few candidates are all expected, however rare; of many, most are absent."""
    counts = targets.weights[targets.is_typical].sum(axis=0) + 1e-6
    shares = (1 - _EVEN_SHARE) * counts / counts.sum() + _EVEN_SHARE / len(counts)
    return np.log(shares) * len(counts) / (len(counts) + _CANDIDATES_FOR_HALF)


def _unlabelled_weights(targets: Targets) -> Floats:
    """The usual weights, as far as the heap has moved the likely languages' means, and else the general model alone."""
    priors = np.exp(log_softmax(_log_priors(targets)))
    support = priors @ np.minimum(targets.weights.sum(axis=0) / _ENOUGH_TALKERS, 1)
    return support * _USUAL_WEIGHTS + (1 - support) * _GENERAL_ALONE


def _calibrated_weights(scores: Floats, seconds: Floats, targets: Targets) -> Floats:
    """The usual weights, with each score's scaled to suit the labels. Those are too few to show how duration counts."""
    labelled, truth = np.nonzero(targets.labels)
    if len(np.unique(truth)) < 2:
        return _unlabelled_weights(targets)
    weighted = scores[labelled] * score_weights(seconds[labelled], _USUAL_WEIGHTS)[..., None]
    counts = np.bincount(truth)
    shares = targets.weights[labelled, truth] / np.maximum(counts, np.median(counts[counts > 0]))[truth]
    one_length = np.full(len(truth), np.median(seconds))
    scales = score_weights(one_length[:1], fit_weights(weighted, one_length, truth, shares, len(truth)))[0]
    trust = len(truth) / (len(truth) + _LABELS_FOR_HALF)
    return _USUAL_WEIGHTS * (trust * scales + 1 - trust)[:, None]


def _rejection_weights(logs: Floats, features: Floats, seconds: Floats, targets: Targets) -> Floats:
    """Weights on `rejection_inputs`. Each talker also stands in for a stranger, with its own language no candidate."""
    known = rejection_inputs(logs, features, seconds)
    unknown = rejection_inputs(without_truth(logs, targets.weights.argmax(axis=1)), features, seconds)
    used = [0, 1] if logs.shape[1] >= FEWEST_LANGUAGES else [1]  # of the two features
    inputs = np.vstack([known, unknown, known[targets.is_stranger]])[:, used]
    sureness = targets.weights.max(axis=1).astype(np.float64) + 1e-9
    sureness *= min(1, _MOST_REJECTION_TRIALS / sureness.sum())
    strangers = np.concatenate([sureness, np.ones(targets.is_stranger.sum())])
    sample_weights = np.concatenate([sureness, strangers * sureness.sum() / strangers.sum()])
    slopes, intercept = logistic_regression(inputs, np.arange(len(inputs)) < len(known), sample_weights)
    weights = np.zeros(known.shape[1])
    weights[used], weights[-1] = slopes, intercept + np.log((1 - _STRANGER_SHARE) / _STRANGER_SHARE)
    return weights


def sure_threshold(probabilities: Floats, targets: Targets) -> Floats:
    """(languages,): the lowest probability from which a light stage's answers nearly all agree with the targets."""
    teaches = targets.weights.any(axis=1) | targets.is_stranger
    differs = (probabilities.argmax(axis=1) != targets.weights.argmax(axis=1)) | targets.is_stranger
    for threshold in _SURE_PROBABILITIES:
        sure = teaches & (probabilities.max(axis=1) >= threshold)
        if differs[sure].sum() + 0.5 <= _MOST_DISAGREEMENT * sure.sum():  # the half keeps a handful from passing
            return np.full(probabilities.shape[1], threshold)
    return np.full(probabilities.shape[1], NEVER_SURE)
