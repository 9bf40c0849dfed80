"""What a model makes of each clip: its vector, and the probability of each language. The features are cached."""

import functools
import os
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from ulimi.common.arrays import Floats
from ulimi.common.effort import Effort
from ulimi.common.errors import AudioError
from ulimi.corpus.clip import Clip
from ulimi.corpus.index import index_clip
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
    seconds: float
    """Of all the clip's speech, scored or not."""
    vector: Floats
    probabilities: Floats
    """(the model's languages,), supposing that it is in one of them."""
    unknown_probability: float

    @property
    def overall_probabilities(self) -> Floats:
        return self.probabilities * (1 - self.unknown_probability)


@dataclass(frozen=True, slots=True)
class Analysis:
    clip: Clip
    speech: Speech | None = None
    """None where there is none, or where there is an error."""
    error: str | None = None


def open_model(model: ModelSource) -> Model:
    return model if isinstance(model, Model) else load(model)


def _analyse(recognizer: Recognizer, embedder: Embedder, most_parts: int | None, clip: Clip) -> Speech | str | None:
    """The clip's speech, or its error."""
    recipe = recognizer.ensemble.recipe
    index = index_clip(clip, recipe.speech)
    if index.error or not index.windows:
        return index.error
    parts = opening_examples(index, None, recipe.split_seconds)
    if most_parts and len(parts) > most_parts:
        parts = [parts[round(number)] for number in np.linspace(0, len(parts) - 1, most_parts)]
    accumulator, total = ScoreAccumulator(recognizer), list[Evidence]()
    try:
        for start in range(0, len(parts), _PARTS_AT_ONCE):
            for evidence in load_evidence(recognizer.ensemble, parts[start : start + _PARTS_AT_ONCE], [embedder.stage]):
                accumulator.add(evidence)
                total = pooled([*total, evidence])
    except AudioError as error:
        return str(error)
    posterior, _ = accumulator.posterior()
    probabilities = np.exp(posterior.logs).astype(np.float32)
    return Speech(index.seconds, embedder.vector(total), probabilities, posterior.unknown_probability)


def analyse(
    model: Model, clips: Sequence[Clip], effort: Effort | None, jobs: int | None, most_parts: int | None = SAMPLED_PARTS
) -> list[Analysis]:
    """Every system that `effort` allows scores every clip, so that the vectors can be compared.

    A clip with more than `most_parts` parts is scored on that many, evenly spaced.
    """
    work = functools.partial(_analyse, model.recognizer(effort=effort), model.embedder(effort), most_parts)
    model.download(effort)
    with open_executor(jobs, device=model.device) as executor:
        outcomes = track(executor.map(work, clips), "Scoring", len(clips))
        return [
            Analysis(clip, error=outcome) if isinstance(outcome, str) else Analysis(clip, outcome)
            for clip, outcome in zip(clips, outcomes, strict=True)
        ]
