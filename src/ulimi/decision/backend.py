"""The back end of thesis 4.2: LDA and a Gaussian classifier over all the systems' scores."""

import numpy as np

from ulimi.common.arrays import Floats, Ints
from ulimi.stats.gaussian import Classes, project

_SHRINKAGE = 0.1
_TINY = 1e-9


def _vectors(scores: Floats) -> Floats:
    return (scores - scores.mean(axis=2, keepdims=True)).reshape(len(scores), -1)


def fit_backend(scores: Floats, truth: Ints) -> Floats:
    """Under a shared covariance, LDA followed by Gaussians is one linear map."""
    vectors, languages = _vectors(scores).astype(np.float64), scores.shape[2]
    spreads = vectors.std(axis=0) + _TINY
    blocks = ((language, vectors[truth == language] / spreads) for language in range(languages))
    classes = Classes.gather(blocks, np.bincount(truth, minlength=languages).astype(np.float64), len(spreads))
    return classes.log_densities(_SHRINKAGE) / np.append(spreads, 1)


def fit_offsets(scores: Floats, truth: Ints) -> Floats:
    """A back end for few trials: it takes each language's bias out of each score, and adds up the scores.

    Each score is weighted by the true language's mean lead in it, over its variance.
    """
    centred, languages = _vectors(scores).reshape(scores.shape).astype(np.float64), scores.shape[2]
    offsets = np.mean([centred[truth == language].mean(axis=0) for language in np.unique(truth)], axis=0)
    centred -= offsets
    leads = centred[np.arange(len(truth)), :, truth].mean(axis=0)
    weights = np.maximum(leads, _TINY) / (centred.var(axis=(0, 2)) + _TINY)
    return np.column_stack([np.kron(weights, np.eye(languages)), -weights @ offsets])


def apply_backend(scores: Floats, backend: Floats) -> Floats:
    """One more score, (trials, 1, languages)."""
    return project(_vectors(scores), backend)[:, None]
