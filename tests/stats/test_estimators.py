import pickle

import numpy as np
import pytest
from sklearn.base import BaseEstimator, clone
from sklearn.exceptions import NotFittedError
from sklearn.frozen import FrozenEstimator
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.validation import check_is_fitted

from ulimi import GMM, HMM, MAP
from ulimi.common.errors import UsageError

RNG = np.random.default_rng(0)
# Four clusters, each visited in runs of about five samples.
X = RNG.normal(0, 5, (4, 3))[np.cumsum(RNG.random(1200) < 0.2) % 4] + RNG.normal(size=(1200, 3))


@pytest.fixture(scope="module")
def gmm():
    return GMM(4).fit(X)


@pytest.fixture(params=["GMM", "MAP", "HMM"])
def estimator(request, gmm):
    return {"GMM": GMM(4, max_iter=5), "MAP": MAP(gmm, relevance=4), "HMM": HMM(gmm, n_iter=2)}[request.param]


def test_a_clone_is_unfitted_and_fits_to_the_same_model(estimator):
    assert isinstance(estimator, BaseEstimator)
    check_is_fitted(estimator.fit(X))
    copy = clone(estimator)
    with pytest.raises(NotFittedError):
        check_is_fitted(copy)
    copy.set_params(**copy.get_params())
    assert copy.fit(X).score(X) == estimator.score(X) == pickle.loads(pickle.dumps(estimator)).score(X)


def test_each_ends_a_pipeline(estimator):
    assert make_pipeline(StandardScaler(), estimator).fit(X).predict(X).shape == (len(X),)


def best(estimator, name, values, samples=X):
    return GridSearchCV(estimator, {name: values}, cv=2, error_score="raise").fit(samples).best_params_[name]


def test_a_grid_search_finds_the_better_setting(gmm):
    assert best(GMM(covariance_type="full"), "n_components", [1, 4]) == 4
    assert best(MAP(gmm), "relevance", [1e6, 1], X + 1) == 1
    assert best(HMM(gmm), "n_iter", [0, 3]) == 3


def test_a_search_over_the_starting_gmm_needs_fitted_ones(gmm):
    with pytest.raises(UsageError, match="FrozenEstimator"):
        best(MAP(gmm), "ubm__n_components", [1, 2])
    assert best(MAP(gmm), "ubm", [FrozenEstimator(GMM(1).fit(X)), FrozenEstimator(gmm)]).n_components == 4


def test_an_unfitted_hmm_follows_its_gmm(gmm):
    other = GMM(2).fit(X)
    np.testing.assert_allclose(HMM(gmm).set_params(gmm=other).score_samples(X), other.score_samples(X))


def test_bad_input_names_the_cause():
    with pytest.raises(UsageError, match="n_components"):
        GMM(9).fit(np.ones((3, 2)))
    with pytest.raises(UsageError, match="NaN"):
        GMM().fit([[np.nan]])
    with pytest.raises(UsageError, match="not fitted"):
        GMM().score([[1]])
    with pytest.raises(NotFittedError):
        HMM(GMM()).fit([[1]])
    with pytest.raises(UsageError, match="no setting"):
        GMM().set_params(components=2)
