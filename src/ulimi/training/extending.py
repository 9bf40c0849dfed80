"""Extending a model's encoder systems with more data, and cross-validating what that gains and costs."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np

from ulimi.common.arrays import Arrays, nest, unnest
from ulimi.common.wording import counted
from ulimi.corpus.folds import assign_folds
from ulimi.corpus.index import ClipIndex
from ulimi.dataset.evidence import load_evidence
from ulimi.dataset.examples import TrainingExample
from ulimi.dataset.shards import TrainingData
from ulimi.inference.ensemble import Ensemble, Evidence
from ulimi.recipes import Recipe
from ulimi.runtime.progress import track
from ulimi.systems.encoder.system import EncoderSystem
from ulimi.training.cross_validation import training_part

_FOLDS = 3
_WINDOWS_TESTED = 100  # of each language in each fold
_WINDOWS_MOVED = 8  # of each language in each fold, to each of the old languages
_LOSSES_NAMED, _LEAST_LOSS = 3, 0.05


def encoder_systems(recipe: Recipe) -> list[EncoderSystem]:
    return [system for system in recipe.systems if isinstance(system, EncoderSystem)]


def extend_systems(recipe: Recipe, arrays: Arrays, data: TrainingData) -> Arrays:
    extended = dict(arrays)
    for number, system in enumerate(encoder_systems(recipe)):
        extended |= nest(str(number), system.extend(unnest(str(number), arrays), training_part(recipe, data)))
    return extended


@dataclass
class _Outcomes:
    """One added language's results on held-out windows."""

    found: list[bool] = field(default_factory=list)
    moved_windows: int = 0
    """To each old language."""
    taken: Counter[str] = field(default_factory=Counter)
    """By old language: how many of those were still given the added one."""

    def note(self, label: str, old_languages: int, *, one_speaker: bool) -> str:
        if not self.found:
            return f"{label}: there is too little to hold out, so it was not tested"
        whose = "its one voice, which flatters it" if one_speaker else "new speakers"
        note = (
            f"{label}: found in {np.mean(self.found):.0%} of {counted(len(self.found), 'held-out window')} of {whose}"
        )
        if not old_languages:
            return note
        losses = {other: count / self.moved_windows for other, count in self.taken.most_common()}
        worst = [f"{other} {share:.0%}" for other, share in losses.items() if share >= _LEAST_LOSS][:_LOSSES_NAMED]
        note += f"; it takes an estimated {sum(losses.values()) / old_languages:.1%} of the other languages' speech"
        return f"{note} ({', '.join(worst)})" if worst else note


def _moved(ensemble: Ensemble, evidence: Sequence[Evidence], language: int) -> list[Evidence]:
    by_system = [
        system.moved(unnest(str(n), ensemble.arrays), np.stack([each.statistics[n] for each in evidence]), language)
        for n, system in enumerate(encoder_systems(ensemble.recipe))
    ]
    return [Evidence(tuple(rows[n] for rows in by_system), each.seconds) for n, each in enumerate(evidence)]


def validation_notes(
    recipe: Recipe, old: Arrays, data: TrainingData, indexes: Sequence[ClipIndex], device: str
) -> list[str]:
    """For each language of `data`: how often it is found in held-out speech, and what it takes from the others.

    The old languages' recordings are not at hand, so held-out windows stand in for them, moved to each one's mean.
    """
    assigned, one_speaker = assign_folds(indexes, _FOLDS, data.seed)
    outcomes = {language: _Outcomes() for language in np.flatnonzero(data.counts()).tolist()}
    others = [language for language in np.flatnonzero(old["0.counts"]).tolist() if language not in outcomes]

    def in_fold(fold: int, example: TrainingExample) -> bool:
        return assigned.get((example.clip.language, example.window.key)) == fold

    def test(fold: int) -> None:
        arrays = extend_systems(recipe, old, data.part(lambda example: not in_fold(fold, example)))
        ensemble = Ensemble(recipe, arrays, device)
        held = [example for example in data.examples if example.original and in_fold(fold, example)]
        for language, own in outcomes.items():
            examples = [each for each in held if each.clip.language == data.languages[language]]
            if not (evidence := load_evidence(ensemble, examples[:_WINDOWS_TESTED])):
                continue
            own.found += (ensemble.best_languages(evidence) == language).tolist()
            own.moved_windows += len(sample := evidence[:: max(len(evidence) // _WINDOWS_MOVED, 1)])
            for other in others:
                answers = ensemble.best_languages(_moved(ensemble, sample, other))
                own.taken[data.languages[other]] += int(np.sum(answers == language))

    folds = sorted(set(assigned.values()))
    for fold in track(folds, "Cross-validating", len(folds)):
        test(fold)
    labelled = ((data.languages[language], own) for language, own in outcomes.items())
    return [own.note(label, len(others), one_speaker=label in one_speaker) for label, own in labelled]
