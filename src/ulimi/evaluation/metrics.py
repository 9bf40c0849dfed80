"""How good a set of answers is. `logs` are log probabilities under equal priors, (trials, languages)."""

from collections.abc import Hashable, Sequence

import numpy as np

from ulimi.common.arrays import Floats, Ints, Mask, log_sum_exp

_RESAMPLES = 2000
SIGNIFICANCE = 0.05
CALIBRATION_BINS = 10
_PRIMARY_ALARM_WEIGHTS = (1, 9)  # the odds against the target language


def _speaker_totals(values: Floats, speakers: Sequence[Hashable]) -> tuple[Floats, Ints]:
    """Each speaker's sum of `values`, and number of them."""
    numbers: dict[Hashable, int] = {}
    group = [numbers.setdefault(speaker, len(numbers)) for speaker in speakers]
    return np.bincount(group, values).astype(np.float64), np.bincount(group)


def interval(values: Floats, speakers: Sequence[Hashable]) -> tuple[float, float]:
    """The 95% interval of the mean of `values`, from bootstrap samples of whole speakers."""
    totals, sizes = _speaker_totals(values, speakers)
    rng = np.random.default_rng(0)
    draws = (rng.integers(len(sizes), size=len(sizes)) for _ in range(_RESAMPLES))
    means = [totals[draw].sum() / sizes[draw].sum() for draw in draws]
    low, high = np.quantile(means, [SIGNIFICANCE / 2, 1 - SIGNIFICANCE / 2])
    return float(low), float(high)


def accuracy_interval(right: Mask, speakers: Sequence[Hashable]) -> tuple[float, float]:
    """The bootstrap's interval, but no narrower than Wilson's: a few clips that are all right prove little."""
    low, high = interval(right.astype(np.float64), speakers)
    share, spread = right.mean(), 1.96**2 / len(right)
    reach = np.sqrt(spread * share * (1 - share) + spread**2 / 4)
    wilson = np.clip((share + spread / 2 + np.array([-reach, reach])) / (1 + spread), 0, 1)
    return min(low, float(wilson[0])), max(high, float(wilson[1]))


def paired_test(gains: Floats, speakers: Sequence[Hashable]) -> tuple[float, tuple[float, float]]:
    """The two-sided p-value and the 95% interval of the mean of `gains`, which lie between -1 and 1.

    Each speaker's total takes a random sign, and the interval holds every mean that this test does not reject, so
    the two always agree. Flipping some speakers lowers the total just where their own mean is above the supposed one.
    The test therefore needs only the means of random subsets of speakers (Hartigan's typical values).
    """
    totals, sizes = _speaker_totals(gains, speakers)
    rng = np.random.default_rng(0)
    subsets = (rng.random(len(sizes)) < 0.5 for _ in range(_RESAMPLES))
    means = np.sort([totals[subset].sum() / sizes[subset].sum() for subset in subsets if subset.any()])
    ties = 1 + _RESAMPLES - len(means)  # the signs as observed, and each draw that flips nobody
    as_extreme = ties + min(np.sum(means <= 0), np.sum(means >= 0))
    p_value = min(1.0, float(2 * as_extreme / (_RESAMPLES + 1)))
    outside = int(SIGNIFICANCE / 2 * (_RESAMPLES + 1)) - ties  # so many means lie beyond each end
    if outside < 0:  # too few speakers to reject any mean
        return p_value, (-1.0, 1.0)
    return p_value, (float(means[outside]), float(means[-1 - outside]))


def detection_ratios(logs: Floats) -> Floats:
    """Each language's log-likelihood ratio against the mean of the others."""
    others = np.column_stack([log_sum_exp(np.delete(logs, n, axis=1)) for n in range(logs.shape[1])])
    return logs - others + np.log(logs.shape[1] - 1)


def det_curve(targets: Floats, others: Floats) -> tuple[Floats, Floats]:
    """The rates of false alarms and of misses as the threshold rises."""
    thresholds = np.append(np.unique(np.concatenate([targets, others])), np.inf)
    misses = np.searchsorted(np.sort(targets), thresholds) / len(targets)
    return 1 - np.searchsorted(np.sort(others), thresholds) / len(others), misses


