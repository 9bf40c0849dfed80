"""Dividing vectors into languages, without being told how many.

Ward's method cuts a sample into too many clusters. Pairs are merged until every two differ by more than two voices or
two random halves of one language would, and spherical k-means then assigns every vector. Close relatives have close
vectors, so the classifier has the last word on them. Time and memory are linear in the number of vectors.
"""

from dataclasses import dataclass, field

import numpy as np

from ulimi.common.arrays import Floats, Ints, Mask
from ulimi.inference.embedding import unit_norm

MAX_CLUSTERS = 200
UNASSIGNED = -1

_SAMPLE = 3000
_FIRST_CLUSTER_SIZE, _FEWEST_FIRST_CLUSTERS = 4, 12
_ROUNDS = 3
"""Each further round looks for rarer languages among the vectors that are far from every cluster so far."""
_KMEANS_STEPS = 8
_SAME_LANGUAGE_GAP = 0.12
"""Clusters whose true centres have a cosine within this of 1 are one language."""
_NOISE_ALLOWANCE = 2.0
"""Times the squared distance between random samples' means. Clusters are chosen to differ, so it is above 1."""
_PRIOR_VECTORS = 4  # a cluster's variance leans on that of all clusters, as if on this many vectors
_LEAST_VARIANCE = 0.25  # a few clips of one language can be more alike by chance than that language is
_MINIMUM_SIZE_FROM = (0, 17, 65, 145, 257)
"""From these numbers of vectors on, a cluster needs 1, 2, 3, 4 or 5 of them."""
_FAR_SHARE = 0.4
"""A vector is far from its cluster at under this share of the cluster's mean similarity."""
_LEAST_MARGIN = 0.06
"""By how much a vector must be nearer to its cluster than to the next, as a share of the gap between the two."""
LEAST_LANGUAGE_SHARE = 0.1
"""A language with less of a cluster than this is taken for the classifier's errors."""
_FEWEST_TO_DIVIDE = 3  # vectors of a language
_LIKELY = 0.5
_LEAST_ODDS = 2.0
"""In a divided cluster, a vector's best language must be this many times as likely as its second."""


@dataclass(frozen=True)
class Clusters:
    """The cluster of each vector."""

    numbers: Ints
    """(vectors,): from 0, the largest cluster, or UNASSIGNED for a doubtful vector."""
    similarities: Floats
    """(vectors,): the cosine to the centre of its cluster, or of the nearest if it has none."""
    relatives: list[list[int]] = field(default_factory=list)
    """Each set of clusters that only the classifier told apart."""

    @property
    def count(self) -> int:
        return int(self.numbers.max()) + 1


def _sums(vectors: Floats, numbers: Ints) -> tuple[Floats, Floats]:
    """Return the sum (clusters, dimensions) and size (clusters,) of each cluster that has vectors."""
    from scipy.sparse import csr_array

    _, compact = np.unique(numbers, return_inverse=True)
    membership = csr_array((np.ones(len(compact), vectors.dtype), (compact, np.arange(len(compact)))))
    return membership @ vectors, np.bincount(compact).astype(float)


def _kmeans(vectors: Floats, centres: Floats) -> Ints:
    """Return each vector's cluster after some steps of spherical k-means. No cluster is lost."""
    numbers = (vectors @ centres.T).argmax(axis=1)
    for _ in range(_KMEANS_STEPS):
        sums, sizes = _sums(vectors, numbers)
        numbers, before = (vectors @ unit_norm(sums).T).argmax(axis=1), numbers
        if len(np.unique(numbers)) < len(sizes) or np.array_equal(numbers, before):
            return before
    return numbers


