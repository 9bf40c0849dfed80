import numpy as np
import pytest

from ulimi.decision.candidates import Candidates, Posterior
from ulimi.decision.turns import after_turn, state_logs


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
