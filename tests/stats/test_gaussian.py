import numpy as np
import pytest
from scipy.special import log_softmax
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis

from ulimi.stats.gaussian import Classes, even_out, project


@pytest.fixture
def rng():
    return np.random.default_rng(0)


def gather(X, y):
    return Classes.gather(((n, X[y == n]) for n in range(3)), np.bincount(y).astype(float), X.shape[1])


def test_gaussian_classes_equal_lda_and_add_up(rng):
    y = np.arange(600) % 3
    X = rng.normal(size=(3, 4))[y] + rng.normal(size=(600, 4)) @ (np.eye(4) + 0.3)
    theirs = LinearDiscriminantAnalysis(solver="lsqr").fit(X, y).predict_proba(X)
    np.testing.assert_allclose(np.exp(log_softmax(project(X, gather(X, y).log_densities(0)), 1)), theirs, atol=1e-3)
    merged = gather(X[:150], y[:150]) + gather(X[150:], y[150:])
    np.testing.assert_allclose(merged.covariance, gather(X, y).covariance)


def test_a_class_with_little_data_does_not_lose_by_volume(rng):
    means, y, test = rng.normal(0, 0.25, (3, 300)), np.repeat([0, 1, 2], [2000, 300, 6]), np.arange(900) % 3
    classes = gather(means[y] + rng.normal(size=(len(y), 300)), y)
    directions = even_out(classes.directions(classes.means, classes.centre, 0.3), classes.means, 300 / classes.counts)
    rows = means[test] + rng.normal(size=(900, 300))
    recalls = [
        np.bincount(test, project(rows, each).argmax(1) == test) / 300
        for each in (directions, classes.log_densities(0.3))
    ]
    assert recalls[0].min() > 0.6 > 0.2 > recalls[1].min()
