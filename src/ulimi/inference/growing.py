"""The features of a live call's window, which grows from one estimate to the next."""

import numpy as np

from ulimi.common.arrays import Floats
from ulimi.encoders.extractors import EmbeddingExtractor
from ulimi.features.extractors import FeatureExtractor
from ulimi.systems.base import window_features
from ulimi.vad.windows import Window

_KEPT_SECONDS = 1.8  # of speech; a shorter part has too little context, and is encoded again with what follows


class GrowingFeatures:
    """`window_features`, which encodes only the new speech where an encoder allows it.

    The embedding of an encoder with no language head is a mean of frames, so those of a window's parts add up to
    nearly that of the whole. Whisper's head grows surer as it hears more at once, so it always gets the whole window.
    """

    def __init__(self) -> None:
        self._start = -1  # the window's first step in the call
        self._kept: dict[FeatureExtractor, tuple[int, list[Floats]]] = {}  # how many steps, and a row for each part

    def __call__(self, extractor: FeatureExtractor, window: Window, device: str) -> Floats:
        if not isinstance(extractor, EmbeddingExtractor) or extractor.open(device).languages:
            return window_features(extractor, window, device)
        if window.steps[0] != self._start:
            self._start, self._kept = int(window.steps[0]), {}
        done, rows = self._kept.get(extractor, (0, []))
        if done > len(window.steps):  # the window was cut short at a pause
            done, rows = 0, []
        if (new := window.part(done, len(window.steps))).seconds:
            rows = [*rows, window_features(extractor, new, device)]
        if new.seconds >= _KEPT_SECONDS:
            self._kept[extractor] = len(window.steps), rows
        return np.concatenate(rows)
