import numpy as np
import pytest
from conftest import TEST, TRAIN, run

import ulimi
from ulimi.common.errors import CorpusError
from ulimi.recipes import Recipe
from ulimi.stats.ivector import centred_statistics
from ulimi.stats.mixture import Mixture
from ulimi.systems import supervector
from ulimi.systems.fisher import fisher_vectors


def recipe(**system):
    return Recipe(systems=[{"components": 16, **system}], telephone=False, folds=0)


def test_a_fisher_vector_follows_the_gradient_of_the_log_likelihood():
    rng = np.random.default_rng(0)
    ubm = Mixture(np.array([0.4, 0.6]), rng.normal(size=(2, 3)), rng.uniform(0.5, 2, (2, 3)))
    frames = rng.normal(size=(50, 3))

    def log_likelihood(step):
        return Mixture(ubm.weights, ubm.means + step * ubm.deviations, ubm.variances).score(frames).sum()

    steps = 1e-4 * np.eye(6).reshape(6, 2, 3)
    gradient = np.array([log_likelihood(step) - log_likelihood(-step) for step in steps]) / 2e-4
    scaled = gradient / np.sqrt(ubm.statistics(frames).counts + 2).repeat(3)
    expected = np.sign(scaled) * np.sqrt(np.abs(scaled) / np.abs(scaled).mean())
    np.testing.assert_allclose(fisher_vectors(centred_statistics(ubm, frames)[None], 2)[0], expected, atol=1e-3)


def test_unlike_kinds_of_features_train_together_and_info_lists_them(tmp_path):
    kinds = [{"kind": "SDC"}, {"window_ms": 40}, {"type": "contours"}]
    model = ulimi.train(TRAIN, recipe(type="fisher", features=kinds), settings=["features.1.cepstra=7"])
    assert [model.ensemble.to_arrays()[f"0.ubm{n}.means"].shape for n in range(3)] == [
        (1, 16, 56),
        (1, 16, 16),
        (1, 16, 17),
    ]
    assert model.evaluate(TEST).accuracy >= 5 / 6
    model.save(tmp_path / "model.ulimi")
    assert "features.2: type=contours" in " ".join(run("info", tmp_path / "model.ulimi").stdout.split())


def test_too_little_speech_for_the_ubms_is_refused():
    with pytest.raises(CorpusError, match="--set components="):
        ulimi.train(TRAIN, recipe(type="fisher", components=2048))


def test_a_corpus_too_large_for_the_regression_is_thinned(monkeypatch):
    seen, fit = [], supervector.ridge_classifier
    monkeypatch.setattr(supervector, "_MOST_VECTORS", 12)
    monkeypatch.setattr(supervector, "ridge_classifier", lambda *given: seen.append(given[1]) or fit(*given))
    assert ulimi.train(TRAIN, recipe(type="supervector")).evaluate(TEST).accuracy >= 4 / 6
    assert len(seen[0]) <= 12 < len(ulimi.read_corpus(TRAIN).clips)
    assert set(seen[0]) == {0, 1, 2}
