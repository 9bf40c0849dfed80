"""Training one cell of a plan, on the part of the corpus that its protocol allows."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from ulimi.common.errors import CorpusError
from ulimi.common.wording import listed
from ulimi.corpus.index import ClipIndex
from ulimi.dataset.examples import TrainingExample
from ulimi.dataset.shards import TrainingData
from ulimi.decision.backend import fit_backend, fit_offsets
from ulimi.decision.layer import DecisionLayer
from ulimi.model.model import Model
from ulimi.recipes import Recipe
from ulimi.runtime.executor import Executor
from ulimi.studies.plans import Cell
from ulimi.systems.gmm_ubm import largest_speakers
from ulimi.training.cross_validation import cross_validate
from ulimi.training.data import training_data, with_speech
from ulimi.training.splitters import BySpeaker, Fold
from ulimi.training.trainer import fit

_DEVELOPMENT_FOLDS = 3  # one of them is held out
_BACKENDS = {"offsets": fit_offsets, "gaussian": fit_backend}


def whole_windows(recipe: Recipe, indexes: Sequence[ClipIndex], executor: Executor) -> TrainingData:
    """The clips' speech as it was recorded, with no copies or excerpts."""
    languages = sorted({index.clip.language for index in indexes})
    return training_data(recipe, indexes, languages, executor).part(lambda example: example.original)


def _within(data: TrainingData, indexes: Sequence[ClipIndex]) -> list[ClipIndex]:
    """The clips with only those windows that are in `data`."""
    kept = {(example.clip, example.window) for example in data.examples}
    return [replace(each, windows=tuple(ref for ref in each.windows if (each.clip, ref) in kept)) for each in indexes]


def _divide(data: TrainingData) -> tuple[TrainingData, TrainingData]:
    """Into a part to train on, and other speakers for the back end."""
    # A language with fewer speakers than folds fills only some, so each gives the first that it has.
    held: dict[str, set[TrainingExample]] = {}
    for fold in BySpeaker(_DEVELOPMENT_FOLDS).split(data):
        for language in {example.clip.language for example in fold.test.examples} - held.keys():
            held[language] = set(fold.test.examples)
    if scarce := [language for language in data.languages if language not in held]:
        raise CorpusError(f"there is too little of {listed(scarce)} to hold any out for a back end. Add recordings")

    def is_held(example: TrainingExample) -> bool:
        return example in held[example.clip.language]

    return data.part(lambda example: not is_held(example)), data.part(is_held)


def fit_cell(cell: Cell, indexes: Sequence[ClipIndex], executor: Executor) -> Model:
    recipe, indexes = cell.recipe.pinned(), with_speech(indexes)
    data = whole_windows(recipe, indexes, executor)
    if cell.train_speakers:
        speakers = largest_speakers(data, cell.train_speakers)
        data = data.part(lambda example: example.clip.group in speakers)
    if cell.train_seconds:
        data = data.thinned(cell.train_seconds)
    data, held = _divide(data) if cell.development else (data, data)
    model = fit(recipe, _within(data, indexes), executor, BySpeaker(recipe.folds, recipe.calibration_seconds)).model
    if cell.development not in _BACKENDS:
        return model

    # The same models score the held-out speakers and the test, so a bias that the back end finds is really theirs.
    stage = len(recipe.systems)
    trials = cross_validate([Fold(data, held)], lambda _: model.ensemble).trials[stage]
    trials = trials[trials.whole]
    weights = np.zeros((trials.scores.shape[1] + 1, 2))
    weights[-1] = 1  # only the back end's score counts, in short trials and in long ones
    decision = DecisionLayer(backend=_BACKENDS[cell.development](trials.scores, trials.truth), weights=weights)
    return Model(replace(model.ensemble, decisions={stage: decision}), model.summary, model.seen)
