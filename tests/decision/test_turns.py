import itertools

import numpy as np
import pytest

from ulimi.decision.candidates import Candidates, Posterior
from ulimi.decision.turns import after_turn, best_states, log_likelihoods, mixture, state_logs


def posterior(*probabilities):
    """From the probability of each candidate, and last that of unknown."""
    *known, unknown = probabilities
    return Posterior(np.log(known) - np.log(sum(known)), np.log(sum(known) / unknown))


def test_a_turn_is_one_step_of_the_forward_algorithm():
    candidates = Candidates.choose(["a", "b"], None, {"a": 0.75}, False)
    before, turn, prior = np.array([0.9, 0.06, 0.04]), np.array([0.2, 0.7, 0.1]), np.array([0.75, 0.25, 0.5]) / 1.5
    expected = before @ (0.8 * np.eye(3) + 0.2 * prior) * turn / prior
    found = after_turn(posterior(*before), posterior(*turn), candidates, 0.2)
    assert np.exp(state_logs(found)) == pytest.approx(expected / expected.sum())


@pytest.mark.parametrize("seed", range(5))
def test_the_best_path_is_that_of_an_exhaustive_search(seed):
    rng = np.random.default_rng(seed)
    logs, costs = rng.normal(0, 2, (6, 3)), rng.uniform(0, 3, 5)
    paths = itertools.product(range(3), repeat=6)
    best = max(paths, key=lambda path: logs[range(6), path].sum() - costs @ (np.diff(path) != 0))
    assert tuple(best_states(logs, costs)) == best


def test_a_language_that_comes_back_needs_less_evidence_than_a_new_one():
    sure, faint = [0, -12, -12], [-3, 0, -12]
    assert best_states(np.array([sure, faint, sure], float), 1, 5).tolist() == [0, 0, 0]
    assert best_states(np.array([[-12, 0, -12], sure, faint, sure], float), 1, 5).tolist() == [1, 0, 1, 0]


@pytest.mark.parametrize(("closed", "last"), [(False, 2), (True, 0)])
def test_unknown_is_a_state_unless_the_set_is_closed(closed, last):
    candidates = Candidates.choose(["a", "b"], None, None, closed)
    logs = log_likelihoods([posterior(0.99, 0.005, 0.005), posterior(0.009, 0.001, 0.99)], candidates)
    assert best_states(logs, 1, 1).tolist() == [0, last]


def test_the_probabilities_of_a_mixture_are_a_mean_over_time():
    found = mixture([posterior(0.8, 0.1, 0.1), posterior(0.1, 0.1, 0.8)], [3, 1])
    assert [*found.probabilities, found.unknown_probability] == pytest.approx([0.625, 0.1, 0.275])
