"""What the answers of an encoder's own language head mean, learnt from how it answered the training data."""

from collections.abc import Sequence

import numpy as np

from ulimi.common.arrays import Arrays, Floats, Ints
from ulimi.common.languages import base_code

_LOWEST_LOG = -9.0  # below this, a head's log probabilities say nothing more
_UNTESTED_RELIABILITY = 0.3  # assumed for a language with no data
_SMOOTHING, _LEAST_MASS = 0.05, 1e-3  # toward the head's mean answer, and toward uniform


def head_indices(languages: Sequence[str], head_languages: Sequence[str]) -> Ints:
    """Each language's index among the head's, or -1."""
    codes = [base_code(code) for code in head_languages]
    return np.array([codes.index(code) if code in codes else -1 for code in map(base_code, languages)])


class HeadModel:
    def __init__(self, arrays: Arrays) -> None:
        self._indices, untrained = arrays["heads"], arrays["counts"] == 0
        self.covers = self._indices >= 0
        """(languages,): whether the head has that language."""
        answers = arrays["replies"] / np.maximum(arrays["counts"], 1)[:, None]
        mean_answer, own = answers[~untrained].mean(axis=0), np.arange(answers.shape[1]) == self._indices[:, None]
        answers[untrained] = _UNTESTED_RELIABILITY * own[untrained] + (1 - _UNTESTED_RELIABILITY) * mean_answer
        self.confusion = answers
        """(languages, head languages): the head's mean probabilities on speech in each language."""
        self.reliability = (answers * own).sum(axis=1)
        """(languages,): the mean probability that it gives to the right language."""
        smoothed = (1 - _SMOOTHING) * answers + _SMOOTHING * mean_answer + _LEAST_MASS / len(mean_answer)
        self.likelihood_ratios = smoothed / smoothed.mean(axis=0)
        """(languages, head languages): P(answer | language) / P(answer)."""

    def own_logs(self, head_logs: Floats) -> Floats:
        """(trials, languages): the head's log probability of each language, floored; 0 for one that it lacks."""
        return np.maximum(head_logs, _LOWEST_LOG)[:, self._indices] * self.covers
