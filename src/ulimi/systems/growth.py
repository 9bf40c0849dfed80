"""Growing mixtures on training data, one cached stage at a time."""

from __future__ import annotations

import functools
from collections.abc import Iterator
from typing import TYPE_CHECKING, Literal

import numpy as np
from pydantic import Field

from ulimi.common.arrays import Arrays, Floats
from ulimi.common.errors import CorpusError
from ulimi.features.extractors import FeatureExtractor
from ulimi.runtime.progress import track
from ulimi.stats import em
from ulimi.stats.mixture import Mixture, Statistics, pack, unpack
from ulimi.systems.base import FrameSystem

if TYPE_CHECKING:
    from ulimi.dataset.shards import TrainingData

FRAMES_PER_SECOND = 100
MIN_FRAMES = 20
"""For each diagonal component. A full covariance needs three times as many."""
_SAMPLE_FRAMES = 30_000
_GROWTH_FRAMES = 60  # for each final component: the least that `growth_seconds` can leave


def gather(mixture: Mixture, sequences: list[Floats]) -> Statistics:
    return mixture.statistics(np.concatenate(sequences))


def _every(stride: int, sequences: list[Floats]) -> list[Floats]:
    return [np.concatenate(sequences)[::stride].copy()]


def sample_frames(
    data: TrainingData, extractor: FeatureExtractor, *, pooled: bool, size: int = _SAMPLE_FRAMES
) -> list[Floats]:
    """About `size` evenly spread frames: of each language or, `pooled`, of all."""
    seconds = np.full(len(data.languages), data.seconds().sum()) if pooled else data.seconds()
    samples = data.totals(_every, extractor, [max(int(each * FRAMES_PER_SECOND / size), 1) for each in seconds])
    frames = [np.concatenate(parts) for parts in samples]
    return [np.concatenate(frames)] if pooled else frames


def dimensions(data: TrainingData, extractor: FeatureExtractor) -> int:
    first = next(data.examples)
    return data.part(lambda example: example is first).total(functools.partial(_every, 1 << 30), extractor)[0].shape[1]


def require_speech(components: int, seconds: float, whose: str, *, full: bool = False) -> None:
    most = int(seconds * FRAMES_PER_SECOND / (MIN_FRAMES * (3 if full else 1)))
    if components > most:
        raise CorpusError(
            f"{whose} has {seconds:.0f} s of speech, too little for {components} components. "
            f"Add audio, or use --set components={1 << max(most, 1).bit_length() - 1}"
        )


class MixtureSystem(FrameSystem):
    """The settings of every system that is built on Gaussian mixtures."""

    components: int = Field(64, ge=1, le=8192)
    covariance: Literal["diagonal", "full"] = "diagonal"
    start: Literal["split", "kmeans"] = "split"
    step: int = Field(0, ge=0)
    """The most components that one split adds. 0 doubles; the thesis has 16."""
    iterations: int = Field(4, ge=1, le=200)
    """EM passes at each size."""
    tolerance: float = Field(0.0, ge=0)
    """If above 0, EM goes on after `iterations` passes until one gains less log-likelihood than this for a frame."""
    growth_seconds: float = Field(0.0, ge=0)
    """If above 0, the sizes before the last are trained on about this much of each language. The last has it all."""
    variance_floor: float = Field(em.VARIANCE_FLOOR, gt=0, le=1)

    def require(self, seconds: float, whose: str) -> None:
        require_speech(self.components, seconds, whose, full=self.covariance == "full")

    def check(self, data: TrainingData) -> None:
        seconds = data.seconds()
        self.require(float(seconds.min()), data.languages[seconds.argmin()])

    def stage_key(self, size: int) -> object:
        """Settings that differ only in their final size share the stages on the way."""
        return (
            self.features,
            self.covariance,
            self.start,
            self.iterations,
            self.tolerance,
            self.variance_floor,
            em.schedule(size, self.step),
        )

    def stages(self, data: TrainingData, description: str) -> Iterator[tuple[int, TrainingData, object]]:
        """Each size on the way, the data that trains it, and its key for that data's `stage`."""
        sizes = [self.components] if self.start == "kmeans" else em.schedule(self.components, self.step)
        sample = data
        if self.growth_seconds:
            sample = data.thinned(max(self.growth_seconds, self.components * _GROWTH_FRAMES / FRAMES_PER_SECOND))
        for size in track(sizes, description, len(sizes)):
            yield size, data if size == self.components else sample, (sample.key, self.stage_key(size))

    def grow(self, data: TrainingData, *, pooled: bool = False) -> list[Mixture]:
        """A mixture for each language or, `pooled`, one for all."""
        full, extractor = self.covariance == "full", self.extractor

        def one_pass(data: TrainingData, mixtures: list[Mixture]) -> list[Statistics]:
            if pooled:
                return [data.total(functools.partial(gather, mixtures[0]), extractor)]
            return data.totals(gather, extractor, mixtures)

        def stage(data: TrainingData, mixtures: list[Mixture], size: int) -> Arrays:
            if self.start == "kmeans":
                samples = sample_frames(data, extractor, pooled=pooled, size=max(_SAMPLE_FRAMES // 3, 40 * size))
                # A fold may have fewer frames than components, and splitting makes up the number.
                mixtures = [em.from_clusters(each, min(size, len(each)), data.seed, full=full) for each in samples]
            elif not mixtures:
                mixtures = [Mixture.unit(dimensions(data, extractor), full=full)] * (
                    1 if pooled else len(data.languages)
                )
            mixtures = [em.split(mixture, size) for mixture in mixtures]
            passes, gather_all = self.iterations if size > 1 else 1, functools.partial(one_pass, data)
            return pack(em.refine(mixtures, gather_all, passes, self.variance_floor, self.tolerance))

        mixtures: list[Mixture] = []
        for size, used, key in self.stages(data, "Growing mixtures"):
            mixtures = unpack(used.stage((pooled, key), functools.partial(stage, used, mixtures, size)))
        return mixtures


class BackgroundSystem(MixtureSystem):
    """A system that starts from a universal background model, trained on all languages together."""

    components: int = Field(256, ge=1, le=8192)
    ubm_seconds: float = Field(900.0, gt=0)
    """The most speech that one language gives to the UBM, so that none shapes it by volume."""

    def check(self, data: TrainingData) -> None:
        self.require(float(np.minimum(data.seconds(), self.ubm_seconds).sum()), "the corpus")

    def background(self, data: TrainingData) -> Mixture:
        return self.grow(data.unlabelled.thinned(self.ubm_seconds), pooled=True)[0]
