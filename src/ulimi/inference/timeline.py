"""A recording's timeline of languages."""

import itertools
from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from ulimi.audio.channels import distinct_channels
from ulimi.audio.decode import MAX_SECONDS, Audio, open_tracks
from ulimi.audio.sources import Source
from ulimi.common.arrays import Floats, log_softmax
from ulimi.decision.candidates import Posterior
from ulimi.decision.smoothing import best_path
from ulimi.inference.options import Track
from ulimi.inference.recognizer import Recognizer
from ulimi.inference.results import Segment
from ulimi.vad.network import STEP_SECONDS
from ulimi.vad.windows import Window, windows_of

UNIT_SECONDS = 2.0
_BRIDGE_SECONDS = 2.0  # a pause up to this long is part of the talk around it


class _ChannelTimeline:
    """One channel as short units that end at pauses. Each is scored with the unit before it and the one after."""

    def __init__(self, recognizer: Recognizer) -> None:
        self._recognizer = recognizer
        self._last: Window | None = None
        self._spans: list[Floats] = []  # for each unit, (stretches, 2): their starts and ends in seconds
        self._pair_logs: list[Floats] = []  # for each two neighbouring units, (candidates,)
        self._pair_odds: list[tuple[float, float]] = []

    def add(self, unit: Window) -> None:
        steps = unit.steps
        breaks = np.flatnonzero(np.diff(steps) > 1) + 1
        self._spans.append(np.column_stack([steps[np.r_[0, breaks]], steps[np.r_[breaks - 1, -1]] + 1]) * STEP_SECONDS)
        if self._last:
            self._score(self._last.then(unit))
        self._last = unit

    def _score(self, window: Window) -> None:
        posterior = self._recognizer.score([self._recognizer.extract(window)])
        self._pair_logs.append(posterior.logs.astype(np.float32))
        self._pair_odds.append((posterior.known_log_odds, posterior.inside_log_odds))

    def _by_unit(self, by_pair: Floats) -> Floats:
        """The mean of the rows of the two pairs that each unit is in."""
        padded = np.pad(by_pair, [(1, 1), (0, 0)], "edge")
        return ((padded[:-1] + padded[1:]) / 2)[: len(self._spans)]

    def segments(self, channel: int | None) -> Iterator[Segment]:
        if self._last and not self._pair_logs:
            self._score(self._last)
        logs, odds = self._by_unit(np.array(self._pair_logs)), self._by_unit(np.array(self._pair_odds))
        first = 0
        for _, run in itertools.groupby(best_path(logs)):
            turn = slice(first, first := first + len(list(run)))
            posterior = Posterior(log_softmax(logs[turn].mean(axis=0)), *odds[turn].mean(axis=0).tolist())
            result = self._recognizer.decide(posterior, 0.0)
            probability = (
                max(result.overall_probabilities.values()) if result.status == "unknown" else posterior.confidence
            )
            spans = np.vstack(self._spans[turn])
            for talk in np.split(spans, np.flatnonzero(spans[1:, 0] - spans[:-1, 1] > _BRIDGE_SECONDS) + 1):
                start, end = round(float(talk[0, 0]), 2), round(float(talk[-1, 1]), 2)
                yield Segment(start, end, result.language, round(probability, 4), channel, result.status)


def segment_audio(recognizer: Recognizer, audio: Audio) -> list[Segment]:
    """The segments of every channel that has speech of its own, in order of their starts."""
    timelines: dict[int, _ChannelTimeline] = {}
    method = recognizer.ensemble.recipe.speech
    for channel, unit in windows_of(audio, distinct_channels(audio), method, seconds=UNIT_SECONDS):
        timelines.setdefault(channel, _ChannelTimeline(recognizer)).add(unit)
    found = (each.segments(channel if len(timelines) > 1 else None) for channel, each in sorted(timelines.items()))
    return sorted(itertools.chain(*found), key=lambda segment: segment.start)


def segment_tracks(recognizer: Recognizer, tracks: list[Audio]) -> list[Segment]:
    found = [replace(each, track=audio.track) for audio in tracks for each in segment_audio(recognizer, audio)]
    return sorted(found, key=lambda segment: segment.start)


def segment(
    recognizer: Recognizer,
    source: Source,
    rate: int | None,
    max_seconds: float = MAX_SECONDS,
    track: Track = "default",
) -> list[Segment]:
    with open_tracks(source, rate, track, max_seconds=max_seconds) as tracks:
        return segment_tracks(recognizer, tracks)