def _gaps(sums: Floats, sizes: Floats) -> Floats:
    """Estimate 1 - the cosine between each two true centres, less the allowance for noise, as (clusters, clusters)."""
    squared_lengths = np.square(sums / sizes[:, None]).sum(axis=1)
    scatters = sizes * np.maximum(1 - squared_lengths, 0)  # since every vector has a length of one
    prior_variance = max(scatters.sum() / max((sizes - 1).sum(), 1), _LEAST_VARIANCE)
    variances = (scatters + _PRIOR_VECTORS * prior_variance) / (sizes - 1 + _PRIOR_VECTORS)
    noise, directions = variances / sizes / np.maximum(squared_lengths, 1e-9), unit_norm(sums)
    gaps = 1 - directions @ directions.T - _NOISE_ALLOWANCE * (noise[:, None] + noise) / 2
    np.fill_diagonal(gaps, np.inf)
    return gaps


def _merge(vectors: Floats, numbers: Ints) -> Ints:
    """Merge the two closest clusters, for as long as they could be one language."""
    _, numbers = np.unique(numbers, return_inverse=True)
    while (gaps := _gaps(*_sums(vectors, numbers))).min() < _SAME_LANGUAGE_GAP:
        first, second = sorted(np.unravel_index(gaps.argmin(), gaps.shape))
        numbers = np.where(numbers == second, first, numbers - (numbers > second))
    return numbers


def _centres(vectors: Floats, numbers: Ints, minimum_size: int = 1) -> Floats:
    sums, sizes = _sums(vectors, numbers)
    return unit_norm(sums[sizes >= minimum_size])


def _ward(vectors: Floats, count: int) -> Ints:
    from scipy.cluster.hierarchy import fcluster, linkage

    if len(vectors) <= count:
        return np.arange(len(vectors))
    return fcluster(linkage(vectors, "ward"), count, "maxclust")


def _sample(vectors: Floats) -> Floats:
    """Draw at most `_SAMPLE` of the vectors, the same ones whatever order they come in."""
    order = np.lexsort(vectors[:, :2].T)
    return vectors[order[np.random.default_rng(0).permutation(len(order))[:_SAMPLE]]]


