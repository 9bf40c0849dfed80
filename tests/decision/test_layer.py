import numpy as np
import pytest
from scipy.special import log_softmax
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.metrics import log_loss, roc_curve

from ulimi.common.errors import UsageError
from ulimi.decision.calibration import fit_weights, fuse
from ulimi.decision.candidates import Candidates
from ulimi.decision.layer import Trials, fit_decision
from ulimi.evaluation import metrics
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


def scores(rng, size, languages=4):
    """Unit-variance scores whose true class stands `lead` higher: their log-likelihood is lead times the score."""
    truth, seconds = np.arange(size) % languages, rng.choice([1.0, 12.0], size)
    lead = np.where(seconds > 1, 3.0, 1.0)
    return rng.normal(size=(size, languages)) + lead[:, None] * np.eye(languages)[truth], truth, seconds, lead


def test_calibration_finds_the_true_likelihoods_and_ignores_noise(rng):
    useful, truth, seconds, lead = scores(rng, 8000)
    opinions = np.stack([40 * useful, rng.normal(size=useful.shape)], axis=1)
    logs = fuse(opinions, seconds, fit_weights(opinions, seconds, truth, np.ones(8000), 8000))
    assert np.abs(np.exp(logs) - np.exp(log_softmax(lead[:, None] * useful, 1))).mean() < 0.01


def test_a_few_perfect_trials_do_not_teach_certainty():
    opinions, seconds = np.eye(2)[[0, 1] * 4][:, None], np.full(8, 3.0)
    weights = fit_weights(opinions, seconds, np.arange(8) % 2, np.ones(8), 8)
    assert 0.8 < np.exp(fuse(opinions, seconds, weights)).max() < 0.95


def test_the_back_end_removes_an_offset_and_unknown_keeps_its_rate(rng):
    useful, truth, seconds, _ = scores(rng, 4000)
    opinions, everything = (useful + np.array([5, 0, 0, 0]))[:, None], np.ones(4000, bool)
    trials = Trials(opinions, useful[:, None], seconds, truth, np.arange(4000) // 4 % 3, everything)
    decision, logs = fit_decision(trials, everything, backend=True, refused=0.05)
    assert np.mean(logs.argmax(axis=1) == truth) > np.mean(useful.argmax(axis=1) == truth) - 0.02
    assert np.mean(decision.apply(opinions, trials.rejection_features, seconds)[1] < 0) == pytest.approx(0.05, abs=0.01)
    strangers = rng.normal(size=(500, 1, 4))
    assert np.mean(decision.apply(strangers + np.array([5, 0, 0, 0]), strangers, np.full(500, 12.0))[1] < 0) > 0.6


def test_a_stranger_is_unknown_before_renormalising():
    known, logs = ["en", "fr", "sw"], np.log([0.02, 0.97, 0.01])
    posterior = Candidates.choose(known, "Swahili, EN", None, False).posterior(logs, 5.0)
    np.testing.assert_allclose(np.exp(posterior.logs), [2 / 3, 1 / 3])
    closed = Candidates.choose(known, "sw,en", None, True).posterior(logs, 5.0)
    assert posterior.known_log_odds < 0 < closed.known_log_odds


def test_priors():
    np.testing.assert_allclose(
        np.exp(Candidates.choose(["en", "fr", "sw"], None, "en=0.6", False).log_priors), [0.6, 0.2, 0.2]
    )
    for languages, prior in [
        ("xx", None),
        ("", None),
        ("fr", "en=0.5"),
        (None, "en=1.5"),
        (None, "en"),
        (None, "en=nan"),
    ]:
        with pytest.raises(UsageError):
            Candidates.choose(["en", "fr"], languages, prior, False)


def test_metrics_against_their_definitions(rng):
    useful, truth, *_ = scores(rng, 600, 3)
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
