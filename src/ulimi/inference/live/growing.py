"""The speech of a live call's turn, which grows from one estimate to the next, and is not encoded twice for nothing."""

import numpy as np

from ulimi.common.arrays import Floats, Mask
from ulimi.decision.candidates import Posterior
from ulimi.encoders.extractors import adds_up_over_parts
from ulimi.features.extractors import FeatureExtractor
from ulimi.inference.ensemble import Evidence, WindowFeatures, pooled
from ulimi.inference.recognizer import Recognizer
from ulimi.systems.base import window_features
from ulimi.vad.network import STEP_SECONDS
from ulimi.vad.windows import MIN_SPEECH_SECONDS, Window, WindowBuilder

_KEPT_SECONDS = 1.8  # of speech; a shorter part has too little context, and is encoded again with what follows


class GrowingFeatures:
    """`window_features`, which encodes only the new speech where an encoder allows it."""

    def __init__(self, features: WindowFeatures = window_features) -> None:
        self._features = features
        self._start = -1  # the window's first step in the call
        self._kept: dict[FeatureExtractor, tuple[int, list[Floats]]] = {}  # how many steps, and a row for each part

    def __call__(self, extractor: FeatureExtractor, window: Window, device: str) -> Floats:
        if not adds_up_over_parts(extractor, device):
            return self._features(extractor, window, device)
        if window.steps[0] != self._start:
            self._start, self._kept = int(window.steps[0]), {}
        done, rows = self._kept.get(extractor, (0, []))
        if done > len(window.steps):  # the window was cut short at a pause
            done, rows = 0, []
        if (new := window.part(done, len(window.steps))).seconds:
            rows = [*rows, self._features(extractor, new, device)]
        if new.seconds >= _KEPT_SECONDS:
            self._kept[extractor] = len(window.steps), rows
        return np.concatenate(rows)


class GrowingTurn:
    """The speech of one turn so far, and its posterior. A call that is not followed is all one turn."""

    def __init__(self, recognizer: Recognizer) -> None:
        self._recognizer = recognizer
        self._builder = WindowBuilder(method=recognizer.ensemble.recipe.speech)
        self._features = GrowingFeatures(recognizer.ensemble.features)
        self._unscored: list[Window] = []  # finished windows
        self._finished: list[Evidence] = []  # the sum of the finished windows that have been scored
        self._stages: tuple[int, ...] = ()  # those that the latest estimate could use
        self._estimate: Posterior | None = None
        self.scored_seconds = 0.0
        """The seconds of speech that the latest estimate had."""

    @property
    def seconds(self) -> float:
        """The seconds of speech so far, or 0 if there is too little to count."""
        seconds = self._builder.spoken_steps * STEP_SECONDS
        return seconds if seconds >= MIN_SPEECH_SECONDS else 0.0

    def add(self, samples: Floats, speech: Mask) -> None:
        """Take the detector's samples (steps, STEP) and decisions (steps,)."""
        self._unscored += self._builder.feed(samples, speech)
        if not self.seconds:  # none yet, or a blip was taken back
            self._estimate, self.scored_seconds = None, 0.0

    def rate_fault(self) -> str | None:
        """A message if the speech shows that the call's sample rate is wrong."""
        return next(map(self._recognizer.rate_fault, [*self._unscored, *self._builder.rest()]), None)

    def skip_estimate(self) -> None:
        """Count the speech so far as scored, where scoring it would say nothing."""
        self._estimate, self.scored_seconds = None, self.seconds

    def score(self, *, first_stage_only: bool) -> Posterior:
        """The posterior of the turn's speech alone. It is not computed again where that would give the same."""
        stages = self._recognizer.stages[:1] if first_stage_only else self._recognizer.stages
        if self._estimate is None or self.seconds > self.scored_seconds or len(stages) > len(self._stages):

            def extract(windows: list[Window]) -> list[Evidence]:
                ensemble, candidates = self._recognizer.ensemble, self._recognizer.candidates
                return [ensemble.extract(window, stages, self._features, candidates) for window in windows]

            self._finished, self._unscored = pooled([*self._finished, *extract(self._unscored)]), []
            self._estimate = self._recognizer.score([*self._finished, *extract(self._builder.rest())])
            self.scored_seconds, self._stages = self.seconds, stages
        return self._estimate
