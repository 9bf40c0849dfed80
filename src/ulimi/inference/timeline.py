"""A recording's timeline of languages."""

import itertools
from collections.abc import Iterator

import numpy as np

from ulimi.audio.channels import distinct_channels
from ulimi.audio.decode import MAX_SECONDS, Source, open_audio
from ulimi.common.arrays import Floats, log_softmax
from ulimi.decision.smoothing import best_path
from ulimi.inference.recognizer import Recognizer
from ulimi.inference.results import Segment
from ulimi.vad.network import STEP_SECONDS
from ulimi.vad.windows import Window, windows_of

UNIT_SECONDS = 2.0
_BRIDGE_SECONDS = 2.0  # a pause up to this long is part of the talk around it


class _Track:
    """One channel as short units that end at pauses. Each is heard with the unit before it and the one after."""

    def __init__(self, recognizer: Recognizer) -> None:
        self._recognizer = recognizer
        self._last: Window | None = None
        self._spans: list[Floats] = []
        self._pairs: list[Floats] = []  # log probabilities, then the odds of being known

    def add(self, unit: Window) -> None:
        steps = unit.steps
        breaks = np.flatnonzero(np.diff(steps) > 1) + 1
        self._spans.append(np.column_stack([steps[np.r_[0, breaks]], steps[np.r_[breaks - 1, -1]] + 1]) * STEP_SECONDS)
        if self._last:
            self._hear(self._last.then(unit))
        self._last = unit

    def _hear(self, window: Window) -> None:
        self._pairs.append(
            np.append(*self._recognizer.weigh(self._recognizer.ensemble.hear(window))).astype(np.float32)
        )

    def segments(self, channel: int | None) -> Iterator[Segment]:
        if self._last and not self._pairs:
            self._hear(self._last)
        pairs = np.array([self._pairs[0], *self._pairs, self._pairs[-1]])
        units = ((pairs[:-1] + pairs[1:]) / 2)[: len(self._spans)]
        path, first = best_path(units[:, :-1]), 0
        for language, run in itertools.groupby(path):
            own = slice(first, first := first + len(list(run)))
            known = units[own, -1].mean() >= 0
            probability = round(float(np.exp(log_softmax(units[own, :-1].mean(axis=0))[language])), 4)
            spans = np.vstack(self._spans[own])
            for talk in np.split(spans, np.flatnonzero(spans[1:, 0] - spans[:-1, 1] > _BRIDGE_SECONDS) + 1):
                start, end = round(float(talk[0, 0]), 2), round(float(talk[-1, 1]), 2)
                yield Segment(start, end, self._recognizer.labels[language] if known else None, probability, channel)


def segment(
    recognizer: Recognizer, source: Source, rate: int | None, max_seconds: float = MAX_SECONDS
) -> list[Segment]:
    tracks: dict[int, _Track] = {}
    with open_audio(source, rate, max_seconds=max_seconds) as audio:
        for channel, unit in windows_of(
            audio, distinct_channels(audio), recognizer.ensemble.recipe.speech, seconds=UNIT_SECONDS
        ):
            tracks.setdefault(channel, _Track(recognizer)).add(unit)
    found = (track.segments(channel if len(tracks) > 1 else None) for channel, track in sorted(tracks.items()))
    return sorted(itertools.chain(*found), key=lambda segment: segment.start)
