"""Fitting a decision layer to cross-validation trials."""

from collections.abc import Sequence
from dataclasses import dataclass, fields, replace

import numpy as np

from ulimi.common.arrays import Floats, Ints, Mask
from ulimi.decision.backend import apply_backend, fit_backend
from ulimi.decision.calibration import fit_weights, fuse
from ulimi.decision.layer import DecisionLayer
from ulimi.decision.rejection import fit_rejection, rejection_inputs, without_truth

_FEWEST_FOR_UNKNOWN = 10  # windows; from fewer, a threshold would be a guess


@dataclass(frozen=True)
class Trials:
    """Scores of speech that the scoring models were not trained on. Every array has a row for each trial."""

    scores: Floats
    """(trials, scores, languages)"""
    rejection_features: Floats
    """(trials, features, languages)"""
    seconds: Floats
    truth: Ints
    fold: Ints
    whole: Mask
    """The trials that are independent of each other: no copy, excerpt or pool of another."""
    distorted: Mask
    """The trials that hold any speech from a simulated line, room or microphone."""

    @classmethod
    def join(cls, parts: Sequence["Trials"]) -> "Trials":
        return cls(*(np.concatenate([getattr(part, each.name) for part in parts]) for each in fields(cls)))

    def __getitem__(self, chosen: Mask) -> "Trials":
        return Trials(*(getattr(self, each.name)[chosen] for each in fields(self)))


def fit_decision(trials: Trials, trusted: Mask, *, backend: bool, refused: float) -> tuple[DecisionLayer, Floats]:
    """The layer, and its log probabilities for `trials`. Only `trusted` trials set its confidence."""
    layer, scores, languages = DecisionLayer(), trials.scores, trials.scores.shape[2]
    others = [trials.fold != fold for fold in np.unique(trials.fold)]
    if backend and all(len(np.unique(trials.truth[rest])) == languages for rest in others):
        layer = replace(layer, backend=fit_backend(scores, trials.truth))
        extra = np.zeros_like(scores[:, :1])
        for rest in others:  # so that the back end's score is cross-validated too
            extra[~rest] = apply_backend(scores[~rest], fit_backend(scores[rest], trials.truth[rest]))
        scores = np.concatenate([scores, extra], axis=1)

    used = trials[trusted]
    counts = np.bincount(used.truth)
    shares = 1 / np.maximum(counts, np.median(counts[counts > 0]))[used.truth]  # no language counts for more by volume
    weights = fit_weights(scores[trusted], used.seconds, used.truth, shares, float(used.whole.sum()))
    layer, logs = replace(layer, weights=weights), fuse(scores, trials.seconds, weights)
    if refused and used.whole.sum() >= _FEWEST_FOR_UNKNOWN:
        known, unknown = (
            rejection_inputs(each, used.rejection_features, used.seconds)
            for each in (logs[trusted], without_truth(logs[trusted], used.truth))
        )
        right = logs[trusted].argmax(axis=1) == used.truth
        layer = replace(layer, rejection_weights=fit_rejection(known, unknown, right, shares, refused))
    return layer, logs


def fit_balanced_decision(trials: Trials, trusted: Mask, *, refused: float) -> tuple[DecisionLayer, Floats]:
    """`fit_decision`, where undistorted trials set the balance of the scores, and all trials set the confidence.

    A classifier that trained on the same distortions would be flattered against an encoder's own head.
    """
    clean, _ = fit_decision(trials, trusted & ~trials.distorted, backend=False, refused=0)
    balance = np.mean(np.asarray(clean.weights), axis=1)
    fused = replace(trials, scores=(balance @ trials.scores)[:, None])
    layer, logs = fit_decision(fused, trusted, backend=False, refused=refused)
    return replace(layer, weights=np.outer(balance, np.asarray(layer.weights))), logs
