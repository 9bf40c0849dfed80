"""The decision layer as a whole: fitting it to cross-validation trials, and applying it."""

from collections.abc import Sequence
from dataclasses import dataclass, fields

import numpy as np

from ulimi.common.arrays import Arrays, Floats, Ints, Mask, log_softmax
from ulimi.decision.backend import apply_backend, fit_backend
from ulimi.decision.calibration import fit_weights, fuse
from ulimi.decision.rejection import SURELY_KNOWN, fit_rejection, rejection_inputs, without_truth

_FEWEST_FOR_UNKNOWN = 10  # windows; from fewer, a threshold would be a guess


@dataclass(frozen=True)
class Trials:
    """Scores of speech that the scoring models were not trained on. Every array has a row for each trial."""

    opinions: Floats
    """(trials, scores, languages)"""
    rejection_features: Floats
    """(trials, features, languages)"""
    seconds: Floats
    truth: Ints
    fold: Ints
    whole: Mask
    """The trials that are independent of each other: no copy, excerpt or pool of another."""

    @classmethod
    def join(cls, parts: Sequence["Trials"]) -> "Trials":
        return cls(*(np.concatenate([getattr(part, each.name) for part in parts]) for each in fields(cls)))

    def __getitem__(self, chosen: Mask) -> "Trials":
        return Trials(*(getattr(self, each.name)[chosen] for each in fields(self)))


@dataclass(frozen=True)
class DecisionLayer:
    arrays: Arrays
    """Any of `backend`, `weights`, `unknown`, `offsets` and `calibrated`. With none, the opinions are added up."""

    def apply(self, opinions: Floats, rejection_features: Floats, seconds: Floats) -> tuple[Floats, Floats]:
        """Log probabilities (trials, languages), and the log odds that each trial's language is one of them."""
        if "backend" in self.arrays:
            opinions = np.concatenate([opinions, apply_backend(opinions, self.arrays["backend"])], axis=1)
        if "weights" in self.arrays:
            logs = fuse(opinions, seconds, self.arrays["weights"])
        else:
            logs = log_softmax(opinions.sum(axis=1, dtype=np.float64))
        known = np.full(len(logs), SURELY_KNOWN)
        if "unknown" in self.arrays:
            calibrated = int(self.arrays["calibrated"][0]) if "calibrated" in self.arrays else None
            known = rejection_inputs(logs, rejection_features, seconds, calibrated) @ self.arrays["unknown"]
        if (offsets := self.arrays.get("offsets")) is not None:  # languages that were added later have none
            logs = log_softmax(logs + np.pad(offsets, (0, logs.shape[1] - len(offsets))))
        return logs, known

    def is_sure(self, logs: Floats, known_log_odds: float) -> bool:
        """Whether a cascade may stop at this answer: `sure_from` is the probability that each language needs."""
        best, thresholds = int(logs.argmax()), self.arrays.get("sure_from", np.zeros(0))
        return bool(best < len(thresholds) and np.exp(logs[best]) >= thresholds[best] and known_log_odds >= 0)


def fit_decision(trials: Trials, trusted: Mask, *, backend: bool, refused: float) -> tuple[DecisionLayer, Floats]:
    """The layer, and its log probabilities for `trials`. Only `trusted` trials set its confidence."""
    arrays: Arrays = {}
    opinions, languages = trials.opinions, trials.opinions.shape[2]
    others = [trials.fold != fold for fold in np.unique(trials.fold)]
    if backend and all(len(np.unique(trials.truth[rest])) == languages for rest in others):
        arrays["backend"] = fit_backend(opinions, trials.truth)
        extra = np.zeros_like(opinions[:, :1])
        for rest in others:  # so that the back end's score is cross-validated too
            extra[~rest] = apply_backend(opinions[~rest], fit_backend(opinions[rest], trials.truth[rest]))
        opinions = np.concatenate([opinions, extra], axis=1)

    used = trials[trusted]
    counts = np.bincount(used.truth)
    shares = 1 / np.maximum(counts, np.median(counts[counts > 0]))[used.truth]  # no language counts for more by volume
    arrays["weights"] = fit_weights(opinions[trusted], used.seconds, used.truth, shares, float(used.whole.sum()))
    logs = fuse(opinions, trials.seconds, arrays["weights"])
    if refused and used.whole.sum() >= _FEWEST_FOR_UNKNOWN:
        known, unknown = (
            rejection_inputs(each, used.rejection_features, used.seconds)
            for each in (logs[trusted], without_truth(logs[trusted], used.truth))
        )
        arrays["unknown"] = fit_rejection(known, unknown, logs[trusted].argmax(axis=1) == used.truth, shares, refused)
    return DecisionLayer(arrays), logs
