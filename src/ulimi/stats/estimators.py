"""GMM, MAP and HMM for any array, as scikit-learn estimators. X is (samples, features); float32 is faster.

Nothing else in Ulimi imports this module, so identifying does not wait for scikit-learn to load.
"""

import copy
import functools
import operator
from collections.abc import Iterator, Sequence
from typing import Any, Literal, Self

import numpy as np
from numpy.typing import ArrayLike

from ulimi.common.arrays import Floats, Ints, log_softmax
from ulimi.common.errors import UsageError
from ulimi.runtime.executor import open_executor
from ulimi.stats import em, hmm
from ulimi.stats.mixture import Mixture, Statistics, TopScorer

try:
    from sklearn.base import BaseEstimator, DensityMixin
    from sklearn.exceptions import NotFittedError

    _ESTIMATOR_BASES: tuple[type, ...] = (DensityMixin, BaseEstimator)
    _ERROR_BASES: tuple[type, ...] = (NotFittedError,)
except ImportError:  # the core install lacks scikit-learn, and only its own tools need these
    _ESTIMATOR_BASES = _ERROR_BASES = ()

_SHARD_ROWS = 1 << 15
_RESCUES = 3  # rounds of replacing starved components
_KMEANS_ROWS_PER_COMPONENT, _KMEANS_MIN_ROWS = 200, 20_000


class _NotFittedError(UsageError, *_ERROR_BASES):  # type: ignore[misc]
    """Both Ulimi's error and the one that scikit-learn's tools expect."""


def _checked(X: ArrayLike, columns: int | None = None) -> Floats:
    array = np.asarray(X)
    array = array if array.dtype == np.float32 else array.astype(np.float64, copy=False)
    if array.ndim != 2 or not array.size or array.shape[1] != (columns or array.shape[1]):
        raise UsageError(f"X has shape {array.shape}. Give (samples, {columns or 'features'})")
    if not np.isfinite(array).all():
        raise UsageError("X holds NaN or infinity. Remove those rows")
    return array


class _Estimator(*_ESTIMATOR_BASES):  # type: ignore[misc]  # scikit-learn has no types
    mixture_: Mixture

    def __sklearn_clone__(self) -> Self:
        """An unfitted copy. scikit-learn's own would also forget the fit of the GMM that MAP or HMM starts from."""
        parameters = self.get_params(deep=False)
        return type(self)(**copy.deepcopy(parameters))

    def set_params(self, **params: Any) -> Self:
        """As in scikit-learn, except that the settings of a GMM that is fitted already cannot change."""
        current = self.get_params()
        for name, value in params.items():
            if name not in current:
                raise UsageError(f"{type(self).__name__} has no setting {name}. Use one of {[*current]}")
            if "__" in name and value is not current[name] and value != current[name]:
                raise UsageError(
                    f"{name} would have no effect, since that GMM is not fitted again. To search over GMMs, fit each "
                    "and wrap it in sklearn.frozen.FrozenEstimator"
                )
        return super().set_params(**params)

    @property
    def n_features_in_(self) -> int:
        """The number of columns that X must have."""
        return self._fitted().means.shape[1]

    def _fitted(self) -> Mixture:
        if not hasattr(self, "mixture_"):
            raise _NotFittedError(f"this {type(self).__name__} is not fitted. Call fit first")
        return self.mixture_

    def _input(self, X: ArrayLike) -> Floats:
        return _checked(X, self.n_features_in_)


class _Density(_Estimator):
    @property
    def weights_(self) -> Floats:
        """(components,)"""
        return self.mixture_.weights

    @property
    def means_(self) -> Floats:
        """(components, features)"""
        return self.mixture_.means

    @property
    def covariances_(self) -> Floats:
        """(components, features), or (components, features, features) if they are full."""
        return self.mixture_.variances

    def score_samples(self, X: ArrayLike) -> Floats:
        """Each sample's log-likelihood."""
        return self._fitted().score(self._input(X))

    def score(self, X: ArrayLike, y: object = None) -> float:
        """The mean log-likelihood."""
        return float(self.score_samples(X).mean(dtype=np.float64))

    def predict(self, X: ArrayLike) -> Ints:
        """Each sample's most likely component."""
        return self._fitted().best(self._input(X))

    def predict_proba(self, X: ArrayLike) -> Floats:
        """The posteriors of the components, (samples, components)."""
        return np.exp(log_softmax(self._fitted().joint(self._input(X))))


