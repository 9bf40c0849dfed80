"""The wrong labels that `audit` reports: only those that a model's own errors do not explain."""

from collections import Counter, defaultdict
from collections.abc import Sequence

import numpy as np

from ulimi.common.arrays import Floats
from ulimi.corpus.clip import Clip
from ulimi.corpus.index import ClipIndex
from ulimi.curation.labels import LabelCheck, check_labels
from ulimi.inference.embedding import probability_vectors
from ulimi.recipes import Recipe
from ulimi.runtime.executor import Executor
from ulimi.training.splitters import BySpeaker
from ulimi.training.trainer import fit

_SURE = 0.8  # the probability of the other language, from a cross-validated model
_RECURRING_CLIPS, _RECURRING_SHARE = 2, 0.06
"""A model errs on some clips of a clean corpus. A second language is real once it takes both this many."""
_SCATTERED_SHARE = 0.25
"""Wrong labels are also real once more than this share of the clips are mismatches, in any languages."""


def holds_another_language(checks: Sequence[LabelCheck]) -> bool:
    """Whether the clips of one label have more mismatches than a model's own errors explain."""
    rivals = Counter(check.language for check in checks if check.verdict == "mismatch")
    recurs = any(count >= max(_RECURRING_CLIPS, _RECURRING_SHARE * len(checks)) for count in rivals.values())
    return recurs or rivals.total() > _SCATTERED_SHARE * len(checks)


def is_surely_wrong(check: LabelCheck) -> bool:
    """Whether a mismatch is sure enough to report from a model that was trained on the corpus, and may be weak."""
    return check.verdict == "mismatch" and check.probability > _SURE and check.language != check.clip.language


def check_by_cross_validation(recipe: Recipe, indexes: Sequence[ClipIndex], executor: Executor) -> list[LabelCheck]:
    """Check each clip's label with `recipe`, trained on the other speakers. It needs two languages or more."""
    trained = fit(recipe.pinned(), indexes, executor, BySpeaker(recipe.folds, recipe.calibration_seconds))
    by_clip: dict[Clip, list[Floats]] = defaultdict(list)
    for clip, logs in trained.held_out:
        by_clip[clip].append(logs)
    if not by_clip:
        return []
    vectors = probability_vectors(np.array([np.mean(windows, axis=0) for windows in by_clip.values()]))
    probabilities = np.array([np.exp(windows).mean(axis=0) for windows in by_clip.values()])
    return check_labels([*by_clip], vectors, probabilities, trained.model.languages)
