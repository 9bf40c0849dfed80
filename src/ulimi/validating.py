"""Cross-validation by speaker: the trials on which the decision layer is fitted."""

import functools
import operator
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace

import numpy as np

from ulimi.arrays import Arrays, Mask, nest
from ulimi.corpus.folds import assign_folds
from ulimi.corpus.survey import Survey
from ulimi.decision.layer import Trials
from ulimi.judging import Evidence, Panel, pooled
from ulimi.recipes import Recipe
from ulimi.runtime.progress import track
from ulimi.systems.data import Shard, TrainingData
from ulimi.systems.pieces import Piece

_POOL = 3  # windows of one speaker that stand in for a long recording


def taught(recipe: Recipe, data: TrainingData) -> TrainingData:
    """The part of `data` that the systems learn from."""
    return data if recipe.excerpts else data.part(lambda piece: not piece.excerpt)


def fit_systems(recipe: Recipe, data: TrainingData) -> Arrays:
    return functools.reduce(operator.or_, (nest(str(n), system.fit(data)) for n, system in enumerate(recipe.systems)))


def _score_shard(panel: Panel, shard: Shard) -> Trials:
    """A trial for each piece, in order, then some for pools of them."""
    evidence = panel.recall(shard.pieces)
    alike: dict[object, list[Evidence]] = {}
    for piece, each in zip(shard.pieces, evidence, strict=True):
        alike.setdefault((piece.clip.group, piece.line), []).extend([] if piece.excerpt else [each])
    evidence += [pooled(own[n : n + _POOL]) for own in alike.values() for n in range(0, len(own) - 1, _POOL)]
    scores, count = panel.scores(evidence), len(evidence)
    whole = np.pad([piece.original for piece in shard.pieces], (0, count - len(shard.pieces)))
    seconds = np.array([each.seconds for each in evidence])
    return Trials(scores.opinions, scores.cues, seconds, np.full(count, shard.language), np.zeros(count, int), whole)


def score_trials(panel: Panel, data: TrainingData, fold: int) -> Trials:
    shards = data.executor.map(functools.partial(_score_shard, panel), data.shards, home=lambda shard: shard.home)
    trials = Trials.join(list(shards))
    return replace(trials, fold=trials.fold + fold)


@dataclass(frozen=True)
class Validation:
    trials: Trials
    trusted: Mask
    """The trials whose speakers were really new to the model, or all of them if too few were."""
    windows: list[Piece]
    """One for each whole trial."""


def cross_validate(recipe: Recipe, data: TrainingData, surveys: Sequence[Survey], device: str) -> Validation | None:
    """None where there is too little to hold anything out."""
    everything, sample = taught(recipe, data), data.thinned(recipe.calibration_seconds)
    kept = {piece.place for piece in sample.pieces}
    thinned: Iterable[Survey] = (replace(s, places=tuple(p for p in s.places if p in kept)) for s in surveys)
    assigned, lone = assign_folds([survey for survey in thinned if survey.places], recipe.folds, data.seed)

    def fold_of(piece: Piece) -> int | None:
        return assigned.get((piece.clip.language, piece.place.key))

    parts, windows = [], []
    folds = sorted(set(assigned.values()))
    for fold in track(folds, "Cross-validating", len(folds)):
        rest = taught(recipe, sample).part(lambda piece: fold_of(piece) != fold)  # noqa: B023
        held = sample.part(lambda piece: fold_of(piece) == fold)  # noqa: B023
        parts.append(
            score_trials(Panel(recipe, fit_systems(recipe, replace(rest, whole=everything)), device), held, fold)
        )
        windows += [piece for piece in held.pieces if piece.original]
    if not parts:
        return None
    trials = Trials.join(parts)
    trusted = np.array([label not in lone for label in data.languages])[trials.truth]
    return Validation(trials, trusted if len(np.unique(trials.truth[trusted])) > 1 else np.ones_like(trusted), windows)
