import numpy as np
import pytest
from conftest import noisy_scores
from scipy.special import log_softmax

from ulimi.decision.calibration import fit_weights, fuse


@pytest.fixture
def rng():
    return np.random.default_rng(0)


def test_calibration_finds_the_true_likelihoods_and_ignores_noise(rng):
    useful, truth, seconds, lead = noisy_scores(rng, 8000)
    scores = np.stack([40 * useful, rng.normal(size=useful.shape)], axis=1)
    logs = fuse(scores, seconds, fit_weights(scores, seconds, truth, np.ones(8000), 8000))
    assert np.abs(np.exp(logs) - np.exp(log_softmax(lead[:, None] * useful, 1))).mean() < 0.01


def test_a_few_perfect_trials_do_not_teach_certainty():
    scores, seconds = np.eye(2)[[0, 1] * 4][:, None], np.full(8, 3.0)
    weights = fit_weights(scores, seconds, np.arange(8) % 2, np.ones(8), 8)
    assert 0.8 < np.exp(fuse(scores, seconds, weights)).max() < 0.95
