"""How good a set of answers is. `logs` are log probabilities under equal priors, (trials, languages)."""

from collections.abc import Hashable, Sequence

import numpy as np

from ulimi.common.arrays import Floats, Ints, Mask, log_sum_exp

_RESAMPLES = 2000
CALIBRATION_BINS = 10


def resampled_means(values: Floats, speakers: Sequence[Hashable]) -> Floats:
    """The mean of `values` in each of many bootstrap samples of whole speakers."""
    numbers: dict[Hashable, int] = {}
    group = [numbers.setdefault(speaker, len(numbers)) for speaker in speakers]
    totals, sizes = np.bincount(group, values), np.bincount(group)
    rng = np.random.default_rng(0)
    draws = (rng.integers(len(sizes), size=len(sizes)) for _ in range(_RESAMPLES))
    return np.array([totals[draw].sum() / sizes[draw].sum() for draw in draws])


def interval(values: Floats, speakers: Sequence[Hashable]) -> tuple[float, float]:
    """95% for the mean of `values`."""
    low, high = np.quantile(resampled_means(values, speakers), [0.025, 0.975])
    return float(low), float(high)


def accuracy_interval(right: Mask, speakers: Sequence[Hashable]) -> tuple[float, float]:
    """The bootstrap's interval, but no narrower than Wilson's: a few clips that are all right prove little."""
    low, high = interval(right.astype(np.float64), speakers)
    share, spread = right.mean(), 1.96**2 / len(right)
    reach = np.sqrt(spread * share * (1 - share) + spread**2 / 4)
    wilson = np.clip((share + spread / 2 + np.array([-reach, reach])) / (1 + spread), 0, 1)
    return min(low, float(wilson[0])), max(high, float(wilson[1]))


def paired_p_value(differences: Floats, speakers: Sequence[Hashable]) -> float:
    """Two-sided, for two systems on the same trials: each speaker's total difference takes a random sign."""
    totals = np.bincount(np.unique([str(speaker) for speaker in speakers], return_inverse=True)[1], differences)
    rng = np.random.default_rng(0)
    reached = sum(abs(rng.choice([-1, 1], len(totals)) @ totals) >= abs(totals.sum()) - 1e-9 for _ in range(_RESAMPLES))
    return float((reached + 1) / (_RESAMPLES + 1))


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
    alarms, misses = det_curve(targets, others)
    return float(np.interp(0, misses - alarms, misses))


def detection_trials(logs: Floats, truth: Ints) -> tuple[Floats, Floats]:
    """The ratios of target and non-target trials, pooled over languages."""
    ratios, own = detection_ratios(logs), np.eye(logs.shape[1], dtype=bool)[truth]
    return ratios[own], ratios[~own]


def cavg(logs: Floats, truth: Ints) -> float:
    """NIST LRE 2007's actual cost, where every language has trials."""
    accepted, languages = detection_ratios(logs) > 0, logs.shape[1]
    rates = np.array([accepted[truth == language].mean(axis=0) for language in range(languages)])
    alarms = (rates.sum() - np.trace(rates)) / (languages - 1)
    return float(0.5 * (languages - np.trace(rates) + alarms) / languages)


def cllr(logs: Floats, truth: Ints) -> float:
    """Multiclass, in bits, with languages weighted equally. Guessing costs log2 of their number."""
    return float(-np.mean([logs[truth == language, language].mean() for language in np.unique(truth)]) / np.log(2))


def reliability(confidence: Floats, right: Mask) -> tuple[Floats, Floats, Ints]:
    """For each filled bin of confidence: its mean, its accuracy and its size."""
    bins = np.minimum((confidence * CALIBRATION_BINS).astype(int), CALIBRATION_BINS - 1)
    sizes = np.bincount(bins)
    means = (np.bincount(bins, values)[sizes > 0] / sizes[sizes > 0] for values in (confidence, right))
    return next(means), next(means), sizes[sizes > 0]


def calibration_error(confidence: Floats, right: Mask) -> float:
    promised, delivered, sizes = reliability(confidence, right)
    return float(np.average(np.abs(promised - delivered), weights=sizes))


def pairwise_errors(logs: Floats, truth: Ints) -> Floats:
    """The error in a forced choice between each two languages, both weighted equally (thesis table 4.3)."""
    own = logs[np.arange(len(truth)), truth][:, None]
    beaten = (logs > own) + 0.5 * (logs == own)
    lost = np.array([beaten[truth == language].mean(axis=0) for language in range(logs.shape[1])])
    return (lost + lost.T) / 2
