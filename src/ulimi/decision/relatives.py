"""How sharply a model may choose between two languages. Close relatives differ less than corpora do."""

import numpy as np

from ulimi.common.arrays import Floats, Ints, log_softmax

_MULTIPLIERS = np.geomspace(1 / 8, 2, 13)  # of the sharpness that a pair's nearness gives it
_MULTIPLIER_SPREAD = 0.5  # the standard deviation of their logarithm, before any trial
_CLOSE = 0.45  # the nearness from which two languages are close relatives, such as Malayalam and Tamil
_FLAT = 0.15  # a sharpness that leaves only the order of two languages


def temper(logs: Floats, sharpness: Floats) -> Floats:
    """Log probabilities (trials, languages), with the best language's lead over each other one times their sharpness.

    The best language stays the best. Languages that `sharpness` lacks, since they were added later, keep their gaps.
    """
    sharpness = np.pad(sharpness, (0, logs.shape[1] - len(sharpness)), constant_values=1)
    return log_softmax((logs - logs.max(axis=1, keepdims=True)) * sharpness[logs.argmax(axis=1)])


def fit_sharpness(logs: Floats, truth: Ints, counts: Floats, nearness: Floats) -> Floats:
    """(languages, languages), from the `logs` of trials on other sources, each of which `counts` for so many.

    It falls with `nearness`, at the rate that suits all the pairs. Each pair's own trials then move it, and only trials
    of both languages can raise it. Between close relatives of which neither has a trial, it is flat.
    """
    tested = np.bincount(truth, minlength=logs.shape[1]) > 0
    usual = _usual_sharpness(logs, truth, counts, nearness)
    leads = (logs[np.arange(len(truth)), truth][:, None] - logs).astype(np.float32) * usual[truth]
    weighted_truth = (np.eye(len(tested), dtype=np.float32)[truth] * counts[:, None]).T
    losses = np.stack([weighted_truth @ np.logaddexp(0, -np.float32(each) * leads) for each in _MULTIPLIERS])
    costs = losses + losses.transpose(0, 2, 1) + (np.log(_MULTIPLIERS)[:, None, None] / _MULTIPLIER_SPREAD) ** 2 / 2
    multipliers = np.minimum(_MULTIPLIERS[costs.argmin(axis=0)], np.where(np.outer(tested, tested), np.inf, 1))
    is_untried = np.outer(~tested, ~tested) & (nearness >= _CLOSE)
    return np.where(is_untried, _FLAT, np.minimum(usual * multipliers, usual.max())).astype(np.float32)


def _usual_sharpness(logs: Floats, truth: Ints, counts: Floats, nearness: Floats) -> Floats:
    """exp(level - rate * nearness), by maximum likelihood.

    A language with no trials is no rival here. It would never be right, and so would teach that it never can be.
    """
    from scipy.optimize import minimize

    tested, own = np.unique(truth, return_inverse=True)
    gaps, near = (logs - logs.max(axis=1, keepdims=True))[:, tested], nearness[logs.argmax(axis=1)][:, tested]
    shares, is_truth = counts / counts.sum(), own[:, None] == np.arange(len(tested))

    def cost(point: Floats) -> tuple[float, Floats]:
        scaled = gaps * np.exp(point[0] - point[1] * near)
        tempered = log_softmax(scaled)
        errors = shares[:, None] * (np.exp(tempered) - is_truth) * scaled
        return float(-shares @ tempered[is_truth]), np.array([errors.sum(), -(errors * near).sum()])

    level, rate = minimize(cost, np.zeros(2), jac=True, method="L-BFGS-B", bounds=[(-1, 0), (0, 5)]).x
    return np.exp(level - rate * nearness).astype(np.float32)
