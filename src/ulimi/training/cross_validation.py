"""Cross-validation by speaker: the trials on which the decision layer is fitted."""

import functools
import operator
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace

import numpy as np

from ulimi.common.arrays import Arrays, Mask, nest
from ulimi.corpus.clip import Clip
from ulimi.corpus.folds import assign_folds
from ulimi.corpus.index import ClipIndex
from ulimi.dataset.evidence import load_evidence
from ulimi.dataset.examples import TrainingExample
from ulimi.dataset.shards import Shard, TrainingData
from ulimi.decision.layer import Trials
from ulimi.inference.ensemble import Ensemble, Evidence, pooled
from ulimi.recipes import Recipe
from ulimi.runtime.progress import track
from ulimi.systems.base import Scores

_POOL = 3  # windows of one speaker that stand in for a long recording


def training_part(recipe: Recipe, data: TrainingData) -> TrainingData:
    """The part of `data` that the systems learn from."""
    return data if recipe.excerpts else data.part(lambda example: not example.excerpt)


def fit_systems(recipe: Recipe, data: TrainingData) -> Arrays:
    return functools.reduce(operator.or_, (nest(str(n), system.fit(data)) for n, system in enumerate(recipe.systems)))


def _speaker_pools(shard: Shard, evidence: Sequence[Evidence]) -> tuple[list[Evidence], list[bool]]:
    """Every example, then sums of one speaker's whole windows; and which of those trials are original windows."""
    alike: dict[object, list[Evidence]] = {}
    for example, each in zip(shard.examples, evidence, strict=True):
        alike.setdefault((example.clip.group, example.line), []).extend([] if example.excerpt else [each])
    pools = [pooled(own[n : n + _POOL])[0] for own in alike.values() for n in range(0, len(own) - 1, _POOL)]
    return [*evidence, *pools], [example.original for example in shard.examples] + [False] * len(pools)


def _clip_pools(shard: Shard, evidence: Sequence[Evidence]) -> tuple[list[Evidence], list[bool]]:
    """The sum of each clip's crops, then the crops of clips that have several; and which of those are the sums."""
    by_clip: dict[Clip, list[Evidence]] = {}
    for example, each in zip(shard.examples, evidence, strict=True):
        by_clip.setdefault(example.clip, []).append(each)
    crops = [each for own in by_clip.values() if len(own) > 1 for each in own]
    return [*(pooled(own)[0] for own in by_clip.values()), *crops], [True] * len(by_clip) + [False] * len(crops)


def _score_shard(ensemble: Ensemble, pool_clips: bool, fold: int, shard: Shard) -> Trials:
    evidence, whole = (_clip_pools if pool_clips else _speaker_pools)(shard, load_evidence(ensemble, shard.examples))
    scores, seconds = Scores.join(ensemble.system_scores(evidence)), np.array([each.seconds for each in evidence])
    truth, folds = np.full(len(evidence), shard.language), np.full(len(evidence), fold)
    return Trials(scores.opinions, scores.rejection_features, seconds, truth, folds, np.array(whole))


def score_trials(ensemble: Ensemble, data: TrainingData, fold: int, *, pool_clips: bool = False) -> Trials:
    """Trials of every length from held-out `data`. `pool_clips` is for examples that are crops of their clips."""
    work = functools.partial(_score_shard, ensemble, pool_clips, fold)
    return Trials.join(list(data.executor.map(work, data.shards, home=lambda shard: shard.home)))


@dataclass(frozen=True)
class Validation:
    trials: Trials
    trusted: Mask
    """The trials whose speakers were really new to the model, or all of them if too few were."""
    windows: list[TrainingExample]
    """One for each whole trial."""


def cross_validate(recipe: Recipe, data: TrainingData, indexes: Sequence[ClipIndex], device: str) -> Validation | None:
    """None where there is too little to hold anything out."""
    everything, sample = training_part(recipe, data), data.thinned(recipe.calibration_seconds)
    kept = {example.window for example in sample.examples}
    thinned: Iterable[ClipIndex] = (replace(s, windows=tuple(p for p in s.windows if p in kept)) for s in indexes)
    assigned, lone = assign_folds([index for index in thinned if index.windows], recipe.folds, data.seed)

    def fold_of(example: TrainingExample) -> int | None:
        return assigned.get((example.clip.language, example.window.key))

    parts, windows = [], []
    folds = sorted(set(assigned.values()))
    for fold in track(folds, "Cross-validating", len(folds)):
        rest = training_part(recipe, sample).part(lambda example: fold_of(example) != fold)  # noqa: B023
        held = sample.part(lambda example: fold_of(example) == fold and example.speed == 1)  # noqa: B023
        parts.append(
            score_trials(Ensemble(recipe, fit_systems(recipe, replace(rest, whole=everything)), device), held, fold)
        )
        windows += [example for example in held.examples if example.original]
    if not parts:
        return None
    trials = Trials.join(parts)
    trusted = np.array([label not in lone for label in data.languages])[trials.truth]
    return Validation(trials, trusted if len(np.unique(trials.truth[trusted])) > 1 else np.ones_like(trusted), windows)