def _find_centres(sample: Floats, minimum_size: int) -> Floats:
    """Return the centres (clusters, dimensions) of the languages in `sample`. There may be none."""
    first_count = min(max(len(sample) // _FIRST_CLUSTER_SIZE, _FEWEST_FIRST_CLUSTERS), MAX_CLUSTERS)
    numbers = _merge(sample, _ward(sample, first_count))
    numbers = _merge(sample, _kmeans(sample, _centres(sample, numbers)))
    return _centres(sample, numbers, minimum_size)


def _exactly(count: int, sample: Floats, found: Floats) -> Floats:
    """Return `count` centres: those `found`, merged where that adds least scatter, or new ones if they are too few."""
    if len(found) < count:
        return _centres(sample, _ward(sample, count))
    numbers = _kmeans(sample, found)
    while len(labels := np.unique(numbers)) > count:
        sums, sizes = _sums(sample, numbers)
        directions = unit_norm(sums)
        costs = (1 - directions @ directions.T) / (1 / sizes[:, None] + 1 / sizes)
        np.fill_diagonal(costs, np.inf)
        first, second = np.unravel_index(costs.argmin(), costs.shape)
        numbers[numbers == labels[second]] = labels[first]
    return _centres(sample, numbers)


def _is_far(cosines: Floats) -> Mask:
    """Tell which vectors are far from their nearest cluster, from their (vectors, clusters) cosines."""
    numbers, nearest = cosines.argmax(axis=1), cosines.max(axis=1)
    usual = np.bincount(numbers, nearest) / np.maximum(np.bincount(numbers), 1)
    return nearest < _FAR_SHARE * usual[numbers]


def _is_between(cosines: Floats, centres: Floats) -> Mask:
    """Tell which vectors are about as near to a second cluster as to their own."""
    if len(centres) < 2:
        return np.zeros(len(cosines), bool)
    rows, first = np.arange(len(cosines)), cosines.argmax(axis=1)
    rest = cosines.copy()
    rest[rows, first] = -np.inf
    second = rest.argmax(axis=1)
    return cosines[rows, first] - cosines[rows, second] < _LEAST_MARGIN * (1 - centres @ centres.T)[first, second]


def _assign(vectors: Floats, count: int | None, minimum_size: int) -> Ints:
    """Return each vector's cluster, or UNASSIGNED, from the vectors alone."""
    sample = _sample(vectors)
    centres = _find_centres(sample, minimum_size)
    if count:
        centres = _exactly(count, sample, centres)
    if not len(centres):
        return np.full(len(vectors), UNASSIGNED)
    for _ in range(_ROUNDS - 1 if count is None and len(vectors) > _SAMPLE else 0):
        if len(far := vectors[_is_far(vectors @ centres.T)]) >= minimum_size:
            centres = np.vstack([centres, _find_centres(_sample(far), minimum_size)])[:MAX_CLUSTERS]
    centres = _centres(vectors, _kmeans(vectors, centres))
    cosines = vectors @ centres.T
    is_doubtful = _is_far(cosines) | _is_between(cosines, centres)
    is_doubtful[cosines.argmax(axis=0)] = False  # so that no cluster is left empty
    return np.where(is_doubtful, UNASSIGNED, cosines.argmax(axis=1))


def _languages_in(probabilities: Floats, minimum_size: int) -> Ints | None:
    """Return the language of each vector of one cluster, or UNASSIGNED. None if it holds fewer than two languages."""
    fewest = max(minimum_size, _FEWEST_TO_DIVIDE, LEAST_LANGUAGE_SHARE * len(probabilities))
    present = np.flatnonzero((probabilities > _LIKELY).sum(axis=0) >= fewest)
    if len(present) < 2:
        return None
    second, best = np.sort(probabilities[:, present], axis=1)[:, -2:].T
    languages = np.where(best > _LEAST_ODDS * second, probabilities[:, present].argmax(axis=1), UNASSIGNED)
    is_clear = np.bincount(languages[languages != UNASSIGNED], minlength=len(present)).min() >= fewest
    return languages if is_clear else None


def _divide(numbers: Ints, probabilities: Floats, minimum_size: int) -> tuple[Ints, list[list[int]]]:
    """Divide each cluster in which the classifier finds several languages. Also return the parts of each."""
    numbers, relatives = numbers.copy(), []
    for number in range(numbers.max() + 1):
        members, unused = np.flatnonzero(numbers == number), numbers.max() + 1
        languages = _languages_in(probabilities[members], minimum_size)
        if languages is not None and unused + languages.max() <= MAX_CLUSTERS:
            parts = [number, *range(unused, unused + languages.max())]
            numbers[members] = np.where(languages == UNASSIGNED, UNASSIGNED, np.take(parts, languages))
            relatives.append(parts)
    return numbers, relatives


def cluster(vectors: Floats, count: int | None = None, probabilities: Floats | None = None) -> Clusters:
    """Cluster (vectors, dimensions), each of length one, into as many languages as they hold or into `count`.

    A classifier's `probabilities` (vectors, languages) divide the clusters that hold several of its languages.
    """
    minimum_size = sum(len(vectors) >= least for least in _MINIMUM_SIZE_FROM)
    numbers, relatives = _assign(vectors, None, minimum_size), list[list[int]]()
    if probabilities is not None:
        numbers, relatives = _divide(numbers, probabilities, minimum_size)
    if count and count != numbers.max() + 1:
        numbers, relatives = _assign(vectors, count, minimum_size), []
    is_assigned = numbers != UNASSIGNED
    if not is_assigned.any():
        return Clusters(numbers, np.zeros(len(vectors)))
    ranks = np.argsort(np.argsort(-np.bincount(numbers[is_assigned]), kind="stable"))
    numbers = np.where(is_assigned, ranks[numbers], UNASSIGNED)
    cosines = vectors @ _centres(vectors[is_assigned], numbers[is_assigned]).T
    similarities = np.where(is_assigned, cosines[np.arange(len(vectors)), numbers], cosines.max(axis=1))
    return Clusters(numbers, similarities, [sorted(ranks[parts].tolist()) for parts in relatives])
