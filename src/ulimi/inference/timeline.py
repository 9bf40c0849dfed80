"""A recording's timeline of languages."""

import functools
import itertools
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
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
from ulimi.runtime.executor import open_executor
from ulimi.vad.network import STEP_SECONDS
from ulimi.vad.windows import Window, windows_of

UNIT_SECONDS = 2.0
_BRIDGE_SECONDS = 2.0  # a pause up to this long is part of the talk around it

_PairScorer = Callable[[Iterable[tuple[int, Window]]], Iterable[tuple[int, Posterior]]]
"""From windows to their posteriors, in order, each after the number of its channel."""


class _ChannelTimeline:
    """One channel as short units that end at pauses. Each is scored with the unit before it and the one after."""

    def __init__(self, recognizer: Recognizer) -> None:
        self._recognizer = recognizer
        self._last: Window | None = None
        self._spans: list[Floats] = []  # for each unit, (stretches, 2): their starts and ends in seconds
        self._pair_logs: list[Floats] = []  # for each two neighbouring units, (candidates,)
        self._pair_odds: list[tuple[float]] = []

    def add(self, unit: Window) -> list[Window]:
        """Take the next unit, and return the pair that it completes, if any, to be scored."""
        steps = unit.steps
        breaks = np.flatnonzero(np.diff(steps) > 1) + 1
        self._spans.append(np.column_stack([steps[np.r_[0, breaks]], steps[np.r_[breaks - 1, -1]] + 1]) * STEP_SECONDS)
        last, self._last = self._last, unit
        return [last.then(unit)] if last else []

    def lone_unit(self) -> list[Window]:
        """The unit that is scored in place of a pair, if there has been only one."""
        return [self._last] if self._last and len(self._spans) == 1 else []

    def add_score(self, posterior: Posterior) -> None:
        """Of the next pair."""
        self._pair_logs.append(posterior.logs.astype(np.float32))
        self._pair_odds.append((posterior.known_log_odds,))

    def _by_unit(self, by_pair: Floats) -> Floats:
        """The mean of the rows of the two pairs that each unit is in."""
        padded = np.pad(by_pair, [(1, 1), (0, 0)], "edge")
        return ((padded[:-1] + padded[1:]) / 2)[: len(self._spans)]

    def segments(self, channel: int | None) -> Iterator[Segment]:
        logs, odds = self._by_unit(np.array(self._pair_logs)), self._by_unit(np.array(self._pair_odds))
        first = 0
        for _, run in itertools.groupby(best_path(logs)):
            turn = slice(first, first := first + len(list(run)))
            posterior = Posterior(log_softmax(logs[turn].mean(axis=0)), *odds[turn].mean(axis=0).tolist())
            result = self._recognizer.decide(posterior, 0.0)
            probability = max(result.probabilities.values())
            spans = np.vstack(self._spans[turn])
            for talk in np.split(spans, np.flatnonzero(spans[1:, 0] - spans[:-1, 1] > _BRIDGE_SECONDS) + 1):
                start, end = round(float(talk[0, 0]), 2), round(float(talk[-1, 1]), 2)
                yield Segment(start, end, result.language, round(probability, 4), channel, result.status)


def _score_pair(recognizer: Recognizer, pair: tuple[int, Window]) -> tuple[int, Posterior]:
    channel, window = pair
    return channel, recognizer.score([recognizer.extract(window)])


@contextmanager
def _pair_scorer(recognizer: Recognizer, jobs: int | None) -> Iterator[_PairScorer]:
    work = functools.partial(_score_pair, recognizer)
    with open_executor(jobs, device=recognizer.ensemble.device) as executor:
        # Beside the thread that decodes, even one worker would take a second core.
        yield (lambda pairs: map(work, pairs)) if jobs == 1 else (lambda pairs: executor.map(work, pairs))


def _segment_audio(recognizer: Recognizer, audio: Audio, score_each: _PairScorer) -> list[Segment]:
    """The segments of every channel that has speech of its own."""
    timelines = defaultdict[int, _ChannelTimeline](lambda: _ChannelTimeline(recognizer))

    def pairs() -> Iterator[tuple[int, Window]]:
        method = recognizer.ensemble.recipe.speech
        for channel, unit in windows_of(audio, distinct_channels(audio), method, seconds=UNIT_SECONDS):
            yield from ((channel, pair) for pair in timelines[channel].add(unit))
        yield from ((channel, unit) for channel, timeline in timelines.items() for unit in timeline.lone_unit())

    for channel, posterior in score_each(pairs()):
        timelines[channel].add_score(posterior)
    found = (each.segments(channel if len(timelines) > 1 else None) for channel, each in sorted(timelines.items()))
    return [replace(segment, track=audio.track) for segment in itertools.chain(*found)]


def segment_tracks(recognizer: Recognizer, tracks: list[Audio], jobs: int | None = 1) -> list[Segment]:
    """Every track's segments, in order of their starts.

    The calling thread decodes and finds the speech, in one unbroken pass, while the jobs score it. So the timeline is
    the same for any number of them.
    """
    with _pair_scorer(recognizer, jobs) as score_each:
        found = [segment for audio in tracks for segment in _segment_audio(recognizer, audio, score_each)]
    return sorted(found, key=lambda segment: segment.start)


def segment(
    recognizer: Recognizer,
    source: Source,
    rate: int | None,
    max_seconds: float = MAX_SECONDS,
    track: Track = "default",
    jobs: int | None = 1,
) -> list[Segment]:
    with open_tracks(source, rate, track, max_seconds=max_seconds) as tracks:
        return segment_tracks(recognizer, tracks, jobs)