class GMM(_Density):
    """A Gaussian mixture trained by EM, on all cores unless `n_jobs` says otherwise.

    `init` is "kmeans", "split" (growth from one component) or a `Mixture` to start from. `variance_floor` is a
    share of the data's variance. `log_likelihoods_` has the mean before each pass at the final size.
    """

    def __init__(
        self,
        n_components: int = 1,
        *,
        covariance_type: Literal["diag", "full"] = "diag",
        init: Literal["kmeans", "split"] | Mixture = "kmeans",
        max_iter: int = 100,
        tol: float = 1e-4,
        variance_floor: float = 1e-6,
        random_state: int = 0,
        n_jobs: int | None = None,
    ) -> None:
        self.n_components, self.covariance_type, self.init = n_components, covariance_type, init
        self.max_iter, self.tol, self.variance_floor = max_iter, tol, variance_floor
        self.random_state, self.n_jobs = random_state, n_jobs

    def fit(self, X: ArrayLike, y: object = None) -> Self:
        """Run EM until the mean log-likelihood gains less than `tol`, or for `max_iter` passes. `y` is ignored."""
        frames = _checked(X)
        if not 1 <= self.n_components <= len(frames):
            raise UsageError(f"n_components is {self.n_components}. Give 1 to {len(frames)}, the number of samples")
        if self.max_iter < 1:
            raise UsageError(f"max_iter is {self.max_iter}. Give 1 or more")
        shards = [frames[start : start + _SHARD_ROWS] for start in range(0, len(frames), _SHARD_ROWS)]
        with open_executor(self.n_jobs) as executor:

            def converge(mixture: Mixture, tolerance: float) -> tuple[Mixture, Statistics]:
                history: list[float] = []
                self.log_likelihoods_ = history
                while True:
                    statistics = functools.reduce(operator.add, executor.map(mixture.statistics, shards))
                    mixture = em.maximise(mixture, statistics, self.variance_floor)
                    history.append(statistics.log_likelihood / len(frames))
                    settled = len(history) > 1 and abs(history[-1] - history[-2]) < tolerance
                    if settled or len(history) == self.max_iter:
                        return mixture, statistics

            mixture = self._start(frames)
            for size in em.schedule(self.n_components)[:-1] if self.init == "split" else []:
                mixture = converge(em.split(mixture, size), 0 if size > 1 else np.inf)[0]
            mixture = em.split(mixture, self.n_components)
            for _ in range(_RESCUES):
                self.mixture_, statistics = converge(mixture, self.tol)
                if (mixture := em.rescue(self.mixture_, statistics.counts)) is self.mixture_:
                    break
        self.n_iter_ = len(self.log_likelihoods_)
        return self

    def _start(self, frames: Floats) -> Mixture:
        if isinstance(self.init, Mixture):
            return self.init
        if self.covariance_type not in ("diag", "full") or self.init not in ("kmeans", "split"):
            raise UsageError('covariance_type is "diag" or "full", and init is "kmeans", "split" or a Mixture')
        size = self.n_components if self.init == "kmeans" else 1
        shuffled = np.random.default_rng(self.random_state).permutation(len(frames))
        sample = frames[shuffled[: max(_KMEANS_ROWS_PER_COMPONENT * size, _KMEANS_MIN_ROWS)]]
        return em.from_clusters(sample, size, self.random_state, full=self.covariance_type == "full")


class MAP(_Density):
    """A fitted GMM adapted to new samples. With `top_c`, scoring uses only the UBM's best components."""

    def __init__(
        self, ubm: GMM, *, relevance: float = 16.0, adapt: Sequence[em.Part] = ("means",), top_c: int | None = None
    ) -> None:
        self.ubm, self.relevance, self.adapt, self.top_c = ubm, relevance, adapt, top_c

    def fit(self, X: ArrayLike, y: object = None) -> Self:
        """Move the parts that `adapt` names towards X. The UBM counts as `relevance` samples of each component."""
        if not set(self.adapt) <= {"means", "weights", "variances"}:
            raise UsageError(f'adapt is {self.adapt!r}. Give a list of "means", "weights" and "variances"')
        ubm = self.ubm._fitted()
        self.mixture_ = em.adapt(ubm, ubm.statistics(self.ubm._input(X)), self.relevance, self.adapt)
        return self

    def score_samples(self, X: ArrayLike) -> Floats:
        """Each sample's log-likelihood."""
        if not self.top_c:
            return super().score_samples(X)
        return TopScorer(self.ubm.mixture_, [self._fitted()], self.top_c).score(self._input(X))[:, 0]


