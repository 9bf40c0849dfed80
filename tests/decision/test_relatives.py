import numpy as np
import pytest
from scipy.special import log_softmax, softmax

from ulimi.decision.relatives import fit_sharpness, temper

NEAR = np.eye(6)
NEAR[0, 1] = NEAR[1, 0] = NEAR[2, 3] = NEAR[3, 2] = NEAR[4, 5] = NEAR[5, 4] = 0.6


def test_tempering_scales_each_lead_and_spares_added_languages():
    sharpness = np.array([[1, 0.25], [0.25, 1]])
    logs = log_softmax(np.array([[4.0, 0, 1], [0, 2, 5]]), axis=1)
    assert np.exp(temper(logs, sharpness)) == pytest.approx(softmax([[0, -1, -3], [0, 2, 5]], axis=1))


def trials(rng, count):
    """Languages 0 to 3 are tested. The scores are log likelihoods, but five times too sharp between 0 and 1."""
    truth = rng.integers(4, size=count)
    is_pair = np.repeat(np.eye(3), 2, axis=1)[truth // 2]
    lead = rng.normal(2, 2, count)  # a calibrated log likelihood ratio has twice its mean as its variance
    scores = np.where(is_pair, 0, -30.0)
    scores[np.arange(count), truth ^ 1] = -lead * np.where(truth < 2, 5, 1)
    return log_softmax(scores, axis=1), truth


def test_each_pair_is_as_sharp_as_its_trials_show_and_an_untried_pair_is_flat():
    rng = np.random.default_rng(0)
    sharpness = fit_sharpness(*trials(rng, 4000), np.ones(4000), NEAR)
    assert sharpness[0, 1] == sharpness[1, 0] == pytest.approx(0.2, rel=0.2)
    assert sharpness[4, 5] < sharpness[0, 1] < 0.6 < sharpness[2, 3]
    logs, truth = trials(rng, 4000)
    right = logs.argmax(axis=1) == truth
    before, after = (np.exp(each.max(axis=1))[truth < 2] for each in (logs, temper(logs, sharpness)))
    assert right[truth < 2][before >= 0.9].mean() < 0.9 < 0.94 < right[truth < 2][after >= 0.9].mean()
    assert after.mean() == pytest.approx(right[truth < 2].mean(), abs=0.03)


def test_trials_of_one_language_alone_cannot_sharpen_a_pair():
    logs, truth = trials(np.random.default_rng(1), 4000)
    logs[truth == 2, 3] = -8  # language 2 is never taken for 3, of which nothing is known
    kept = truth != 3
    sharpness = fit_sharpness(logs[kept], truth[kept], np.ones(kept.sum()), NEAR)
    assert sharpness[2, 3] < 0.3
