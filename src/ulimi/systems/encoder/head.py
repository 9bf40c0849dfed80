"""What the answers of an encoder's own language head mean, learnt from how it answered the training data."""

from collections.abc import Sequence

import numpy as np

from ulimi.common.arrays import Floats, Ints
from ulimi.common.languages import base_code

LOWEST_LOG = -9.0  # below this, a head's log probabilities say nothing more
_UNTESTED_RELIABILITY = 0.3  # assumed for a language with no data


def head_indices(languages: Sequence[str], head_languages: Sequence[str]) -> Ints:
    """Each language's index among the head's, or -1."""
    codes = [base_code(code) for code in head_languages]
    return np.array([codes.index(code) if code in codes else -1 for code in map(base_code, languages)])


class HeadModel:
    def __init__(self, indices: Ints, totals: Floats, counts: Floats) -> None:
        """`totals` has the head's probabilities (languages, head languages), summed over `counts` examples."""
        self._indices, untrained = indices, counts == 0
        self.covers = self._indices >= 0
        """(languages,): whether the head has that language."""
        answers = totals / np.maximum(counts, 1)[:, None]
        self.mean_answer, own = answers[~untrained].mean(axis=0), np.arange(answers.shape[1]) == self._indices[:, None]
        answers[untrained] = _UNTESTED_RELIABILITY * own[untrained] + (1 - _UNTESTED_RELIABILITY) * self.mean_answer
        self.confusion = answers
        """(languages, head languages): the head's mean probabilities on speech in each language."""
        self.reliability = (answers * own).sum(axis=1)
        """(languages,): the mean probability that it gives to the right language."""

    def own_logs(self, head_logs: Floats) -> Floats:
        """(trials, languages): the head's log probability of each language, floored; 0 for one that it lacks."""
        padded = np.pad(np.maximum(head_logs, LOWEST_LOG), [(0, 0), (0, 1)])  # where the index -1 leads
        return padded[:, self._indices]
