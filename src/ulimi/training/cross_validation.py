"""Cross-validation: the one loop over folds, and the trials on which decision layers are fitted."""

import functools
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np

from ulimi.common.arrays import Floats, Mask
from ulimi.corpus.clip import Clip
from ulimi.dataset.evidence import load_evidence
from ulimi.dataset.shards import Shard, TrainingData
from ulimi.decision.fitting import Trials
from ulimi.inference.ensemble import Ensemble, Evidence, pooled
from ulimi.runtime.progress import track
from ulimi.systems.base import TrialScores
from ulimi.training.splitters import Fold

_POOL = 3  # windows of one speaker that stand in for a long recording


def held_out(folds: Sequence[Fold], train: Callable[[TrainingData], Ensemble]) -> Iterator[tuple[Fold, Ensemble]]:
    """Each fold, with the ensemble that `train` makes without its test part."""
    return ((fold, train(fold.train)) for fold in track(folds, "Cross-validating", len(folds)))


@dataclass(frozen=True)
class Validation:
    trials: dict[int, Trials]
    """By stage. The same trials are in each."""
    trusted: Mask
    """The trials whose speakers were really new to the model, or all of them if too few were."""
    clips: list[Clip]
    """One for each whole trial."""


def cross_validate(folds: Sequence[Fold], train: Callable[[TrainingData], Ensemble]) -> Validation:
    """Trials of every length from each of `folds`, of which there is at least one."""
    scored = [
        each
        for number, (fold, ensemble) in enumerate(held_out(folds, train))
        for each in _score_fold(ensemble, fold, number)
    ]
    trials = {stage: Trials.join([by_stage[stage] for by_stage, _ in scored]) for stage in scored[0][0]}
    truth, one_speaker = trials[max(trials)].truth, folds[0].one_speaker
    trusted = np.array([label not in one_speaker for label in folds[0].test.languages])[truth]
    if len(np.unique(truth[trusted])) < 2:
        trusted[:] = True
    return Validation(trials, trusted, [clip for _, clips in scored for clip in clips])


def _score_fold(ensemble: Ensemble, fold: Fold, number: int) -> Iterator[tuple[dict[int, Trials], list[Clip]]]:
    test = fold.test.part(lambda example: example.speed == 1 and not example.beside_crops)
    present = np.isin(test.languages, fold.train.languages)
    return test.executor.map(
        functools.partial(_score_shard, ensemble, present, number), test.shards, home=lambda shard: shard.home
    )


@dataclass(frozen=True)
class _Trial:
    clip: Clip
    evidence: Evidence
    distorted: bool
    whole: bool = False


def _pool(trials: Sequence[_Trial], *, whole: bool) -> _Trial:
    [evidence] = pooled(trial.evidence for trial in trials)
    return _Trial(trials[0].clip, evidence, any(trial.distorted for trial in trials), whole)


def _with_speaker_pools(shard: Shard, singles: Sequence[_Trial]) -> list[_Trial]:
    """Every example, then sums of one speaker's whole windows. The original windows are the whole trials."""
    alike: dict[object, list[_Trial]] = {}
    for example, trial in zip(shard.examples, singles, strict=True):
        alike.setdefault((example.clip.group, example.line), []).extend([] if example.excerpt else [trial])
    pools = [_pool(own[n : n + _POOL], whole=False) for own in alike.values() for n in range(0, len(own) - 1, _POOL)]
    return [replace(trial, whole=each.original) for each, trial in zip(shard.examples, singles, strict=True)] + pools


def _with_clip_pools(shard: Shard, crops: Sequence[_Trial]) -> list[_Trial]:
    """The sum of each pass over a clip, then the crops of passes that have several. The first is the whole trial."""
    passes: dict[tuple[Clip, int], list[_Trial]] = {}
    for example, crop in zip(shard.examples, crops, strict=True):
        passes.setdefault((example.clip, example.copy), []).append(crop)
    sums = [_pool(own, whole=copy == 0) for (_, copy), own in passes.items()]
    return sums + [crop for own in passes.values() if len(own) > 1 for crop in own]


def _in_all_languages(values: Floats, present: Mask) -> Floats:
    """(..., languages), where a language that is not `present` gets the lowest value of those that are."""
    filled = np.repeat(values.min(axis=-1, keepdims=True), len(present), axis=-1)
    filled[..., present] = values
    return filled


def _score_shard(ensemble: Ensemble, present: Mask, fold: int, shard: Shard) -> tuple[dict[int, Trials], list[Clip]]:
    """A shard's trials at each stage, and the clip of each whole one. The ensemble has the `present` languages."""
    examples = zip(shard.examples, load_evidence(ensemble, shard.examples), strict=True)
    singles = [_Trial(example.clip, evidence, example.distorted) for example, evidence in examples]
    trials = (_with_clip_pools if ensemble.recipe.crops else _with_speaker_pools)(shard, singles)
    by_system = ensemble.system_scores([trial.evidence for trial in trials])

    def of_stage(stage: int) -> Trials:
        found = TrialScores.join(by_system[:stage])
        return Trials(
            scores=_in_all_languages(found.scores, present),
            rejection_features=_in_all_languages(found.rejection_features, present),
            seconds=np.array([trial.evidence.seconds for trial in trials]),
            truth=np.full(len(trials), shard.language),
            fold=np.full(len(trials), fold),
            whole=np.array([trial.whole for trial in trials]),
            distorted=np.array([trial.distorted for trial in trials]),
        )

    whole_clips = [trial.clip for trial in trials if trial.whole]
    return {stage: of_stage(stage) for stage in ensemble.recipe.all_stages}, whole_clips
