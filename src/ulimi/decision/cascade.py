"""When a stage of a cascade is sure enough that the larger ones need not run."""

import numpy as np

from ulimi.common.arrays import Floats, Ints

SURE_PROBABILITY = 0.9
NEVER_SURE = 2.0
_FEWEST_RIGHT, _MOST_WRONG = 3, 0.05  # among a stage's confident answers for one language: a count, and a share


def fit_sure_thresholds(logs: Floats, truth: Ints) -> Floats:
    """(languages,): the probability from which an answer stands, from held-out trials' `logs` (trials, languages).

    A language is never settled by this stage if its confident answers were often wrong, or too few to tell.
    """
    answers, confident = logs.argmax(axis=1), np.exp(logs.max(axis=1)) >= SURE_PROBABILITY
    right = np.bincount(answers[confident & (answers == truth)], minlength=logs.shape[1])
    named = np.bincount(answers[confident], minlength=logs.shape[1])
    return np.where((right >= _FEWEST_RIGHT) & (named - right <= _MOST_WRONG * named), SURE_PROBABILITY, NEVER_SURE)
