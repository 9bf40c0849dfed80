"""What a model makes of each talker of a clip: a vector, and the probability of each language."""

import functools
import os
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Literal, NamedTuple

import numpy as np

from ulimi.common.arrays import Floats
from ulimi.common.effort import Effort
from ulimi.common.errors import AudioError
from ulimi.common.languages import match
from ulimi.corpus.clip import Clip
from ulimi.corpus.index import ClipIndex, index_clip
from ulimi.dataset.evidence import load_evidence
from ulimi.dataset.sampling import opening_examples
from ulimi.inference.embedding import Embedder
from ulimi.inference.ensemble import Evidence, pooled
from ulimi.inference.recognizer import Recognizer
from ulimi.inference.turns import overall, sampled_turns
from ulimi.model.model import Model, load
from ulimi.runtime.executor import open_executor
from ulimi.runtime.progress import track
from ulimi.systems.encoder.trained import TrainedEncoder

ModelSource = Model | str | os.PathLike[str] | None
"""A model, its file, or None for the built-in one."""

SAMPLED_PARTS = 12
"""How many parts of a long clip `check` and `group` score. A part has 5 to 10 s of speech."""
_PARTS_AT_ONCE = 64
_PLAIN_PROBABILITY = 0.7  # of a clip's label, from which no later stage is asked


@dataclass(frozen=True, slots=True)
class Speech:
    """What a model makes of one talker's speech."""

    seconds: float
    """The length of all the speech, scored or not."""
    vector: Floats
    probabilities: Floats
    """(candidates,). They add up to less than 1 by the probability of any other language."""
    stopped_early: bool = False
    """Whether it is from an earlier stage than the last. Its vector then has the same axes, but is coarser."""


@dataclass(frozen=True, slots=True)
class Analysis:
    """The outcome for a clip or, where its channels hold different talkers, for one of them."""

    clip: Clip
    """Its `channel` is set for one talker of several."""
    speech: Speech | None = None
    """None where the clip has no speech, or has an error."""
    error: str | None = None
    position: int = 0
    """The clip's place in the input, from 0. The talkers of one clip share it."""
    remarks: tuple[str, ...] = ()
    """What was left out of the recording, such as channels of surround sound."""

    @property
    def status(self) -> Literal["ok", "no_speech", "error"]:
        return "ok" if self.speech else "error" if self.error else "no_speech"

    @property
    def message(self) -> str | None:
        return self.error or "; ".join(self.remarks) or None


class _Outcome(NamedTuple):
    """An analysis without its clip, which a worker need not send back and which may hold audio."""

    channel: int | None
    speech: Speech | None
    error: str | None
    remarks: tuple[str, ...]


def open_model(model: ModelSource) -> Model:
    return model if isinstance(model, Model) else load(model)


def _score(recognizer: Recognizer, embedder: Embedder, most_parts: int | None, index: ClipIndex) -> Speech:
    parts = opening_examples(index, None, recognizer.ensemble.recipe.split_seconds)
    if most_parts and len(parts) > most_parts:
        parts = [parts[round(number)] for number in np.linspace(0, len(parts) - 1, most_parts)]
    samples: list[Evidence] = []
    for start in range(0, len(parts), _PARTS_AT_ONCE):
        samples += load_evidence(recognizer.ensemble, parts[start : start + _PARTS_AT_ONCE], embedder.stage)
    posterior = overall(sampled_turns(recognizer, samples))
    return Speech(index.seconds, embedder.vector(pooled(samples)), posterior.probabilities.astype(np.float32))


def _score_in_stages(
    recognizer: Recognizer, embedders: Sequence[Embedder], most_parts: int | None, index: ClipIndex
) -> Speech:
    """Score a talker at the first of the embedders' stages that finds the label plainly right, or else at the last."""
    *earlier, last = embedders
    languages = recognizer.labels
    if earlier and (label := match(index.clip.language, languages)):
        for embedder in earlier:
            speech = _score(recognizer, embedder, most_parts, index)
            if speech.probabilities[languages.index(label)] >= _PLAIN_PROBABILITY:
                return replace(speech, stopped_early=True)
    return _score(recognizer, last, most_parts, index)


def _analyse_talkers(
    recognizer: Recognizer, embedders: Sequence[Embedder], most_parts: int | None, clip: Clip
) -> list[_Outcome]:
    """Score each channel that has a talker of its own."""
    index = index_clip(clip, recognizer.ensemble.recipe.speech)
    channels = sorted({window.channel for window in index.windows})
    if not channels:
        return [_Outcome(clip.channel, None, index.error, index.remarks)]
    outcomes = []
    for channel in channels:
        own = replace(index, windows=tuple(window for window in index.windows if window.channel == channel))
        try:
            speech = _score_in_stages(recognizer, embedders, most_parts, own)
        except AudioError as error:
            return [_Outcome(clip.channel, None, str(error), ())]
        outcomes.append(_Outcome(channel if len(channels) > 1 else clip.channel, speech, None, index.remarks))
    return outcomes


def analyse(
    model: Model,
    clips: Sequence[Clip | Analysis],
    effort: Effort | None,
    jobs: int | None,
    most_parts: int | None = SAMPLED_PARTS,
    languages: str | Iterable[str] | None = None,
    scheduler: str | None = None,
    *,
    stop_at_label: bool = False,
) -> list[Analysis]:
    """Analyse each talker of each clip, in order. An entry that is an analysis already is passed on.

    Every system that `effort` allows scores every clip, so that the vectors can be compared. A talker with more than
    `most_parts` parts is scored on that many, evenly spaced. The features are cached.

    With `stop_at_label`, a talker leaves the effort's cascade at the first stage that finds its label plainly right.
    """
    recognizer = model.recognizer(effort=effort, languages=languages)
    embedders = [model.embedder(effort)]
    if stop_at_label and isinstance(model.ensemble.systems[0], TrainedEncoder):  # else the axes may differ
        embedders[:0] = [Embedder(model.ensemble, stage) for stage in recognizer.stages[:-1]]
    work = functools.partial(_analyse_talkers, recognizer, embedders, most_parts)
    if not scheduler:  # a cluster's workers fetch their own encoders
        model.download(effort)
    distinct = list(dict.fromkeys(each for each in clips if isinstance(each, Clip)))
    with open_executor(jobs, scheduler, model.device) as executor:
        located = map(Clip.with_absolute_path, distinct) if scheduler else distinct
        scored = executor.map(work, located, home=lambda clip: str(clip.path))
        outcomes = dict(zip(distinct, track(scored, "Scoring", len(distinct)), strict=True))
    analyses = []
    for position, each in enumerate(clips):
        if isinstance(each, Analysis):
            analyses.append(replace(each, position=position))
            continue
        for channel, speech, error, remarks in outcomes[each]:
            analyses.append(Analysis(replace(each, channel=channel), speech, error, position, remarks))
    return analyses
