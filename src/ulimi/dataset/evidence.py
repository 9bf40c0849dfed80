"""Scoring a corpus's examples from their cached features."""

import hashlib
from collections.abc import Sequence
from dataclasses import replace

from ulimi.common.arrays import Floats
from ulimi.dataset.examples import TrainingExample, extractor_key, load_features
from ulimi.features.extractors import FeatureExtractor
from ulimi.inference.ensemble import Ensemble, Evidence
from ulimi.inference.recognizer import Recognizer
from ulimi.runtime import cache
from ulimi.systems.base import window_features
from ulimi.vad.windows import Window


def load_evidence(
    ensemble: Ensemble, examples: Sequence[TrainingExample], stages: Sequence[int] = ()
) -> list[Evidence]:
    """What `Ensemble.extract` gives for each example. With no `stages`, every system is used."""

    def load(numbers: Sequence[int], extractors: Sequence[FeatureExtractor]) -> list[list[Floats]]:
        return load_features([examples[number] for number in numbers], extractors, ensemble.device)

    return ensemble.cascade([example.seconds for example in examples], stages or [len(ensemble.recipe.systems)], load)


def _cached_features(extractor: FeatureExtractor, window: Window, device: str) -> Floats:
    entry = extractor_key(extractor), hashlib.sha256(window.samples.tobytes() + window.speech.tobytes()).hexdigest()
    if (rows := cache.recent.get(entry)) is None:
        cache.recent.put(entry, rows := window_features(extractor, window, device))
    return rows


def with_cached_features(recognizer: Recognizer) -> Recognizer:
    """A recognizer that keeps the features of every window in the cache, for work that goes over a corpus again."""
    return replace(recognizer, ensemble=replace(recognizer.ensemble, features=_cached_features))