class HMM(_Estimator):
    """A fitted GMM as an ergodic HMM with a state for each component. Until `fit`, it scores as the GMM does.

    `fit` trains the start and transition probabilities by Baum-Welch, smoothed by `smoothing` draws from the
    GMM's weights. As in hmmlearn, `lengths` divides X into sequences and `score` is a total.
    """

    def __init__(self, gmm: GMM, *, n_iter: int = 5, smoothing: float = 0.0) -> None:
        self.gmm, self.n_iter, self.smoothing = gmm, n_iter, smoothing

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "log_likelihoods_")

    def _fitted(self) -> Mixture:
        return self.mixture_ if self.__sklearn_is_fitted__() else self.gmm._fitted()

    @property
    def startprob_(self) -> Floats:
        """(states,): the probability of starting in each state."""
        return vars(self).get("_start", self._fitted().weights)

    @startprob_.setter
    def startprob_(self, probabilities: Floats) -> None:
        self._start = probabilities

    @property
    def transmat_(self) -> Floats:
        """(states, states): the probability of moving from each row's state to each column's."""
        return vars(self).get("_transitions", _memoryless_transitions(self._fitted()))

    @transmat_.setter
    def transmat_(self, probabilities: Floats) -> None:
        self._transitions = probabilities

    def _emissions(self, X: ArrayLike, lengths: Sequence[int] | None) -> Iterator[Floats]:
        """Each sequence's log densities, (samples, states)."""
        return (hmm.emissions(self._fitted(), each) for each in _sequences(self._input(X), lengths))

    def fit(self, X: ArrayLike, lengths: Sequence[int] | None = None) -> Self:
        """Run `n_iter` passes of Baum-Welch. `log_likelihoods_` has the total before each."""
        mixture = self.gmm._fitted()
        sequences = _sequences(self.gmm._input(X), lengths)
        start, transitions = mixture.weights, _memoryless_transitions(mixture)
        history = []
        for _ in range(self.n_iter):
            expected = hmm.expectations(mixture, start, transitions, sequences)
            start = hmm.reestimate(expected.starts, mixture.weights, self.smoothing)
            transitions = hmm.reestimate(expected.transitions, mixture.weights, self.smoothing)
            history.append(expected.log_likelihood)
        self.mixture_, self.startprob_, self.transmat_, self.log_likelihoods_ = mixture, start, transitions, history
        return self

    def score_samples(self, X: ArrayLike, lengths: Sequence[int] | None = None) -> Floats:
        """Each sample's log-likelihood, given those before it in its sequence."""
        start, transitions = self.startprob_[None], self.transmat_[None]
        scores = [
            hmm.forward(start, transitions.astype(each.dtype), each[:, None]) for each in self._emissions(X, lengths)
        ]
        return np.concatenate(scores)[:, 0]

    def score(self, X: ArrayLike, lengths: Sequence[int] | None = None) -> float:
        """The total log-likelihood."""
        return float(self.score_samples(X, lengths).sum(dtype=np.float64))

    def predict_proba(self, X: ArrayLike, lengths: Sequence[int] | None = None) -> Floats:
        """The posteriors of the states, (samples, states)."""
        start, transitions = self.startprob_, self.transmat_
        return np.vstack(
            [hmm.forward_backward(start, transitions, [each])[1][:, 0] for each in self._emissions(X, lengths)]
        )

    def decode(self, X: ArrayLike, lengths: Sequence[int] | None = None) -> tuple[float, Ints]:
        """The Viterbi path's log probability, and its states."""
        with np.errstate(divide="ignore"):
            log_start, log_transitions = np.log(self.startprob_), np.log(self.transmat_)
        paths = [hmm.viterbi(log_start, log_transitions, each) for each in self._emissions(X, lengths)]
        return sum(score for score, _ in paths), np.concatenate([states for _, states in paths])

    def predict(self, X: ArrayLike, lengths: Sequence[int] | None = None) -> Ints:
        """Each sample's state on the Viterbi path."""
        return self.decode(X, lengths)[1]


def _memoryless_transitions(mixture: Mixture) -> Floats:
    """The transitions (states, states) with which an HMM equals `mixture`: every row is its weights."""
    return np.tile(mixture.weights, (len(mixture), 1))


def _sequences(frames: Floats, lengths: Sequence[int] | None) -> list[Floats]:
    if lengths is None:
        return [frames]
    if sum(lengths) != len(frames) or min(lengths) < 1:
        raise UsageError(f"lengths must be positive and add up to {len(frames)}, the number of samples")
    return np.split(frames, np.cumsum(lengths)[:-1])
