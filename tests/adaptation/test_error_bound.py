import numpy as np
import pytest
from scipy.stats import binomtest

from ulimi.adaptation.error_bound import CONFIDENCE, THRESHOLDS, choose_threshold, design_effect, upper_bound


def chosen(probabilities, wrong, max_error, speakers=None):
    outcomes = {each: (probabilities >= each, (probabilities >= each) & wrong) for each in THRESHOLDS}
    return choose_threshold(outcomes, np.arange(len(wrong)) if speakers is None else speakers, max_error)


@pytest.mark.parametrize(("wrong", "named"), [(0, 59), (3, 100), (20, 40)])
def test_the_bound_is_clopper_and_pearsons(wrong, named):
    exact = binomtest(wrong, named, alternative="less").proportion_ci(0.95).high
    assert upper_bound(wrong, named) == pytest.approx(exact, abs=1e-6)


@pytest.mark.parametrize("error_at", [lambda p: 1 - p, lambda p: 1.5 * (1 - p), lambda p: np.full_like(p, 0.102)])
@pytest.mark.parametrize("labels", [100, 600])
def test_a_promise_is_broken_no_more_often_than_its_confidence_allows(error_at, labels):
    """For an honest model, one that is too sure, and the worst case, where every threshold just misses."""
    rng, broken = np.random.default_rng(0), []
    world = 1 - 0.5 * rng.random(100_000) ** 4
    true_errors = {each: error_at(world[world >= each]).mean() for each in THRESHOLDS}
    for _ in range(150):
        probabilities = rng.choice(world, labels)
        threshold = chosen(probabilities, rng.random(labels) < error_at(probabilities), 0.1)
        broken.append(threshold.promised and true_errors[threshold.min_probability] > 0.1)
    assert np.mean(broken) <= 1 - CONFIDENCE


def test_the_labels_that_it_asks_for_are_enough():
    few = chosen(np.full(30, 0.99), np.zeros(30, bool), 0.05)
    assert not few.promised and 29 <= few.more_labels <= 150
    size = 30 + few.more_labels
    enough = chosen(np.full(size, 0.99), np.arange(size) < size // 60, 0.05)
    assert (enough.promised, enough.min_probability, enough.named) == (True, min(THRESHOLDS), 1)


def test_errors_that_no_threshold_removes_get_no_promise_and_the_strictest_threshold():
    threshold = chosen(np.full(500, 0.99), np.arange(500) < 100, 0.05)
    assert (threshold.promised, threshold.more_labels, threshold.min_probability) == (False, None, max(THRESHOLDS))


def test_clips_of_one_speaker_that_are_wrong_together_count_as_one():
    speakers = np.arange(200) // 10
    assert design_effect(speakers == 0, speakers) == pytest.approx(10)
    assert chosen(np.full(200, 0.99), speakers == 0, 0.1).promised
    assert not chosen(np.full(200, 0.99), speakers == 0, 0.1, speakers).promised
