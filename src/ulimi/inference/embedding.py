"""One vector for a recording, in which languages lie apart and voices and microphones count for little."""

from collections.abc import Sequence

import numpy as np

from ulimi.audio.channels import distinct_channels
from ulimi.audio.decode import Audio
from ulimi.common.arrays import Arrays, Floats, unnest
from ulimi.encoders.base import Embedding
from ulimi.inference.ensemble import Ensemble, Evidence, pooled
from ulimi.stats.gaussian import project
from ulimi.systems.encoder.classifier import class_means
from ulimi.systems.encoder.system import EncoderSystem
from ulimi.vad.parts import scored_windows
from ulimi.vad.windows import windows_of

_WHITENING_POWER = 0.35
"""At 0, a family with many known languages outweighs the rest. At 0.5 every axis counts alike, noisy ones included."""
_WHITENING_FLOOR = 0.02  # of the mean singular value


def unit_norm(vectors: Floats) -> Floats:
    """Each row scaled to a length of one, so that a dot product is a cosine. Zero stays zero."""
    return vectors / np.maximum(np.linalg.norm(vectors, axis=-1, keepdims=True), np.finfo(np.float32).tiny)


def probability_vectors(logs: Floats) -> Floats:
    """Vectors from log probabilities (..., languages), for a model that has no encoder."""
    return unit_norm(logs - logs.mean(axis=-1, keepdims=True)).astype(np.float32)


class _ClassifierSpace:
    """Some encoder systems' classifier scores for their trained languages: summed, centred and partly whitened.

    A classifier discounts whatever varies within a language, and a language that it lacks still has a steady pattern
    of scores toward those that it has.
    """

    def __init__(self, systems: dict[int, Arrays]) -> None:
        self._systems = systems
        self._trained = np.logical_and.reduce([arrays["counts"] > 0 for arrays in systems.values()])
        by_system = [project(class_means(arrays), arrays["classifier"]) for arrays in systems.values()]
        mean_scores = np.array(by_system, np.float64).sum(axis=0)[np.ix_(self._trained, self._trained)]
        self._centre = mean_scores.mean(axis=0)
        _, spreads, axes = np.linalg.svd(mean_scores - self._centre)
        spreads, axes = spreads[:-1], axes[:-1]  # centring leaves the last axis empty
        self._whitening = (axes.T * (spreads + _WHITENING_FLOOR * spreads.mean()) ** -_WHITENING_POWER) @ axes

    def position(self, evidence: Evidence) -> Floats:
        """(trained languages,)"""
        scores = []
        for number, arrays in self._systems.items():
            sums = Embedding.unpack(evidence.statistics[number], arrays["replies"].shape[1])
            standardised = (sums.vector / sums.speech_steps - arrays["centre"]) / arrays["scale"]
            scores.append(project(standardised, arrays["classifier"]))
        return (np.sum(scores, axis=0)[self._trained] - self._centre) @ self._whitening


class Embedder:
    """Makes vectors from an ensemble's first `stage` systems: from their encoders, or else their probabilities."""

    def __init__(self, ensemble: Ensemble, stage: int) -> None:
        self.ensemble, self.stage = ensemble, stage
        encoders = {
            number: unnest(str(number), ensemble.arrays)
            for number, system in enumerate(ensemble.recipe.systems[:stage])
            if isinstance(system, EncoderSystem)
        }
        self._space = _ClassifierSpace(encoders) if encoders else None

    def vector(self, evidence: Sequence[Evidence]) -> Floats:
        """float32, of length one, for evidence that is all of this stage."""
        if self._space:
            [total] = pooled(evidence)
            return unit_norm(self._space.position(total)).astype(np.float32)
        logs, _ = self.ensemble.score(evidence)
        return probability_vectors(logs)

    def embed(self, audio: Audio) -> Floats | None:
        """The vector of all the speech, on every channel. None if there is none."""
        recipe, total = self.ensemble.recipe, list[Evidence]()
        for _, window in windows_of(audio, distinct_channels(audio), recipe.speech):
            for part in scored_windows(window, recipe.split_seconds):
                total = pooled([*total, self.ensemble.extract(part, [self.stage])])
        return self.vector(total) if total else None
