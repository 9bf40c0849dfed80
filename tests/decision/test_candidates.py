import numpy as np
import pytest

from ulimi.common.errors import UsageError
from ulimi.decision.candidates import Candidates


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


def test_narrowing_is_bayes_rule_with_the_candidates_made_likelier():
    # Four languages at 0.4, 0.2, 0.1 and 0.1, and 0.2 for one that the model lacks. Naming two doubles theirs.
    posterior = Candidates.choose(list("abcd"), "a,b", None, False).posterior(
        np.log([4, 2, 1, 1]) - np.log(8), np.log(4)
    )
    np.testing.assert_allclose([*posterior.probabilities, posterior.unknown_probability], np.array([8, 4, 4]) / 16)


@pytest.mark.parametrize("closed", [False, True])
def test_the_cascade_sees_the_odds_that_the_result_will_have(closed):
    known, logs = ["en", "fr", "sw", "zu"], np.log([[0.3, 0.4, 0.2, 0.1]])
    candidates = Candidates.choose(known, "en,sw", "en=0.25", closed)
    [reweighted], _ = candidates.reweighted(logs, np.array([1.0]))
    expected = np.array([0.3 * 0.25 * 4, 0.4 * (not closed), 0.2 * 0.75 * 4, 0.1 * (not closed)])
    np.testing.assert_allclose(np.exp(reweighted), expected / expected.sum())
    odds = np.exp(candidates.posterior(logs[0], 1.0).logs)
    assert np.exp(reweighted[0] - reweighted[2]) == pytest.approx(odds[0] / odds[1])
    same = Candidates.choose(known, None, None, closed=False).reweighted(logs, np.array([1.0]))
    np.testing.assert_allclose(np.append(*same), np.append(logs, 1))