def equal_error(targets: Floats, others: Floats) -> float:
    """The rate of misses at the threshold where it equals the rate of false alarms."""
    alarms, misses = det_curve(targets, others)
    return float(np.interp(0, misses - alarms, misses))


def detection_trials(logs: Floats, truth: Ints) -> tuple[Floats, Floats]:
    """The ratios of target and non-target trials, pooled over languages."""
    ratios, own = detection_ratios(logs), np.eye(logs.shape[1], dtype=bool)[truth]
    return ratios[own], ratios[~own]


def _detection_costs(logs: Floats, truth: Ints, thresholds: Floats, alarm_weight: float = 1) -> Floats:
    """At each threshold, the mean rate of misses plus `alarm_weight` times the mean rate of false alarms.

    Every language must have trials. Each weighs the same, and so does each pair, however many trials it has.
    """
    languages = logs.shape[1]
    is_target = np.eye(languages, dtype=bool)[truth]
    trial_weights = 1 / (languages * np.bincount(truth)[truth, None])
    # With all accepted the cost is `alarm_weight`. Each refusal then adds a miss, or takes a false alarm away.
    changes = (trial_weights * np.where(is_target, 1, -alarm_weight / (languages - 1))).ravel()
    ratios = detection_ratios(logs).ravel()
    order = ratios.argsort()
    costs = np.maximum(alarm_weight + np.append(0, changes[order].cumsum()), 0)
    return costs[np.searchsorted(ratios[order], thresholds, side="right")]


def _actual_cost(logs: Floats, truth: Ints, alarm_weight: float) -> float:
    """The cost at the threshold that is best for calibrated scores."""
    return float(_detection_costs(logs, truth, np.log([alarm_weight]), alarm_weight)[0])


def cavg(logs: Floats, truth: Ints) -> float:
    """NIST LRE 2007's actual cost, in which a miss and a false alarm each count a half."""
    return _actual_cost(logs, truth, 1) / 2


def min_cavg(logs: Floats, truth: Ints) -> float:
    """The lowest `cavg` that one threshold, shared by all the languages, can give."""
    return float(_detection_costs(logs, truth, np.unique(detection_ratios(logs))).min() / 2)


def cprimary(logs: Floats, truth: Ints) -> float:
    """NIST LRE 2017 and 2022's primary cost: the mean of the actual costs at target priors of 0.5 and 0.1."""
    return float(np.mean([_actual_cost(logs, truth, weight) for weight in _PRIMARY_ALARM_WEIGHTS]))


def cllr(logs: Floats, truth: Ints) -> float:
    """The multiclass log loss in bits, with languages weighted equally. Guessing costs log2 of their number."""
    return float(-np.mean([logs[truth == language, language].mean() for language in np.unique(truth)]) / np.log(2))


def reliability(confidence: Floats, right: Mask) -> tuple[Floats, Floats, Ints]:
    """Return the mean confidence, the accuracy and the size of each bin of confidence that has trials."""
    bins = np.minimum((confidence * CALIBRATION_BINS).astype(int), CALIBRATION_BINS - 1)
    sizes = np.bincount(bins)
    means = (np.bincount(bins, values)[sizes > 0] / sizes[sizes > 0] for values in (confidence, right))
    return next(means), next(means), sizes[sizes > 0]


def calibration_error(confidence: Floats, right: Mask) -> float:
    """The mean gap between confidence and accuracy, over the bins of `reliability`."""
    promised, delivered, sizes = reliability(confidence, right)
    return float(np.average(np.abs(promised - delivered), weights=sizes))


def pairwise_errors(logs: Floats, truth: Ints) -> Floats:
    """The error in a forced choice between each two languages, both weighted equally (thesis table 4.3)."""
    own = logs[np.arange(len(truth)), truth][:, None]
    beaten = (logs > own) + 0.5 * (logs == own)
    lost = np.array([beaten[truth == language].mean(axis=0) for language in range(logs.shape[1])])
    return (lost + lost.T) / 2
