"""Total variability (Dehak and others, 2011): a recording's means are the UBM's plus T times a short vector."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from ulimi.common.arrays import Floats, Ints
from ulimi.stats.mixture import Mixture


def centred_statistics(ubm: Mixture, frames: Floats) -> Floats:
    """(components, 1 + dimensions): each count, then the sums about the mean in standard deviations. They add up."""
    statistics = ubm.statistics(frames)
    offsets = (statistics.sums - statistics.counts[:, None] * ubm.means) / ubm.deviations
    return np.column_stack([statistics.counts, offsets]).astype(np.float32)


@dataclass(frozen=True)
class Moments:
    """The sufficient statistics of some recordings for one EM step on T. They add up."""

    recordings: int
    products: Floats
    """(components + 1, one triangle): E[w w'] weighted by each component's count, and last unweighted."""
    cross: Floats
    """(components * dimensions, rank)"""

    def __add__(self, other: "Moments") -> "Moments":
        return Moments(self.recordings + other.recordings, self.products + other.products, self.cross + other.cross)


@dataclass(frozen=True)
class Subspace:
    matrix: Floats
    """T, (components, dimensions, rank), in standard deviations."""

    @classmethod
    def random(cls, components: int, dimensions: int, rank: int, seed: int) -> "Subspace":
        return cls(np.random.default_rng(seed).normal(0, 0.02, (components, dimensions, rank)).astype(np.float32))

    def __reduce__(self) -> tuple[type["Subspace"], tuple[Floats]]:
        return Subspace, (self.matrix,)

    @cached_property
    def _triangle(self) -> tuple[Ints, Ints]:
        return np.triu_indices(self.matrix.shape[2])

    @cached_property
    def _grams(self) -> Floats:
        return np.stack([(block.T @ block)[self._triangle] for block in self.matrix])

    def _square(self, triangles: Floats) -> Floats:
        rows, columns = self._triangle
        squares = np.empty((len(triangles), *[self.matrix.shape[2]] * 2), triangles.dtype)
        squares[:, rows, columns] = squares[:, columns, rows] = triangles
        return squares

    def _posterior(self, statistics: Floats) -> tuple[Floats, Floats]:
        """Each i-vector's posterior precision (recordings, rank, rank), and that times its mean."""
        rank = self.matrix.shape[2]
        precisions = self._square(statistics[:, :, 0] @ self._grams) + np.eye(rank, dtype=np.float32)
        linear_terms = statistics[:, :, 1:].reshape(len(statistics), -1) @ self.matrix.reshape(-1, rank)
        return precisions, linear_terms[..., None]

    def vectors(self, statistics: Floats) -> Floats:
        """The i-vectors (recordings, rank) for stacked `centred_statistics`."""
        return np.linalg.solve(*self._posterior(statistics))[..., 0]

    def moments(self, statistics: Floats) -> Moments:
        """The E step, for stacked `centred_statistics`."""
        precisions, linear_terms = self._posterior(statistics)
        covariances = np.linalg.inv(precisions)
        vectors = covariances @ linear_terms
        products = (covariances + vectors * vectors.transpose(0, 2, 1))[:, *self._triangle]
        weights = np.column_stack([statistics[:, :, 0], np.ones(len(statistics), np.float32)])
        cross = statistics[:, :, 1:].reshape(len(statistics), -1).T @ vectors[..., 0]
        return Moments(len(statistics), weights.T @ products, cross)

    def maximise(self, moments: Moments) -> "Subspace":
        """The M step, then a rescaling that keeps the vectors' prior standard, which speeds EM up."""
        *products, overall = self._square(moments.products)
        rescale = np.linalg.cholesky(overall.astype(np.float64) / moments.recordings)
        ridge = 1e-3 * np.eye(len(overall))
        pairs = zip(products, moments.cross.reshape(self.matrix.shape), strict=True)
        return Subspace(np.stack([np.linalg.solve(a + ridge, c.T).T @ rescale for a, c in pairs]).astype(np.float32))
