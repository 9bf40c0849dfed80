"""Fusion and calibration: a weight for each score, which depends on the amount of speech and on no language."""

import numpy as np

from ulimi.common.arrays import Floats, Ints, log_softmax

_HALF_SECONDS = 4.0  # of speech, at which the weights for short and for long trials count equally
# Penalties on the weights, and on the gap between each short and long one; in nats, against all the trials.
_RIDGE, _STIFFNESS = 0.1, 1.0
_LOG_FACTORS = 0.5, 1.3  # the least and the most; more would undo the doubt between relatives
_ODDS_FACTORS = 1.0, 2.5
_LEAST_LIKELIHOOD = 1e-3  # of a trial, whose label may be wrong


def duration_weight(seconds: Floats) -> Floats:
    """From 0 with no speech toward 1. It levels off, since an hour of one voice is not a thousand trials."""
    return seconds / (seconds + _HALF_SECONDS)


def _blend(seconds: Floats) -> Floats:
    """(trials, 2): the shares of the weights for short and for long trials."""
    return np.column_stack([1 - duration_weight(seconds), duration_weight(seconds)])


def score_weights(seconds: Floats, weights: Floats) -> Floats:
    """(trials, scores): each score's weight in each trial, from `weights` (scores, 2) for short and long ones."""
    return _blend(seconds) @ weights.T


def fuse(scores: Floats, seconds: Floats, weights: Floats) -> Floats:
    """Log probabilities (trials, languages) under equal priors."""
    return log_softmax(np.einsum("tol,to->tl", scores, score_weights(seconds, weights)))


def fit_weights(scores: Floats, seconds: Floats, truth: Ints, shares: Floats, independent: float) -> Floats:
    """Multiclass logistic regression, for the weights that `fuse` takes.

    `scores` is (trials, scores, languages). Trials are weighted by `shares`, and count as `independent` in all.

    Weights cannot be negative, so a poor system is ignored and never inverted. Targets are smoothed by one
    trial's worth (Platt, 1999), so that a corpus with no errors does not teach certainty.
    """
    from scipy.optimize import minimize

    centred = (scores - scores.mean(axis=2, keepdims=True)).astype(np.float32)
    spreads = np.sqrt(np.einsum("tol,tol->o", centred, centred) / centred[:, 0].size) + 1e-9
    blend, shares = _blend(seconds), shares / shares.sum()
    smoothing = 1 / (independent + 2)
    targets = np.full((len(truth), scores.shape[2]), smoothing / (scores.shape[2] - 1), np.float32)
    targets[np.arange(len(truth)), truth] = 1 - smoothing

    def cost(flat: Floats) -> tuple[float, Floats]:
        weights = flat.reshape(-1, 2)
        logs = log_softmax(
            ((blend @ weights.T / spreads).astype(np.float32)[:, None] @ centred)[:, 0].astype(np.float64)
        )
        errors = (np.exp(logs) - targets).astype(np.float32)
        gradient = ((centred @ errors[..., None])[..., 0] * shares[:, None] / spreads).T @ blend
        penalty_gradient = (_RIDGE * weights + _STIFFNESS * (weights - weights[:, ::-1]) / 2) / independent
        return float(-shares @ (targets * logs).sum(axis=1) + (penalty_gradient * weights).sum() / 2), (
            gradient + penalty_gradient
        ).ravel()

    start = np.full(2 * len(spreads), 1 / len(spreads)) * np.repeat(spreads > 1e-8, 2)
    found = minimize(cost, start, jac=True, method="L-BFGS-B", bounds=[(1e-6, None)] * len(start))
    return np.where(spreads[:, None] > 1e-8, found.x.reshape(-1, 2) / spreads[:, None], 0)


def fit_confidence(logs: Floats, known_log_odds: Floats, truth: Ints, counts: Floats) -> tuple[float, float]:
    """Factors on `logs` and on the log odds, under which the probability stated for the best language is the truest.

    That probability is the product of two that were fitted apart, and both fall for the same doubtful trials.
    """
    from scipy.optimize import minimize

    gaps, right = (logs - logs.max(axis=1, keepdims=True)).astype(np.float32), logs.argmax(axis=1) == truth

    def cost(factors: Floats) -> float:
        log_known = -np.logaddexp(0, -factors[1] * known_log_odds)
        stated = np.exp(log_known) / np.exp(np.float32(factors[0]) * gaps).sum(axis=1)
        return float(-counts @ np.log(np.where(right, stated, 1 - stated) + _LEAST_LIKELIHOOD))

    found = minimize(cost, np.ones(2), method="Nelder-Mead", bounds=[_LOG_FACTORS, _ODDS_FACTORS], tol=1e-2)
    return float(found.x[0]), float(found.x[1])
