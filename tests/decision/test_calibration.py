import numpy as np
import pytest
from conftest import noisy_scores
from scipy.special import log_softmax

from ulimi.decision.calibration import fit_confidence, fit_weights, fuse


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


def test_the_factors_that_made_the_trials_are_found_again():
    rng = np.random.default_rng(0)
    logs, odds = np.log(rng.dirichlet([0.3] * 4, 20_000) + 1e-9), rng.normal(1, 1, 20_000)
    stated = 1 / np.exp(1.2 * (logs - logs.max(axis=1, keepdims=True))).sum(axis=1) / (1 + np.exp(-1.8 * odds))
    truth = np.where(rng.random(20_000) < stated, logs.argmax(axis=1), logs.argmin(axis=1))
    assert fit_confidence(logs, odds, truth, np.ones(20_000)) == pytest.approx((1.2, 1.8), abs=0.1)
