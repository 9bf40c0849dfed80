"""Scoring each clip of a labelled corpus."""

import functools
import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Literal

from ulimi.common.arrays import Floats
from ulimi.common.languages import match
from ulimi.corpus.clip import Clip
from ulimi.corpus.hashes import Seen
from ulimi.corpus.index import ClipIndex
from ulimi.dataset.evidence import with_cached_features
from ulimi.dataset.examples import render_all
from ulimi.dataset.sampling import opening_examples
from ulimi.decision.candidates import Posterior
from ulimi.inference.recognizer import Recognizer
from ulimi.inference.recordings.search import turns_of
from ulimi.inference.turns import overall
from ulimi.runtime.executor import Executor
from ulimi.runtime.progress import track
from ulimi.vad.windows import Window


@dataclass(frozen=True)
class Trial:
    """One clip's answer."""

    clip: Clip
    truth: str | None
    """The clip's language as the model writes it. None if it is no candidate, which makes an open-set trial."""
    seen: Literal["audio", "speaker"] | None
    """Whether the model was trained on this audio or this speaker."""
    seconds: float
    posterior: Posterior | None
    """The answer, or None where there was no speech, or the file could not be read."""
    error: str | None

    @property
    def logs(self) -> Floats | None:
        """The log probabilities of the candidates."""
        return None if self.posterior is None else self.posterior.logs

    @property
    def known(self) -> float:
        """The log odds that it is in one of the candidates."""
        return -math.inf if self.posterior is None else self.posterior.known_log_odds

    def is_named(self, min_probability: float) -> bool:
        """Whether `identify` would call it ok."""
        return self.posterior is not None and self.posterior.status(min_probability) == "ok"


def _opening_windows(index: ClipIndex, seconds: float | None) -> Iterator[Window]:
    """The audio of the first `seconds` of a clip's speech, or of all of it, one channel after another."""
    examples = opening_examples(index, seconds, split_seconds=0)
    for channel in sorted({example.window.channel for example in examples}):
        yield from (window for _, window in render_all(each for each in examples if each.window.channel == channel))


def _score_clip(recognizer: Recognizer, seconds: float | None, index: ClipIndex) -> tuple[Posterior | None, float]:
    """A clip's posterior from the turns that `identify` finds, and its seconds of speech."""
    turns = turns_of(recognizer, _opening_windows(index, seconds))
    return overall(turns) if turns else None, sum(turn.seconds for turn in turns)


def run_trials(
    recognizer: Recognizer,
    indexes: Sequence[ClipIndex],
    executor: Executor,
    seen: Seen,
    seconds: float | None,
) -> list[Trial]:
    """A trial for each clip, on its first `seconds` of speech or on all. `seen` is what the model trained on."""
    truths = {label: match(label, recognizer.labels) for label in {index.clip.language for index in indexes}}
    trials = []
    scored = executor.map(
        functools.partial(_score_clip, with_cached_features(recognizer), seconds),
        indexes,
        lambda each: str(each.clip.path),
    )
    for index, (posterior, used) in zip(indexes, track(scored, "Scoring", len(indexes)), strict=True):
        clip, truth = index.clip, truths[index.clip.language]
        overlap = seen.overlap(index, truth or clip.language)
        trials.append(Trial(clip, truth, overlap, used, posterior, index.error))
    return trials
