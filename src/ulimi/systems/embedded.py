"""The thesis's own system (5.1): silence, a language, then silence, trained and decoded as one network."""

from __future__ import annotations

import functools
from dataclasses import dataclass
from typing import TYPE_CHECKING, Literal

import numpy as np
from pydantic import Field

from ulimi.common.arrays import Arrays, Floats, nest, unnest
from ulimi.features.extractors import Cepstra, FeatureExtractor
from ulimi.stats import em, hmm
from ulimi.stats.mixture import Bank, Mixture, Statistics, pack, unpack
from ulimi.systems.base import AverageScorer, Scorer
from ulimi.systems.growth import MixtureSystem, sample_frames

if TYPE_CHECKING:
    from ulimi.dataset.shards import TrainingData


@dataclass(frozen=True)
class _Aligned:
    language: Statistics
    silence: Statistics

    def __add__(self, other: _Aligned) -> _Aligned:
        return _Aligned(self.language + other.language, self.silence + other.silence)


def _align(silence: Mixture, language: Mixture, sequences: list[Floats]) -> _Aligned:
    """The E step of embedded re-estimation: each frame is shared between the language and silence."""
    frames = np.concatenate(sequences)[:, :-1]
    gains = np.split(language.score(frames) - silence.score(frames), np.cumsum([len(each) for each in sequences[:-1]]))
    spoken = np.concatenate([hmm.stretch_posteriors(each) for each in gains if len(each)])
    quiet = spoken < 0.999
    return _Aligned(language.statistics(frames, spoken), silence.statistics(frames[quiet], 1 - spoken[quiet]))


class _Decoder(AverageScorer):
    def __init__(self, silence: Mixture, languages: list[Mixture]) -> None:
        self._silence, self._languages = silence, Bank(languages)

    def totals(self, rows: Floats) -> tuple[Floats, int]:
        frames = rows[:, :-1]
        scores = self._languages.score(frames)
        return hmm.best_stretch(scores - self._silence.score(frames)[:, None]), len(rows)


class Embedded(MixtureSystem):
    type: Literal["embedded"]
    features: Cepstra = Field(default_factory=Cepstra)
    start: Literal["split"] = "split"
    silence_components: int = Field(8, ge=1, le=256)

    @property
    def extractor(self) -> FeatureExtractor:
        return self.features.model_copy(update={"margins": True})

    def _seeds(self, data: TrainingData) -> Arrays:
        """One Gaussian for what the detector calls speech, cloned for each language, and one for the margins."""
        rows = sample_frames(data, self.extractor, pooled=True)[0]
        frames, spoken = rows[:, :-1], rows[:, -1]
        speech = Mixture.unit(frames.shape[1], full=self.covariance == "full")
        speech = em.maximise(speech, speech.statistics(frames, spoken), self.variance_floor)
        silence = Mixture.unit(frames.shape[1])
        silence = em.maximise(silence, silence.statistics(frames, 1.0001 - spoken), self.variance_floor)
        return pack([speech] * len(data.languages)) | nest("silence", pack([silence]))

    def _stage(self, data: TrainingData, before: Arrays, size: int) -> Arrays:
        before = before or self._seeds(data)
        silence = em.split(unpack(unnest("silence", before))[0], min(size, self.silence_components))

        def one_pass(languages: list[Mixture]) -> list[Statistics]:
            nonlocal silence
            aligned = data.totals(functools.partial(_align, silence), self.extractor, languages)
            quiet = sum((each.silence for each in aligned[1:]), aligned[0].silence)
            if quiet.counts.sum() > em.STARVED_FRAMES * len(silence):
                silence = em.maximise(silence, quiet, self.variance_floor)
            return [each.language for each in aligned]

        languages = [em.split(mixture, size) for mixture in unpack(before)]
        languages = em.refine(languages, one_pass, self.iterations, self.variance_floor, self.tolerance)
        return pack(languages) | nest("silence", pack([silence]))

    def fit(self, data: TrainingData) -> Arrays:
        arrays: Arrays = {}
        for size, used, key in self.stages(data, "Embedded re-estimation"):
            compute = functools.partial(self._stage, used, arrays, size)
            arrays = used.stage((self.type, self.silence_components, key), compute)
        return arrays

    def scorer(self, arrays: Arrays) -> Scorer:
        return _Decoder(unpack(unnest("silence", arrays))[0], unpack(arrays))
