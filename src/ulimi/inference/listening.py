"""How much of a recording `identify` hears: all of a short one, and of a long one samples, until they settle it."""

import itertools
import math
from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import replace

import numpy as np

from ulimi.audio.decode import Audio
from ulimi.audio.excerpts import SeekError
from ulimi.common.arrays import Floats
from ulimi.decision.candidates import Posterior
from ulimi.decision.shares import sampled_languages
from ulimi.inference.ensemble import Evidence
from ulimi.inference.options import Listen
from ulimi.inference.recognizer import Recognizer, ScoreAccumulator
from ulimi.inference.results import Result
from ulimi.inference.speech_samples import MIN_SAMPLE_SECONDS, SAMPLE_SECONDS, Sample, SeekingSampler, scan
from ulimi.vad.windows import Window

WHOLE_SECONDS = 240.0
"""By default, a talker with up to this much speech is heard whole. Sampling less would save little."""
_MIN_SAMPLES = 24  # however a fifth of the speech is scattered, all of them miss it at most once in 200 times
_MAX_SAMPLES = 96
# A further language is ruled out below these log odds. The line rises with each sample past the minimum, as in
# Anderson's sequential test, so that a close relative does not keep the test open.
_RULED_OUT_NATS, _NATS_A_SAMPLE = -3.0, 0.1
_SURE_PROBABILITY = 0.9  # of the language, or of none of the candidates
_USUAL_SAMPLE_SECONDS = 0.7 * SAMPLE_SECONDS  # of a scan's parts, at the least


def listen_to(recognizer: Recognizer, audio: Audio, listen: Listen) -> dict[int, Result]:
    """A result for each channel that holds a signal of its own."""
    if listen == "all":
        return recognizer.recognize(audio)
    method, min_seconds = recognizer.ensemble.recipe.speech, max(listen or 0, WHOLE_SECONDS)
    with suppress(SeekError), audio.excerpts(longer_than=min_seconds) as excerpts:
        sampler = SeekingSampler(audio, excerpts, method, min_seconds)
        return {channel: _score_samples(recognizer, sampler.samples(channel), listen) for channel in sampler.channels}
    size = math.ceil(listen / _USUAL_SAMPLE_SECONDS) if listen else _MAX_SAMPLES
    return {
        channel: _score_whole(recognizer, kept.windows)
        if kept.is_whole
        else _score_samples(recognizer, kept.samples(), listen)
        for channel, kept in scan(audio, method, listen or WHOLE_SECONDS, size).items()
    }


def _score_whole(recognizer: Recognizer, windows: Iterable[Window]) -> Result:
    accumulator = ScoreAccumulator(recognizer)
    for window in windows:
        accumulator.add_window(window)
    return accumulator.result()


def _score_samples(recognizer: Recognizer, samples: Iterable[Sample], most_seconds: float | None) -> Result:
    """Hear `most_seconds` of speech or, with None, as much as it takes."""
    accumulator, total = _SampleAccumulator(recognizer), 0.0
    for window, total in samples:  # noqa: B007 - the last estimate is the best
        left = (most_seconds or math.inf) - accumulator.seconds
        accumulator.add(recognizer.extract(window.excerpt(left) if left < window.seconds else window))
        is_spent = left - window.seconds < MIN_SAMPLE_SECONDS
        if is_spent or (most_seconds is None and accumulator.is_enough()):
            break
    result = accumulator.result()
    if result.speech_seconds >= round(total, 2):
        return result
    note = f"heard {result.speech_seconds:.0f} s of about {total:.0f} s of speech; --listen all hears everything"
    return replace(result, total_speech_seconds=round(total, 2)).with_notes(note)


class _SampleAccumulator(ScoreAccumulator):
    """For windows that lie far apart, and come in no order."""

    def __init__(self, recognizer: Recognizer) -> None:
        super().__init__(recognizer)
        self._evidence: list[Evidence] = []

    def add(self, evidence: Evidence) -> None:
        super().add(evidence)
        self._evidence.append(evidence)

    def _posteriors_in_mixture(self) -> Sequence[Posterior]:
        """One sample is too short to be sure, so each has the posterior of all the samples in its language."""
        languages = sampled_languages(*self._by_window()).by_sample
        pooled = {
            language: self._recognizer.score(list(itertools.compress(self._evidence, languages == language)))
            for language in np.unique(languages)
        }
        return [pooled[language] for language in languages]

    def _shares(self, logs: Floats, seconds: Floats) -> dict[int, float]:
        return sampled_languages(logs, seconds).shares

    def is_enough(self) -> bool:
        """Whether the samples agree on one language and are sure of it, or as many have been heard as is useful."""
        count = len(self._posteriors)
        if not _MIN_SAMPLES <= count < _MAX_SAMPLES:
            return count >= _MAX_SAMPLES
        shares, further_log_odds, _ = sampled_languages(*self._by_window())
        if len(shares) > 1 or further_log_odds > _RULED_OUT_NATS + _NATS_A_SAMPLE * (count - _MIN_SAMPLES):
            return False
        posterior = self._recognizer.score(self._total)
        return max(posterior.unknown_probability, posterior.confidence) >= _SURE_PROBABILITY
