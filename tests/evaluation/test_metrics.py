import numpy as np
import pytest
from conftest import noisy_scores
from scipy.special import log_softmax
from sklearn.metrics import log_loss, roc_curve

from ulimi.evaluation import metrics


@pytest.fixture
def rng():
    return np.random.default_rng(0)


def test_metrics_against_their_definitions(rng):
    useful, truth, *_ = noisy_scores(rng, 600, 3)
    logs = log_softmax(useful, 1)
    assert metrics.cllr(logs, truth) == pytest.approx(log_loss(truth, np.exp(logs)) / np.log(2))
    accepted = np.exp(logs) > (1 - np.exp(logs)) / 2
    costs = [
        0.5 * (1 - accepted[truth == t, t].mean())
        + 0.25 * sum(accepted[truth == n, t].mean() for n in range(3) if n != t)
        for t in range(3)
    ]
    assert metrics.cavg(logs, truth) == pytest.approx(np.mean(costs))
    alarms, hits, _ = roc_curve(np.eye(3)[truth].ravel(), logs.ravel())
    expected = alarms[np.abs(1 - hits - alarms).argmin()]
    assert metrics.equal_error(*metrics.detection_trials(logs, truth)) == pytest.approx(expected, abs=0.005)
    assert metrics.calibration_error(np.array([0.95, 0.95, 0.55, 0.55]), np.array([1, 0, 1, 0])) == pytest.approx(0.25)
    np.testing.assert_allclose(
        metrics.pairwise_errors(np.log([[0.6, 0.4], [0.3, 0.7], [0.1, 0.9]]), np.array([0, 0, 1]))[0, 1], 0.25
    )


def test_intervals_and_paired_tests_count_speakers_not_clips():
    right, few, many = np.repeat([True, False] * 2, 50), np.arange(200) // 50, np.arange(200)
    assert np.ptp(metrics.accuracy_interval(right, few)) > 3 * np.ptp(metrics.accuracy_interval(right, many))
    assert metrics.paired_p_value(right * 1.0, few) > 0.3 > 0.001 > metrics.paired_p_value(right * 1.0, many)
    assert metrics.accuracy_interval(np.ones(6, bool), range(6))[0] < 0.7
