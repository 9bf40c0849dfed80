"""When a stage of a cascade is sure enough that the larger ones need not run."""

from collections.abc import Sequence

import numpy as np

from ulimi.common.arrays import Floats, Ints
from ulimi.decision.layer import DecisionLayer

SURE_PROBABILITIES = (0.7, 0.8, 0.9, 0.97)
NEVER_SURE = 2.0
_RELATED, _SURE_AMONG_RELATIVES = 0.3, 0.99  # a nearness, and a probability
_FEWEST_RIGHT, _MOST_WRONG = 3, 0.1  # among a stage's confident answers for one language: a count, and a share


def fit_sure_thresholds(logs: Floats, truth: Ints) -> Floats:
    """(languages,): the probability from which an answer stands, from held-out trials' `logs` (trials, languages).

    It is the lowest of `SURE_PROBABILITIES` above which that language's answers were seldom wrong. With too few
    answers to tell it is the highest, and a language that is often wrong even there is never settled by this stage.
    """
    answers, languages = logs.argmax(axis=1), logs.shape[1]
    thresholds = np.full(languages, NEVER_SURE)
    for probability in reversed(SURE_PROBABILITIES):
        confident = np.exp(logs.max(axis=1)) >= probability
        named = np.bincount(answers[confident], minlength=languages)
        right = np.bincount(answers[confident & (answers == truth)], minlength=languages)
        enough = (right >= _FEWEST_RIGHT) | (probability == SURE_PROBABILITIES[-1])
        thresholds[enough & (named - right <= _MOST_WRONG * named)] = probability
    return thresholds


def wary_of_relatives(thresholds: Floats, nearness: Floats) -> Floats:
    """`thresholds`, raised for each language that has a relative, since most sure errors are between those."""
    has_relative = (nearness >= _RELATED).sum(axis=1) > 1  # each language is near itself
    return np.maximum(thresholds, _SURE_AMONG_RELATIVES * has_relative)


def cascade_answers(stages: Sequence[tuple[DecisionLayer, Floats, Floats]]) -> Ints:
    """Each trial's best language at the first stage that is sure of it, or else at the last.

    A stage is its layer, with the log probabilities and the log odds of a known language that the layer gave.
    """
    answers = stages[-1][1].argmax(axis=1)
    for layer, logs, known_log_odds in reversed(stages[:-1]):
        answers = np.where(layer.is_sure(logs, known_log_odds), logs.argmax(axis=1), answers)
    return answers
