"""The back end of thesis 4.2: LDA and a Gaussian classifier over all the systems' scores."""

import numpy as np

from ulimi.common.arrays import Floats, Ints
from ulimi.stats.gaussian import Classes, project

_SHRINKAGE = 0.1


def _vectors(opinions: Floats) -> Floats:
    return (opinions - opinions.mean(axis=2, keepdims=True)).reshape(len(opinions), -1)


def fit_backend(opinions: Floats, truth: Ints) -> Floats:
    """Under a shared covariance, LDA followed by Gaussians is one linear map."""
    vectors, languages = _vectors(opinions).astype(np.float64), opinions.shape[2]
    spreads = vectors.std(axis=0) + 1e-9
    blocks = ((language, vectors[truth == language] / spreads) for language in range(languages))
    classes = Classes.gather(blocks, np.bincount(truth, minlength=languages).astype(np.float64), len(spreads))
    return classes.log_densities(_SHRINKAGE) / np.append(spreads, 1)


def apply_backend(opinions: Floats, backend: Floats) -> Floats:
    """One more score, (trials, 1, languages)."""
    return project(_vectors(opinions), backend)[:, None]
