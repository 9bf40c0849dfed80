"""One vector for a recording, in which languages lie apart and voices and microphones count for little."""

from collections import defaultdict
from collections.abc import Sequence

import numpy as np

from ulimi.audio.channels import distinct_channels
from ulimi.audio.decode import Audio
from ulimi.common.arrays import Floats
from ulimi.common.errors import AudioError
from ulimi.inference.ensemble import Ensemble, Evidence, pooled
from ulimi.stats.gaussian import project
from ulimi.systems.encoder.classifier import EncoderClassifier
from ulimi.systems.encoder.trained import TrainedEncoder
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

    def __init__(self, classifiers: dict[int, EncoderClassifier]) -> None:
        self._classifiers = classifiers
        self._trained = np.logical_and.reduce([each.trained for each in classifiers.values()])
        by_system = [project(each.means, each.language_map) for each in classifiers.values()]
        mean_scores = np.array(by_system, np.float64).sum(axis=0)[np.ix_(self._trained, self._trained)]
        self._centre = mean_scores.mean(axis=0)
        _, spreads, axes = np.linalg.svd(mean_scores - self._centre)
        spreads, axes = spreads[:-1], axes[:-1]  # centring leaves the last axis empty
        self._whitening = (axes.T * (spreads + _WHITENING_FLOOR * spreads.mean()) ** -_WHITENING_POWER) @ axes

    def position(self, evidence: Evidence) -> Floats:
        """Where some speech lies, with an axis for each trained language."""
        scores = []
        for number, classifier in self._classifiers.items():
            vector = classifier.mean_embeddings(evidence.statistics[number]).vector
            scores.append(project(classifier.standardised(vector), classifier.language_map))
        return (np.sum(scores, axis=0)[self._trained] - self._centre) @ self._whitening


class Embedder:
    """Makes vectors from an ensemble's first `stage` systems: from their encoders, or else their probabilities."""

    def __init__(self, ensemble: Ensemble, stage: int) -> None:
        self.ensemble, self.stage = ensemble, stage
        classifiers = {
            number: system.classifier
            for number, system in enumerate(ensemble.systems[:stage])
            if isinstance(system, TrainedEncoder)
        }
        self._space = _ClassifierSpace(classifiers) if classifiers else None

    def vector(self, evidence: Sequence[Evidence]) -> Floats:
        """float32, of length one, for evidence that is all of this stage."""
        if self._space:
            [total] = pooled(evidence)
            return unit_norm(self._space.position(total)).astype(np.float32)
        logs, _ = self.ensemble.score(evidence)
        return probability_vectors(logs)

    def embed(self, audio: Audio, channel: int | None = None) -> Floats | None:
        """The vector of the speech on `channel`, or else of the talker who speaks most. None if there is none."""
        if channel is not None and not 0 <= channel < audio.channels:
            raise AudioError(f"it has no channel {channel}. Channels count from 0, and it has {audio.channels}")
        recipe, totals = self.ensemble.recipe, defaultdict[int, list[Evidence]](list)
        decoded = sorted({*distinct_channels(audio), *([] if channel is None else [channel])})  # for their cross-talk
        for side, window in windows_of(audio, decoded, recipe.speech):
            for part in scored_windows(window, recipe.split_seconds) if channel in (None, side) else ():
                totals[side] = pooled([*totals[side], self.ensemble.extract(part, [self.stage])])
        return self.vector(max(totals.values(), key=lambda total: total[0].seconds)) if totals else None
