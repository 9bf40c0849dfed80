"""Keeping a language that was added from a few minutes of one source from capturing other speech from that source.

The mean embedding of such data is its language plus its microphone. Distances are in the classifier's metric.
"""

import numpy as np

from ulimi.common.arrays import Floats
from ulimi.stats.gaussian import Classes, project

_FEWEST_FOR_SUBSPACE = 60  # languages; fewer do not span the ways in which languages differ
_FEWEST_FOR_DISTANCES = 6  # languages; fewer do not show how far apart languages usually lie
_RESIDUAL_WEIGHT = 0.25  # of the part of a new mean that no known language's explains, which is mostly its channel
_LARGEST_SHIFT = 0.75  # of a known language's distance from the centre: how far more data may move its mean
# A mean this many times as far out as the median language's is mostly channel, and may lead the best other language
# only by this share of that median. Between the two, the limit is interpolated.
_DISTANCE_RATIOS, _LARGEST_LEADS = (1.6, 2.4), (1.0, 0.3)


class AddedData:
    """`classes`, divided into what the model was first trained on and the `counts` and `sums` that were added."""

    def __init__(self, classes: Classes, counts: Floats, sums: Floats, shrinkage: float) -> None:
        first_counts = classes.counts - counts
        self._first, self._added = first_counts > 0, counts > 0
        first_means = (classes.sums - sums) / np.maximum(first_counts, 1)[:, None]
        self._centre = first_means[self._first].mean(axis=0)
        self._first_offsets = (first_means - self._centre) * self._first[:, None]
        self._added_offsets = (sums / np.maximum(counts, 1)[:, None] - self._centre) * self._added[:, None]
        self._added_shares = counts / np.maximum(classes.counts, 1)
        # Every vector below is a combination of these rows, so their inner products are all that is needed.
        self._rows = np.vstack([self._first_offsets, self._added_offsets])
        self._gram = classes.solve(self._rows, shrinkage) @ self._rows.T
        self._first_distances, self._added_distances = np.split(np.sqrt(np.diagonal(self._gram)), 2)

    def means(self) -> Floats:
        """(languages, dimensions): each language's mean, with less of the added data's channel in it."""
        languages = len(self._first)
        first, added = np.split(np.eye(2 * languages), 2)  # each offset, as a combination of the rows
        if self._first.sum() >= _FEWEST_FOR_SUBSPACE:
            basis = first[self._first]
            weights = np.linalg.lstsq(basis @ self._gram @ basis.T, basis @ self._gram @ added.T, rcond=1e-8)[0]
            added = (1 - _RESIDUAL_WEIGHT) * weights.T @ basis + _RESIDUAL_WEIGHT * added
        shifts = self._added_shares[:, None] * (added - first)
        if self._first.sum() >= _FEWEST_FOR_DISTANCES:
            lengths = np.sqrt(np.abs(((shifts @ self._gram) * shifts).sum(axis=1))) + 1e-9
            shifts *= np.where(self._first, np.minimum(_LARGEST_SHIFT * self._first_distances / lengths, 1), 1)[:, None]
        return self._centre + (first + shifts) @ self._rows

    def penalties(self, classifier: Floats) -> Floats:
        """(languages,): what to take off the score of each new language whose mean lies too far out."""
        new, penalties = np.flatnonzero(self._added & ~self._first), np.zeros(len(self._first))
        if self._first.sum() < _FEWEST_FOR_DISTANCES:
            return penalties
        median = np.median(self._first_distances[self._first])
        scores = project(self._centre + self._added_offsets[new], classifier)
        leads = scores[np.arange(len(new)), new] - scores[:, self._first].max(axis=1)
        allowed = np.interp(self._added_distances[new] / median, _DISTANCE_RATIOS, _LARGEST_LEADS, left=np.inf)
        penalties[new] = np.maximum(leads - allowed * median, 0)
        return penalties
