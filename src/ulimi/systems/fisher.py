"""Fisher vectors (Perronnin, Sánchez and Mensink, 2010) of several kinds of features, under one ridge regression.

Each kind has its own UBM. A recording's vector says how it would move every mean of those.
"""

from __future__ import annotations

import functools
from typing import TYPE_CHECKING, Literal

import numpy as np
from numpy.typing import NDArray
from pydantic import Field

from ulimi.common.arrays import Arrays, Floats, nest, unnest
from ulimi.features.extractors import Cepstra, SideBySide
from ulimi.runtime.progress import track
from ulimi.stats import em
from ulimi.stats.gaussian import project, unit_length
from ulimi.stats.ivector import centred_statistics
from ulimi.stats.mixture import Mixture, Statistics, pack, unpack
from ulimi.systems.base import Frames, Scorer, System, TrialScores
from ulimi.systems.growth import require_speech, sample_frames
from ulimi.systems.supervector import fit_classifier

if TYPE_CHECKING:
    from ulimi.dataset.shards import TrainingData

_FRAMES_PER_COMPONENT, _LEAST_FRAMES = 300, 20_000  # that a UBM is trained on; more gains nothing
_ITERATIONS = 3
_BYTE_SCALE = 32  # the regression holds its vectors as bytes, and hardly any value is four times their RMS


def fisher_vectors(statistics: Floats, relevance: float) -> Floats:
    """(recordings, components * dimensions) with a root mean square of one, from stacked `centred_statistics`.

    Dividing by the root of each count evens out the noise in the sums, and `relevance` frames more keep a rare
    component small. The signed square root then stops one repeated sound from outweighing the rest.
    """
    gradients = (statistics[..., 1:] / np.sqrt(statistics[..., :1] + relevance)).reshape(len(statistics), -1)
    return unit_length(np.copysign(np.sqrt(np.abs(gradients)), gradients))


def _columns(rows: Floats, widths: list[int]) -> list[Floats]:
    return np.split(rows, np.cumsum(widths[:-1], dtype=int), axis=-1)


def _gather(frames: Floats, mixtures: list[Mixture]) -> list[Statistics]:
    return [mixture.statistics(frames) for mixture in mixtures]


def _train_ubm(components: int, temperature: float, frames: Floats) -> Mixture:
    mixture = Mixture.unit(frames.shape[1])
    for size in em.schedule(components):
        some = frames[:: max(len(frames) // max(_FRAMES_PER_COMPONENT * size, _LEAST_FRAMES), 1)]
        [mixture] = em.refine([em.split(mixture, size)], functools.partial(_gather, some), _ITERATIONS)
    return mixture.tempered(temperature)


class _Vectoriser:
    """From the frames of `SideBySide` features to statistics that add up, and from those to one vector."""

    def __init__(self, ubms: list[Mixture], relevance: float) -> None:
        self._ubms, self._relevance = ubms, relevance
        self._widths = [ubm.means.shape[1] for ubm in ubms]

    def evidence(self, rows: Floats) -> Floats:
        return np.hstack(list(map(centred_statistics, self._ubms, _columns(rows, self._widths)))).ravel()

    def vectors(self, evidence: Floats) -> Floats:
        """(trials, length), with a root mean square of one. Each kind of features has an equal share of that."""
        stacked = evidence.reshape(len(evidence), len(self._ubms[0]), -1)
        mean_width = sum(self._widths) / len(self._widths)
        parts = zip(_columns(stacked, [1 + width for width in self._widths]), self._widths, strict=True)
        return np.hstack([fisher_vectors(own, self._relevance) * (mean_width / width) ** 0.5 for own, width in parts])

    def __call__(self, sequences: list[Floats]) -> NDArray[np.int8]:
        scaled = (self.vectors(self.evidence(rows)[None]) * _BYTE_SCALE for rows in sequences)
        return np.concatenate([each.round().clip(-127, 127).astype(np.int8) for each in scaled])


class _FisherScorer(_Vectoriser):
    def __init__(self, ubms: list[Mixture], relevance: float, classifier: Floats) -> None:
        super().__init__(ubms, relevance)
        self._classifier = classifier

    def score(self, evidence: Floats) -> TrialScores:
        scores = project(self.vectors(evidence), self._classifier)[:, None]
        return TrialScores(scores, scores)


class Fisher(System):
    type: Literal["fisher"]
    features: tuple[Frames, ...] = Field(default_factory=lambda: (Cepstra(),), min_length=1, max_length=32)
    components: int = Field(256, ge=1, le=2048)
    """Of each UBM."""
    ubm_seconds: float = Field(900.0, gt=0)
    """The most speech of one language that the UBMs' frames are drawn from."""
    temperature: float = Field(2.0, ge=1, le=10)
    """Above 1, a frame is shared among more components, which makes a short recording's vector less noisy."""
    relevance: float = Field(2.0, gt=0)
    ridge: float = Field(0.3, gt=0)

    @property
    def extractor(self) -> SideBySide:
        return SideBySide(parts=self.features)

    def check(self, data: TrainingData) -> None:
        require_speech(self.components, float(np.minimum(data.seconds(), self.ubm_seconds).sum()), "the corpus")

    def _train_ubms(self, data: TrainingData) -> Arrays:
        original = data.seconds().sum() / sum(example.seconds for example in data.examples)
        wanted = max(_FRAMES_PER_COMPONENT * self.components, _LEAST_FRAMES)
        [frames] = sample_frames(data, self.extractor, pooled=True, size=round(wanted * original))
        kinds = _columns(frames, [part.of_noise().shape[1] for part in self.features])
        train = functools.partial(_train_ubm, self.components, self.temperature)
        ubms = track(data.executor.map(train, kinds), "Training UBMs", len(kinds))
        return {name: array for n, ubm in enumerate(ubms) for name, array in nest(f"ubm{n}", pack([ubm])).items()}

    def _ubms(self, arrays: Arrays) -> list[Mixture]:
        return [unpack(unnest(f"ubm{number}", arrays))[0] for number in range(len(self.features))]

    def fit(self, data: TrainingData) -> Arrays:
        pooled = data.unlabelled.thinned(self.ubm_seconds)
        arrays = pooled.stage(self.model_dump(exclude={"relevance", "ridge"}), lambda: self._train_ubms(pooled))
        ubms = self._ubms(arrays)
        length = sum(ubm.means.size for ubm in ubms)
        # `ridge` is for vectors of unit length, as in the supervector system.
        ridge = self.ridge * length * _BYTE_SCALE**2
        classifier = fit_classifier(data, self.extractor, _Vectoriser(ubms, self.relevance), np.int8, length, ridge)
        classifier[:, :-1] *= _BYTE_SCALE
        return arrays | {"classifier": classifier / np.float32(_BYTE_SCALE * length**0.5)}

    def scorer(self, arrays: Arrays) -> Scorer:
        return _FisherScorer(self._ubms(arrays), self.relevance, arrays["classifier"])
