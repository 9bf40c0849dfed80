"""GMM, MAP and HMM for any array, with scikit-learn's habits. Rows are samples; float32 input is faster."""

import functools
import inspect
import operator
from collections.abc import Sequence
from typing import Any, Literal, Self

import numpy as np
from numpy.typing import ArrayLike

from ulimi.common.arrays import Floats, Ints, log_softmax
from ulimi.common.errors import UsageError
from ulimi.runtime.executor import open_executor
from ulimi.stats import em, hmm
from ulimi.stats.mixture import Mixture, Statistics, TopScorer

_SHARD_ROWS = 1 << 15
_RESCUES = 3


def _checked(X: ArrayLike, columns: int | None = None) -> Floats:
    array = np.asarray(X)
    array = array if array.dtype == np.float32 else array.astype(np.float64, copy=False)
    if array.ndim != 2 or not array.size or array.shape[1] != (columns or array.shape[1]):
        raise UsageError(f"X has shape {array.shape}. Give (samples, {columns or 'features'})")
    if not np.isfinite(array).all():
        raise UsageError("X holds NaN or infinity. Remove those rows")
    return array


class _Estimator:
    mixture_: Mixture

    def get_params(self, deep: bool = True) -> dict[str, Any]:
        return {name: getattr(self, name) for name in inspect.signature(type(self)).parameters}

    def set_params(self, **params: Any) -> Self:
        if unknown := params.keys() - self.get_params().keys():
            raise UsageError(f"{type(self).__name__} has no setting {min(unknown)}. Use one of {[*self.get_params()]}")
        vars(self).update(params)
        return self

    def __sklearn_tags__(self) -> Any:
        from sklearn.utils import Tags, TargetTags

        return Tags("density_estimator", TargetTags(required=False))

    def __sklearn_clone__(self) -> Self:
        return type(self)(**self.get_params())  # a GMM that MAP or HMM starts from stays fitted

    def _fitted(self) -> Mixture:
        if not hasattr(self, "mixture_"):
            raise UsageError(f"this {type(self).__name__} is not fitted. Call fit first")
        return self.mixture_

    def _input(self, X: ArrayLike) -> Floats:
        return _checked(X, self._fitted().means.shape[1])


class _Density(_Estimator):
    @property
    def weights_(self) -> Floats:
        return self.mixture_.weights

    @property
    def means_(self) -> Floats:
        return self.mixture_.means

    @property
    def covariances_(self) -> Floats:
        return self.mixture_.variances

    def score_samples(self, X: ArrayLike) -> Floats:
        """Each sample's log-likelihood."""
        return self._fitted().score(self._input(X))

    def score(self, X: ArrayLike, y: object = None) -> float:
        """The mean log-likelihood."""
        return float(self.score_samples(X).mean(dtype=np.float64))

    def predict(self, X: ArrayLike) -> Ints:
        return self._fitted().best(self._input(X))

    def predict_proba(self, X: ArrayLike) -> Floats:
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
        sample = frames[np.random.default_rng(self.random_state).permutation(len(frames))[: max(200 * size, 20_000)]]
        return em.from_clusters(sample, size, self.random_state, full=self.covariance_type == "full")


class MAP(_Density):
    """A fitted GMM adapted to new samples. With `top_c`, scoring uses only the UBM's best components."""

    def __init__(
        self, ubm: GMM, *, relevance: float = 16.0, adapt: Sequence[em.Part] = ("means",), top_c: int | None = None
    ) -> None:
        self.ubm, self.relevance, self.adapt, self.top_c = ubm, relevance, adapt, top_c

    def fit(self, X: ArrayLike, y: object = None) -> Self:
        if not set(self.adapt) <= {"means", "weights", "variances"}:
            raise UsageError(f'adapt is {self.adapt!r}. Give a list of "means", "weights" and "variances"')
        ubm = self.ubm._fitted()
        self.mixture_ = em.adapt(ubm, ubm.statistics(self.ubm._input(X)), self.relevance, self.adapt)
        return self

    def score_samples(self, X: ArrayLike) -> Floats:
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
        self._convert()

    def _convert(self) -> None:
        self.mixture_ = self.gmm._fitted()
        self.startprob_ = self.mixture_.weights
        self.transmat_ = np.tile(self.startprob_, (len(self.mixture_), 1))

    def _sequences(self, X: ArrayLike, lengths: Sequence[int] | None) -> list[Floats]:
        frames = self._input(X)
        if lengths is not None and (sum(lengths) != len(frames) or min(lengths) < 1):
            raise UsageError(f"lengths must be positive and add up to {len(frames)}, the number of samples")
        return [frames] if lengths is None else np.split(frames, np.cumsum(lengths)[:-1])

    def fit(self, X: ArrayLike, lengths: Sequence[int] | None = None) -> Self:
        self._convert()
        sequences, weights = self._sequences(X, lengths), self.mixture_.weights
        self.log_likelihoods_ = []
        for _ in range(self.n_iter):
            expected = hmm.expectations(self.mixture_, self.startprob_, self.transmat_, sequences)
            self.startprob_ = hmm.reestimate(expected.starts, weights, self.smoothing)
            self.transmat_ = hmm.reestimate(expected.transitions, weights, self.smoothing)
            self.log_likelihoods_.append(expected.log_likelihood)
        return self

    def score_samples(self, X: ArrayLike, lengths: Sequence[int] | None = None) -> Floats:
        """Each sample's log-likelihood, given those before it in its sequence."""
        start, moves = self.startprob_[None], self.transmat_[None]
        emitted = (hmm.emissions(self.mixture_, sequence)[:, None] for sequence in self._sequences(X, lengths))
        return np.concatenate([hmm.forward(start, moves.astype(each.dtype), each)[:, 0] for each in emitted])

    def score(self, X: ArrayLike, lengths: Sequence[int] | None = None) -> float:
        return float(self.score_samples(X, lengths).sum(dtype=np.float64))

    def predict_proba(self, X: ArrayLike, lengths: Sequence[int] | None = None) -> Floats:
        """Each sample's state posteriors."""
        emitted = (hmm.emissions(self.mixture_, sequence) for sequence in self._sequences(X, lengths))
        return np.vstack([hmm.forward_backward(self.startprob_, self.transmat_, [each])[1][:, 0] for each in emitted])

    def decode(self, X: ArrayLike, lengths: Sequence[int] | None = None) -> tuple[float, Ints]:
        """The Viterbi path's log probability, and its states."""
        with np.errstate(divide="ignore"):
            logs = np.log(self.startprob_), np.log(self.transmat_)
        paths = [hmm.viterbi(*logs, hmm.emissions(self.mixture_, each)) for each in self._sequences(X, lengths)]
        return sum(score for score, _ in paths), np.concatenate([states for _, states in paths])

    def predict(self, X: ArrayLike, lengths: Sequence[int] | None = None) -> Ints:
        return self.decode(X, lengths)[1]
