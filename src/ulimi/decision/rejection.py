"""Telling speech in none of a model's languages. The corpus has no strangers, so each language plays one in turn."""

import numpy as np

from ulimi.common.arrays import Floats, Ints, log_sum_exp
from ulimi.decision.calibration import maturity

_VIEWS = 10  # about this many trials tell no more than one would, since they share a window or a voice
SURELY_KNOWN = 20.0  # log odds
_HIGHEST_THRESHOLD = 1.5  # log odds; where strangers are easy to tell, fewer known clips need to be refused


def _signs(logs: Floats, cues: Floats, seconds: Floats, calibrated: int | None = None) -> Floats:
    """What is known about the best language of each trial."""
    trials, best = np.arange(len(logs)), logs.argmax(axis=1)
    signs = cues[trials, :, best]
    if logs.shape[1] > 2:  # with two, leaving one out leaves no rival to learn a lead from
        # A close relative that was added later would take the lead away, and make both look like strangers.
        rivals = np.sort(logs[:, :calibrated], axis=1)[:, :-1]
        signs = np.column_stack([signs, np.minimum(logs.max(axis=1) - log_sum_exp(rivals), 20)])
    else:
        signs = np.column_stack([signs, np.zeros(len(logs))])
    ripe = maturity(seconds)[:, None]
    return np.hstack([signs, signs * ripe, ripe, np.ones_like(ripe)])


def known_odds(logs: Floats, cues: Floats, seconds: Floats, weights: Floats, calibrated: int | None) -> Floats:
    """Below zero, the speech is a stranger's. The weights were fitted on the first `calibrated` languages, or all."""
    return _signs(logs, cues, seconds, calibrated) @ weights


def fit_unknown(logs: Floats, cues: Floats, seconds: Floats, truth: Ints, shares: Floats, refused: float) -> Floats:
    """Weights for `known_odds` that refuse at most the share `refused` of known speech."""
    from sklearn.linear_model import LogisticRegression

    without = logs.copy()
    without[np.arange(len(logs)), truth] = -1e9
    known, strangers = _signs(logs, cues, seconds), _signs(without, cues, seconds)
    signs = np.vstack([known, strangers])[:, :-1]
    centre, units = signs.mean(axis=0), signs.std(axis=0) + 1e-9
    # A wrongly named trial looks exactly like a stranger, and teaches nothing about the difference.
    right = np.where(logs.argmax(axis=1) == truth, shares, 0.01 * shares)
    balance = np.concatenate([right / right.sum(), shares / shares.sum()]) * len(logs) / _VIEWS
    fitted = LogisticRegression(max_iter=500).fit((signs - centre) / units, np.repeat([1, 0], len(logs)), balance)
    slopes = fitted.coef_[0] / units
    weights = np.append(slopes, fitted.intercept_[0] - slopes @ centre)

    threshold = np.quantile(known @ weights, refused, weights=shares, method="inverted_cdf")
    weights[-1] -= min(float(threshold), _HIGHEST_THRESHOLD)
    return weights
