import numpy as np
import pytest
from conftest import noisy_scores
from scipy.special import log_softmax
from scipy.stats import permutation_test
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


def naive_cost(logs, truth, alarm_weight, threshold):
    """NIST's formula, one trial at a time."""
    count, cost = logs.shape[1], 0
    for target in range(count):
        ratios = np.array([row[target] - np.log(np.mean(np.exp(np.delete(row, target)))) for row in logs])
        cost += np.mean(ratios[truth == target] <= threshold)
        for other in set(range(count)) - {target}:
            cost += alarm_weight / (count - 1) * np.mean(ratios[truth == other] > threshold)
    return cost / count


@pytest.mark.parametrize("count", [2, 3, 5])
def test_nists_costs_equal_a_naive_version(rng, count):
    truth = np.repeat(np.arange(count), rng.integers(2, 9, count))  # languages of unequal size
    scores = 3 * np.eye(count)[truth] + 2 * rng.normal(size=(len(truth), count)) + np.arange(count)
    scores[-1] = scores[0]  # a tie between a target and a non-target
    logs = log_softmax(scores, 1)
    primary = (naive_cost(logs, truth, 1, 0) + naive_cost(logs, truth, 9, np.log(9))) / 2
    assert metrics.cprimary(logs, truth) == pytest.approx(primary)
    lowest = min(naive_cost(logs, truth, 1, ratio + 1e-9) for ratio in metrics.detection_ratios(logs).ravel()) / 2
    assert metrics.min_cavg(logs, truth) == pytest.approx(lowest)


def test_intervals_and_paired_tests_count_speakers_not_clips():
    right, few, many = np.repeat([True, False] * 2, 50), np.arange(200) // 50, np.arange(200)
    assert np.ptp(metrics.accuracy_interval(right, few)) > 3 * np.ptp(metrics.accuracy_interval(right, many))
    assert metrics.paired_test(right * 1.0, few)[0] > 0.3 > 0.001 > metrics.paired_test(right * 1.0, many)[0]
    assert metrics.accuracy_interval(np.ones(6, bool), range(6))[0] < 0.7


@pytest.mark.parametrize("speaker_count", [1, 3, 5, 6, 7, 8, 10, 12])
def test_a_paired_test_matches_an_exact_one_and_agrees_with_its_interval(rng, speaker_count):
    speakers = np.repeat(np.arange(speaker_count), 4)
    for share_gained in (0.1, 0.3, 0.5, 0.9):
        gains = rng.choice([-1.0, 0, 1], len(speakers), p=[0.1, 0.9 - share_gained, share_gained])
        p_value, (low, high) = metrics.paired_test(gains, speakers)
        assert (p_value < 0.05) == (low > 0 or high < 0)
        assert low <= gains.mean() <= high
        if speaker_count > 1:
            exact = permutation_test([np.bincount(speakers, gains)], np.sum, permutation_type="samples").pvalue
            assert p_value == pytest.approx(exact, abs=0.05 * exact**0.5 + 0.005)
