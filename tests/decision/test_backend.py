import numpy as np
import pytest

from ulimi.decision.backend import apply_backend, fit_backend, fit_offsets

LANGUAGES = 6


def trials(count, seed):
    """Two scores with a large bias for each language. The truth leads by 2 in the first; the second is noise."""
    rng, truth = np.random.default_rng(seed), np.arange(count) % LANGUAGES
    scores = rng.standard_normal((count, 2, LANGUAGES)) * [[1], [5]] + 3 * np.arange(LANGUAGES)
    scores[:, 0] += 2 * np.eye(LANGUAGES)[truth]
    return scores, truth


@pytest.mark.parametrize("fit", [fit_backend, fit_offsets])
def test_a_back_end_does_as_well_as_knowing_the_bias(fit):
    backend, (scores, truth) = fit(*trials(1200, 0)), trials(3000, 1)
    best = np.mean((scores[:, 0] - 3 * np.arange(LANGUAGES)).argmax(axis=1) == truth)
    assert np.mean(scores.sum(axis=1).argmax(axis=1) == truth) < best - 0.3
    assert np.mean(apply_backend(scores, backend)[:, 0].argmax(axis=1) == truth) == pytest.approx(best, abs=0.02)
