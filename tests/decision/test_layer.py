import numpy as np
import pytest
from conftest import noisy_scores

from ulimi.decision.fitting import Trials, fit_decision


@pytest.fixture
def rng():
    return np.random.default_rng(0)


def test_the_back_end_removes_an_offset_and_unknown_keeps_its_rate(rng):
    useful, truth, seconds, _ = noisy_scores(rng, 4000)
    scores, everything = (useful + np.array([5, 0, 0, 0]))[:, None], np.ones(4000, bool)
    trials = Trials(scores, useful[:, None], seconds, truth, np.arange(4000) // 4 % 3, everything, ~everything)
    decision, logs = fit_decision(trials, everything, backend=True, refused=0.05)
    assert np.mean(logs.argmax(axis=1) == truth) > np.mean(useful.argmax(axis=1) == truth) - 0.02
    assert np.mean(decision.apply(scores, trials.rejection_features, seconds)[1] < 0) == pytest.approx(0.05, abs=0.01)
    strangers = rng.normal(size=(500, 1, 4))
    assert np.mean(decision.apply(strangers + np.array([5, 0, 0, 0]), strangers, np.full(500, 12.0))[1] < 0) > 0.6
