"""What `add` gains and costs, by cross-validation."""

from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field

import numpy as np

from ulimi.common.wording import counted
from ulimi.dataset.evidence import load_evidence
from ulimi.dataset.shards import TrainingData
from ulimi.inference.ensemble import Ensemble, Evidence
from ulimi.model.model import Model
from ulimi.training.base_model import encoders_of
from ulimi.training.cross_validation import held_out
from ulimi.training.splitters import BySpeaker

_FOLDS = 3
_WINDOWS_TESTED = 100  # of each language in each fold
_WINDOWS_SHIFTED = 8  # of each language in each fold, to each of the old languages
_LOSSES_NAMED, _LEAST_LOSS = 3, 0.05


@dataclass
class _Outcomes:
    """One added language's results on held-out windows."""

    found: list[bool] = field(default_factory=list)
    shifted_windows: int = 0
    """How many were shifted to each old language."""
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
        losses = {other: count / self.shifted_windows for other, count in self.taken.most_common()}
        worst = [f"{other} {share:.0%}" for other, share in losses.items() if share >= _LEAST_LOSS][:_LOSSES_NAMED]
        note += f"; it takes an estimated {sum(losses.values()) / old_languages:.1%} of the other languages' speech"
        return f"{note} ({', '.join(worst)})" if worst else note


def _shifted_to(language: int, ensemble: Ensemble, evidence: Sequence[Evidence]) -> list[Evidence]:
    by_system = [
        system.classifier.shifted_to(language, np.stack([each.statistics[number] for each in evidence]))
        for number, system in enumerate(encoders_of(ensemble))
    ]
    return [Evidence(tuple(rows[n] for rows in by_system), each.seconds) for n, each in enumerate(evidence)]


def validation_notes(old: Model, data: TrainingData, extend: Callable[[TrainingData], Ensemble]) -> list[str]:
    """For each language of `data`: how often the cascade finds it in held-out speech, and what it takes from others.

    The old languages' recordings are not at hand, so held-out windows stand in for them, shifted to each one's mean.
    """
    folds, stages = BySpeaker(_FOLDS).split(data), old.recipe.stages(old.effort)
    outcomes = {language: _Outcomes() for language in np.flatnonzero(data.counts()).tolist()}
    trained = np.flatnonzero(encoders_of(old.ensemble)[0].classifier.trained).tolist()
    others = [language for language in trained if language not in outcomes]
    for fold, ensemble in held_out(folds, extend):
        originals = [example for example in fold.test.examples if example.original]
        for language, own in outcomes.items():
            examples = [each for each in originals if each.clip.language == data.languages[language]]
            if not (evidence := load_evidence(ensemble, examples[:_WINDOWS_TESTED])):
                continue
            own.found += (ensemble.best_languages(evidence, stages) == language).tolist()
            own.shifted_windows += len(sample := evidence[:: max(len(evidence) // _WINDOWS_SHIFTED, 1)])
            for other in others:
                answers = ensemble.best_languages(_shifted_to(other, ensemble, sample), stages)
                own.taken[data.languages[other]] += int(np.sum(answers == language))
    one_speaker = folds[0].one_speaker if folds else frozenset()
    labelled = ((data.languages[language], own) for language, own in outcomes.items())
    return [own.note(label, len(others), one_speaker=label in one_speaker) for label, own in labelled]
