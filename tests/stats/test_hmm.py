import itertools

import numpy as np
import pytest
from hmmlearn.hmm import GaussianHMM

from ulimi import GMM, HMM
from ulimi.decision.turns import best_states
from ulimi.stats import hmm, ngram
from ulimi.stats.ivector import Subspace

LENGTHS = [120, 1, 300, 79]


@pytest.fixture
def rng():
    return np.random.default_rng(0)


@pytest.fixture
def X(rng):
    return rng.normal(0, 2, (3, 2))[np.cumsum(rng.random(500) < 0.2) % 3] + rng.normal(size=(500, 2))


def test_a_fresh_hmm_scores_as_its_gmm(X):
    gmm = GMM(5).fit(X)
    np.testing.assert_allclose(HMM(gmm).score_samples(X, LENGTHS), gmm.score_samples(X), rtol=1e-10)


def test_baum_welch_forward_backward_and_viterbi_equal_hmmlearn(X):
    gmm = GMM(4).fit(X)
    ours, theirs = HMM(gmm, n_iter=5), GaussianHMM(4, "diag", n_iter=5, tol=0, params="st", init_params="")
    theirs.startprob_, theirs.transmat_ = ours.startprob_, ours.transmat_
    theirs.means_, theirs.covars_ = gmm.means_, gmm.covariances_
    ours.fit(X, LENGTHS)
    theirs.fit(X, LENGTHS)
    np.testing.assert_allclose(ours.transmat_, theirs.transmat_, atol=1e-8)
    np.testing.assert_allclose(ours.startprob_, theirs.startprob_, atol=1e-8)
    np.testing.assert_allclose(ours.log_likelihoods_, theirs.monitor_.history)
    np.testing.assert_allclose(ours.predict_proba(X, LENGTHS), theirs.predict_proba(X, LENGTHS), atol=1e-8)
    assert ours.score(X, LENGTHS) == pytest.approx(theirs.score(X, LENGTHS))
    assert ours.decode(X, LENGTHS)[0] == pytest.approx(theirs.decode(X, LENGTHS)[0])
    np.testing.assert_array_equal(ours.predict(X, LENGTHS), theirs.predict(X, LENGTHS))


def test_silence_language_silence_equals_trying_every_path(rng):
    gains = rng.normal(size=9)
    paths = {(i, j): gains[i:j].sum() for i in range(9) for j in range(i + 1, 10)}
    inside = [sum(np.exp(score) for (i, j), score in paths.items() if i <= t < j) for t in range(9)]
    assert hmm.best_stretch(gains) == pytest.approx(max(paths.values()))
    np.testing.assert_allclose(hmm.stretch_posteriors(gains), inside / np.exp([*paths.values()]).sum())


@pytest.mark.parametrize("seed", range(5))
def test_units_with_a_minimum_duration_equal_trying_every_path(seed):
    emissions = np.random.default_rng(seed).normal(size=(8, 3))
    paths = [p for p in itertools.product(range(3), repeat=8) if min(len([*r]) for _, r in itertools.groupby(p)) >= 2]
    best = max(paths, key=lambda path: emissions[range(8), path].sum())
    assert hmm.decode_units(emissions, 2).tolist() == [unit for unit, _ in itertools.groupby(best)]


def test_the_timeline_equals_general_viterbi(rng):
    logs = rng.uniform(-5, 0, (60, 4))
    np.testing.assert_array_equal(best_states(logs, 2), hmm.viterbi(np.zeros(4), -2 * (1 - np.eye(4)), logs)[1])


def test_bigrams_are_interpolated_and_sum_to_one():
    table = np.exp(ngram.interpolate(ngram.count_pairs([np.array([0, 1, 0, 1, 1]), np.array([0])], 3)))
    np.testing.assert_allclose(table.sum(axis=1), 1)
    assert table[0, 1] == pytest.approx(0.666 + 0.333 * 3 / 4 + 0.001 / 3)


def test_ivectors_follow_their_formula_and_em_finds_the_subspace(rng):
    truth, counts = rng.normal(0, 0.5, (6, 4, 2)), rng.uniform(5, 30, (400, 6, 1))
    offsets = (
        counts * np.einsum("kdr,nr->nkd", truth, rng.normal(size=(400, 2))) + rng.normal(size=(400, 6, 4)) * counts**0.5
    )
    statistics, subspace = np.concatenate([counts, offsets], axis=2).astype("f4"), Subspace.random(6, 4, 2, 0)
    for _ in range(10):
        subspace = subspace.maximise(subspace.moments(statistics[:100]) + subspace.moments(statistics[100:]))
    T, truth = subspace.matrix.reshape(-1, 2), truth.reshape(-1, 2)
    expected = np.linalg.solve(np.eye(2) + T.T @ (np.repeat(counts[0], 4, axis=0) * T), T.T @ offsets[0].ravel())
    np.testing.assert_allclose(subspace.vectors(statistics[:1])[0], expected, rtol=1e-3)
    assert np.linalg.norm(T @ T.T - truth @ truth.T) < 0.2 * np.linalg.norm(truth @ truth.T)
