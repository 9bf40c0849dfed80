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


def load_evidence(ensemble: Ensemble, examples: Sequence[TrainingExample], stage: int | None = None) -> list[Evidence]:
    """Each example's evidence at a `stage`, which by default has every system."""
    stage = stage or len(ensemble.systems)
    extractors = ensemble.extractors(0, stage)
    by_example = zip(*load_features(examples, extractors, ensemble.device), strict=True)
    return [
        ensemble.extend(Evidence((), example.seconds), stage, dict(zip(extractors, rows, strict=True)))
        for example, rows in zip(examples, by_example, strict=True)
    ]


def _cached_features(extractor: FeatureExtractor, window: Window, device: str) -> Floats:
    entry = extractor_key(extractor), hashlib.sha256(window.samples.tobytes() + window.speech.tobytes()).hexdigest()
    if (rows := cache.recent.get(entry)) is None:
        cache.recent.put(entry, rows := window_features(extractor, window, device))
    return rows


def with_cached_features(recognizer: Recognizer) -> Recognizer:
    """A recognizer that keeps the features of every window in the cache, for work that goes over a corpus again."""
    return replace(recognizer, ensemble=replace(recognizer.ensemble, features=_cached_features))
