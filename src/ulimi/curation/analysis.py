"""What a model makes of each talker of a clip: a vector, and the probability of each language."""

import functools
import os
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace

import numpy as np

from ulimi.common.arrays import Floats
from ulimi.common.effort import Effort
from ulimi.common.errors import AudioError
from ulimi.corpus.clip import Clip
from ulimi.corpus.index import ClipIndex, index_clip
from ulimi.dataset.evidence import load_evidence
from ulimi.dataset.sampling import opening_examples
from ulimi.inference.embedding import Embedder
from ulimi.inference.ensemble import Evidence, pooled
from ulimi.inference.recognizer import Recognizer, ScoreAccumulator
from ulimi.model.model import Model, load
from ulimi.runtime.executor import open_executor
from ulimi.runtime.progress import track

ModelSource = Model | str | os.PathLike[str] | None
"""A model, its file, or None for the built-in one."""

SAMPLED_PARTS = 12
"""How many parts of a long clip `check` and `group` score. A part has 5 to 10 s of speech."""
_PARTS_AT_ONCE = 64


@dataclass(frozen=True, slots=True)
class Speech:
    """What a model makes of one talker's speech."""

    seconds: float
    """The length of all the speech, scored or not."""
    vector: Floats
    probabilities: Floats
    """(candidates,). They add up to less than 1 by the probability of any other language."""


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


def open_model(model: ModelSource) -> Model:
    return model if isinstance(model, Model) else load(model)


def _score(recognizer: Recognizer, embedder: Embedder, most_parts: int | None, index: ClipIndex) -> Speech:
    parts = opening_examples(index, None, recognizer.ensemble.recipe.split_seconds)
    if most_parts and len(parts) > most_parts:
        parts = [parts[round(number)] for number in np.linspace(0, len(parts) - 1, most_parts)]
    accumulator, total = ScoreAccumulator(recognizer), list[Evidence]()
    for start in range(0, len(parts), _PARTS_AT_ONCE):
        for evidence in load_evidence(recognizer.ensemble, parts[start : start + _PARTS_AT_ONCE], [embedder.stage]):
            accumulator.add(evidence)
            total = pooled([*total, evidence])
    posterior, _ = accumulator.posterior()
    return Speech(index.seconds, embedder.vector(total), posterior.probabilities.astype(np.float32))


def _score_talkers(
    recognizer: Recognizer, embedder: Embedder, most_parts: int | None, clip: Clip
) -> dict[int, Speech] | str:
    """Return the speech on each channel that has a talker of its own, or else the clip's error."""
    index = index_clip(clip, recognizer.ensemble.recipe.speech)
    talkers = {}
    try:
        for channel in sorted({window.channel for window in index.windows}):
            own = replace(index, windows=tuple(window for window in index.windows if window.channel == channel))
            talkers[channel] = _score(recognizer, embedder, most_parts, own)
    except AudioError as error:
        return str(error)
    return index.error or talkers


def _analyses_of(clip: Clip, outcome: dict[int, Speech] | str) -> list[Analysis]:
    if isinstance(outcome, str):
        return [Analysis(clip, error=outcome)]
    if len(outcome) > 1:
        return [Analysis(replace(clip, channel=channel), speech) for channel, speech in outcome.items()]
    return [Analysis(clip, next(iter(outcome.values()), None))]


def analyse(
    model: Model,
    clips: Sequence[Clip | Analysis],
    effort: Effort | None,
    jobs: int | None,
    most_parts: int | None = SAMPLED_PARTS,
    languages: str | Iterable[str] | None = None,
) -> list[Analysis]:
    """Analyse each talker of each clip, in order. An entry that is an analysis already is passed on.

    Every system that `effort` allows scores every clip, so that the vectors can be compared. A talker with more than
    `most_parts` parts is scored on that many, evenly spaced. The features are cached.
    """
    recognizer = model.recognizer(effort=effort, languages=languages)
    work = functools.partial(_score_talkers, recognizer, model.embedder(effort), most_parts)
    model.download(effort)
    distinct = list(dict.fromkeys(each for each in clips if isinstance(each, Clip)))
    with open_executor(jobs, device=model.device) as executor:
        outcomes = dict(zip(distinct, track(executor.map(work, distinct), "Scoring", len(distinct)), strict=True))
    return [
        replace(analysis, position=position)
        for position, each in enumerate(clips)
        for analysis in (_analyses_of(each, outcomes[each]) if isinstance(each, Clip) else [each])
    ]
