"""Playing a corpus's clips to a model as live calls."""

import functools
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from ulimi.audio.resample import WIDE_RATE, Resampler
from ulimi.common.languages import match
from ulimi.corpus.clip import Clip
from ulimi.corpus.hashes import Seen
from ulimi.corpus.index import ClipIndex
from ulimi.dataset.evidence import with_cached_features
from ulimi.decision.candidates import Posterior
from ulimi.decision.rejection import SURELY_KNOWN
from ulimi.evaluation.trials import Trial
from ulimi.inference.live.stream import Stream
from ulimi.inference.recognizer import Recognizer
from ulimi.inference.results import Verdict
from ulimi.inference.stopping import StoppingRule
from ulimi.runtime.executor import Executor
from ulimi.runtime.progress import track

_SMALLEST_PROBABILITY = np.finfo(float).tiny


@dataclass(frozen=True)
class CallTrial(Trial):
    """One clip's answer as a live call. Its posterior and seconds are those of its final verdict."""

    verdict: Verdict
    cut_short: bool
    """Whether the clip ended before the verdict was final. A real call would have gone on."""


def _play(recognizer: Recognizer, rule: StoppingRule, clip: Clip, channel: int) -> tuple[Verdict, bool]:
    """Return the final verdict for one channel of `clip`, and whether the clip ended first."""
    stream = Stream(recognizer, WIDE_RATE, "s16le", rule, follow=False)
    with clip.open() as audio:
        samples = (block[[channel]] for block in audio.blocks(clip.start, clip.end))
        for block in Resampler(audio.rate, WIDE_RATE, 1).convert(samples):
            if stream.feed(block[0]).final:
                return stream.verdict, False
    return stream.finish(), True


def _play_main_side(recognizer: Recognizer, rule: StoppingRule, index: ClipIndex) -> tuple[Verdict, bool]:
    """Play the channel that the clip names or, as `identify` does, the one with the most speech."""
    if index.error:
        return Verdict(status="error", final=True), True
    speech = Counter[int]()
    for window in index.windows:
        speech[window.channel] += len(window.spoken_steps())
    return _play(recognizer, rule, index.clip, max(speech, key=speech.__getitem__, default=index.clip.channel or 0))


def _posterior(verdict: Verdict, labels: Sequence[str]) -> Posterior | None:
    if verdict.unknown_probability is None:
        return None
    probabilities = np.maximum([verdict.probabilities.get(label, 0) for label in labels], _SMALLEST_PROBABILITY)
    known, unknown = probabilities.sum(), verdict.unknown_probability
    return Posterior(np.log(probabilities / known), float(np.log(known / unknown)) if unknown else SURELY_KNOWN)


def replay_calls(
    recognizer: Recognizer, indexes: Sequence[ClipIndex], executor: Executor, seen: Seen, rule: StoppingRule
) -> list[CallTrial]:
    """Return a trial for each clip, played as a call that `rule` ends. `seen` is what the model trained on."""
    recognizer = with_cached_features(replace(recognizer, codes=recognizer.labels))
    truths = {label: match(label, recognizer.labels) for label in {index.clip.language for index in indexes}}
    calls = executor.map(functools.partial(_play_main_side, recognizer, rule), indexes)
    trials = []
    for index, (verdict, cut_short) in zip(indexes, track(calls, "Replaying calls", len(indexes)), strict=True):
        clip, truth = index.clip, truths[index.clip.language]
        overlap, posterior = seen.overlap(index, truth or clip.language), _posterior(verdict, recognizer.labels)
        trials.append(
            CallTrial(clip, truth, overlap, verdict.speech_seconds, posterior, index.error, verdict, cut_short)
        )
    return trials
