"""Training one cell of a plan, on the part of the corpus that its protocol allows."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from ulimi.common.arrays import nest
from ulimi.common.errors import CorpusError
from ulimi.common.wording import listed
from ulimi.corpus.folds import assign_folds
from ulimi.corpus.index import ClipIndex
from ulimi.dataset.examples import TrainingExample
from ulimi.dataset.shards import TrainingData
from ulimi.decision.backend import fit_backend, fit_offsets
from ulimi.inference.ensemble import Ensemble
from ulimi.model.model import Model
from ulimi.recipes import Recipe
from ulimi.runtime.executor import Executor
from ulimi.studies.plans import Cell
from ulimi.systems.gmm_ubm import largest_speakers
from ulimi.training.cross_validation import score_trials
from ulimi.training.fitting import fit, pinned, training_data, with_speech

_DEVELOPMENT_FOLDS = 3  # one of them is held out
_BACKENDS = {"offsets": fit_offsets, "gaussian": fit_backend}


def whole_windows(recipe: Recipe, indexes: Sequence[ClipIndex], executor: Executor) -> TrainingData:
    """The clips' speech as it was recorded, with no copies or excerpts."""
    languages = sorted({index.clip.language for index in indexes})
    return training_data(recipe, indexes, languages, executor, 0, "cpu").part(lambda example: example.original)


def _within(data: TrainingData, indexes: Sequence[ClipIndex]) -> list[ClipIndex]:
    """The clips with only those windows that are in `data`."""
    kept = {(example.clip, example.window) for example in data.examples}
    return [replace(each, windows=tuple(ref for ref in each.windows if (each.clip, ref) in kept)) for each in indexes]


def _divide(data: TrainingData, indexes: Sequence[ClipIndex]) -> tuple[TrainingData, TrainingData]:
    """Into a part to train on, and other speakers for the back end."""
    folds, _ = assign_folds([index for index in _within(data, indexes) if index.windows], _DEVELOPMENT_FOLDS, data.seed)
    # A language with fewer speakers than folds fills only some, so each gives the first that it has.
    first = {language: fold for (language, _), fold in sorted(folds.items(), key=lambda pair: -pair[1])}
    if scarce := [language for language in data.languages if language not in first]:
        raise CorpusError(f"there is too little of {listed(scarce)} to hold any out for a back end. Add recordings")

    def is_held(example: TrainingExample) -> bool:
        return folds[example.clip.language, example.window.key] == first[example.clip.language]

    return data.part(lambda example: not is_held(example)), data.part(is_held)


def fit_cell(cell: Cell, indexes: Sequence[ClipIndex], executor: Executor) -> Model:
    recipe, indexes = pinned(cell.recipe), with_speech(indexes)
    data = whole_windows(recipe, indexes, executor)
    if cell.train_speakers:
        speakers = largest_speakers(data, cell.train_speakers)
        data = data.part(lambda example: example.clip.group in speakers)
    if cell.train_seconds:
        data = data.thinned(cell.train_seconds)
    data, held = _divide(data, indexes) if cell.development else (data, data)
    model = fit(recipe, _within(data, indexes), executor).model
    if cell.development not in _BACKENDS:
        return model

    # The same models score the held-out speakers and the test, so a bias that the back end finds is really theirs.
    trials = score_trials(Ensemble(model.recipe, model.arrays), held, 0)
    trials = trials[trials.whole]
    weights = np.zeros((trials.opinions.shape[1] + 1, 2))
    weights[-1] = 1  # only the back end's score counts, in short trials and in long ones
    decision = {"backend": _BACKENDS[cell.development](trials.opinions, trials.truth), "weights": weights}
    return Model(model.recipe, model.summary, model.arrays | nest("decision", decision))
