"""Finding clips whose label is wrong, from a model's probabilities for them."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

import numpy as np

from ulimi.common.arrays import Floats
from ulimi.common.languages import family_of, match
from ulimi.corpus.clip import Clip, Corpus
from ulimi.corpus.index import ClipIndex
from ulimi.model.model import Model
from ulimi.recipes import Recipe
from ulimi.runtime.executor import Executor
from ulimi.training.fitting import fit, pinned

LabelVerdict = Literal["match", "mismatch", "unsure"]

_UNLIKELY, _LIKELY, _SURE = 0.1, 0.5, 0.8  # probabilities of a language for one clip
_RULED_OUT = 0.02
_CONTRAST_SHARE = 0.3
"""Of one label's clips: where this many rule out a language that others are surely in, the label holds two."""
_RECURRING_CLIPS, _RECURRING_SHARE = 3, 0.08
"""A model errs on some clips of a clean corpus. A second language is real once it takes both this many."""


@dataclass(frozen=True)
class LabelCheck:
    """What a model makes of the label of one clip that has speech."""

    clip: Clip
    verdict: LabelVerdict
    language: str
    """The model's best language for the clip."""
    probability: float
    """Of that language."""

    def __str__(self) -> str:
        answer = f"{self.language} ({self.probability:.2f})" if self.probability >= _LIKELY else "another language"
        return f"{self.clip.description}: labelled {self.clip.language}, sounds like {answer}"


def check_labels(clips: Sequence[Clip], probabilities: Floats, languages: Sequence[str]) -> list[LabelCheck]:
    """A verdict for each clip. `probabilities` is (clips, languages), and a row may add up to less than 1."""
    rows_by_label = defaultdict(list)
    for row, clip in enumerate(clips):
        rows_by_label[clip.language].append(row)
    checks = {}
    for label, rows in rows_by_label.items():
        label_probabilities = probabilities[rows]
        if own := match(label, languages):
            verdicts = _known_label_verdicts(label_probabilities, languages.index(own))
        else:
            verdicts = _new_label_verdicts(label_probabilities, label, languages)
        for row, verdict in zip(rows, verdicts, strict=True):
            best = int(probabilities[row].argmax())
            checks[row] = LabelCheck(clips[row], verdict, languages[best], float(probabilities[row, best]))
    return [checks[row] for row in range(len(clips))]


def _known_label_verdicts(probabilities: Floats, column: int) -> list[LabelVerdict]:
    """A clip is a mismatch where the model is sure of another language.

    The other language may be one that the model cannot name. So where it is sure of the label for many clips and
    rules the label out for many others, those are mismatches too.
    """
    own = probabilities[:, column]
    mismatched = (own < _UNLIKELY) & (probabilities.max(axis=1) > _SURE)
    if min(np.mean(own > _SURE), np.mean(own < _RULED_OUT)) >= _CONTRAST_SHARE:
        mismatched |= own < _RULED_OUT
    return np.select([mismatched, own >= _LIKELY], ["mismatch", "match"], "unsure").tolist()


def _new_label_verdicts(probabilities: Floats, label: str, languages: Sequence[str]) -> list[LabelVerdict]:
    """For a label that the model lacks, which is never a match.

    A model takes a new language for one that it knows, so being sure of that one proves nothing. A second language
    shows as a contrast: some clips are surely in it, and many others surely not. The label's relatives never count.
    """
    family = family_of(label)
    is_relative = np.array([family is not None and family == family_of(language) for language in languages])
    is_second = (np.mean(probabilities < _RULED_OUT, axis=0) >= _CONTRAST_SHARE) & ~is_relative
    mismatched = (probabilities[:, is_second] > _SURE).any(axis=1)
    return np.where(mismatched, "mismatch", "unsure").tolist()


def holds_another_language(checks: Sequence[LabelCheck]) -> bool:
    """Whether the clips of one label have more mismatches than a model's own errors explain."""
    rivals = Counter(check.language for check in checks if check.verdict == "mismatch")
    recurs = any(count >= max(_RECURRING_CLIPS, _RECURRING_SHARE * len(checks)) for count in rivals.values())
    return recurs or rivals.total() >= max(_CONTRAST_SHARE * len(checks), 1)


def check_with_model(model: Model, clips: Sequence[Clip], jobs: int | None = None) -> list[LabelCheck]:
    """Check labels with a trained model. Clips that have no speech, or cannot be read, get no entry."""
    evaluation = model.evaluate(Corpus(list(clips)), include_seen=True, jobs=jobs)
    scored = [(trial.clip, trial.posterior) for trial in evaluation.trials if trial.posterior]
    probabilities = np.array([np.exp(each.logs) * (1 - each.unknown_probability) for _, each in scored])
    return check_labels([clip for clip, _ in scored], probabilities, evaluation.labels)


def check_by_cross_validation(recipe: Recipe, indexes: Sequence[ClipIndex], executor: Executor) -> list[LabelCheck]:
    """Check each clip's label with `recipe`, trained on the other speakers. It needs two languages or more."""
    trained = fit(pinned(recipe), indexes, executor)
    by_clip: dict[Clip, list[Floats]] = defaultdict(list)
    for window, logs in zip(trained.windows, trained.logs, strict=True):
        by_clip[window.clip].append(np.exp(logs))
    probabilities = np.array([np.mean(windows, axis=0) for windows in by_clip.values()])
    return check_labels([*by_clip], probabilities, trained.model.languages)
