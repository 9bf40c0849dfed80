"""Choosing the probability from which a language is named, so that at most a given share of the names is wrong."""

from collections.abc import Mapping

import numpy as np

from ulimi.common.arrays import Ints, Mask
from ulimi.inference.options import DEFAULT_MIN_PROBABILITY
from ulimi.model.summary import Threshold

THRESHOLDS = (DEFAULT_MIN_PROBABILITY, 0.7, 0.8, 0.85, 0.9, 0.95, 0.98)
CONFIDENCE = 0.9
"""The chance that a promised bound holds."""
_EACH_CONFIDENCE = 0.95  # of the test at each threshold; the tests share most of their clips, so they seldom differ
_CAUTION = 0.5  # of the limit: what an error rate that cannot be promised must stay within
_LABELS_STEP, _MOST_LABELS = 10, 100_000


def upper_bound(wrong: float, named: float) -> float:
    """Clopper and Pearson's one-sided bound on the share of the names that is wrong."""
    from scipy.special import betaincinv

    return float(betaincinv(wrong + 1, named - wrong, _EACH_CONFIDENCE)) if named > wrong else 1.0


def design_effect(wrong: Mask, speakers: Ints) -> float:
    """How many clips tell as much as one independent clip, since a speaker's clips tend to be wrong together."""
    if not wrong.any() or wrong.all():
        return 1.0
    residuals = wrong - wrong.mean()
    return max(1.0, float(np.sum(np.bincount(speakers, residuals) ** 2) / np.sum(residuals**2)))


def choose_threshold(outcomes: Mapping[float, tuple[Mask, Mask]], speakers: Ints, max_error: float) -> Threshold:
    """The lowest threshold whose bound is within `max_error` or, if the clips promise none, a cautious one.

    `outcomes` has, for each threshold, which of a fair sample of held-out clips are named and which wrongly so.
    """
    if not len(speakers):
        return Threshold(max(THRESHOLDS), None, None, promised=False, more_labels=_labels_needed(0, 1, max_error))
    effect = design_effect(outcomes[min(outcomes)][1], speakers)
    counts = {threshold: (wrong.sum(), named.sum()) for threshold, (named, wrong) in outcomes.items()}
    promised = [
        each for each, (wrong, named) in counts.items() if upper_bound(wrong / effect, named / effect) <= max_error
    ]
    cautious = [each for each, (wrong, named) in counts.items() if wrong + 1 <= _CAUTION * max_error * named]
    chosen = min(promised or cautious or [max(outcomes)])
    wrong, named = counts[chosen]
    # Half an error is added, since more labels will find some errors where these found none.
    clips = len(speakers) * effect
    needed = [_labels_needed((wrong + 0.5) / clips, named / clips, max_error) for wrong, named in counts.values()]
    fewest = min(filter(None, needed), default=None)
    more_labels = 0 if promised else fewest and max(fewest - len(speakers), _LABELS_STEP)
    error = float(wrong / named) if named else None
    return Threshold(chosen, float(named / len(speakers)), error, bool(promised), more_labels)


def _labels_needed(wrong_share: float, named_share: float, max_error: float) -> int | None:
    """How many labels would promise `max_error`, if these shares of them were named and wrong. None if none would."""
    if wrong_share >= max_error * named_share:
        return None
    size = float(_LABELS_STEP)
    while size <= _MOST_LABELS and upper_bound(wrong_share * size, named_share * size) > max_error:
        size += max(_LABELS_STEP, round(size / 10, -1))
    return int(size) if size <= _MOST_LABELS else None
