"""What an experiment keeps of one cell's trials."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from ulimi.common.arrays import Floats, Ints, log_softmax
from ulimi.evaluation import metrics
from ulimi.evaluation.figures import Evaluation
from ulimi.evaluation.trials import Trial
from ulimi.studies.families import families_of

COSTS = {"cavg": "Cavg", "min_cavg": "Minimum Cavg", "cprimary": "Cprimary"}


def with_margin(percent: float, interval: Sequence[float]) -> str:
    """A percentage and half the width of its interval, whose ends are shares: "28.3 ±5"."""
    return f"{percent:.1f} ±{100 * (interval[1] - interval[0]) / 2:.0f}"


def _joined(trials: list[Trial], clips: int) -> list[Trial]:
    """The trials in their order, each with the answer of a group of at least `clips` in its language.

    A group holds as few speakers as it can. It takes its first clip's, so that the bootstrap never divides it.
    """
    by_language, joined = defaultdict(list), list(trials)
    for number, trial in sorted(enumerate(trials), key=lambda numbered: numbered[1].clip.group):
        by_language[trial.truth].append(number)
    for numbers in by_language.values():
        for group in np.array_split(numbers, max(len(numbers) // clips, 1)):
            if posteriors := [posterior for number in group if (posterior := trials[number].posterior)]:
                logs = log_softmax(np.sum([each.logs for each in posteriors], axis=0))
                for number in group:
                    joined[number] = replace(trials[group[0]], posterior=replace(posteriors[0], logs=logs))
    return joined


def _equal_error_costs(logs: Floats, truth: Ints, eer: float) -> Floats:
    """Return the mean of each trial's miss and its rate of false alarms, at the equal error rate's threshold."""
    targets, others = metrics.detection_trials(logs, truth)
    threshold = np.quantile(targets, eer)
    return ((targets < threshold) + (others >= threshold).reshape(len(targets), -1).mean(axis=1)) / 2


@dataclass(frozen=True)
class Outcome:
    right: list[bool] = field(default_factory=list)
    speakers: list[int] = field(default_factory=list)
    right_family: list[bool] = field(default_factory=list)
    """These three lists each have an entry for every test clip."""
    interval: list[float] = field(default_factory=list)
    eer: float | None = None
    eer_interval: list[float] = field(default_factory=list)
    costs: dict[str, float] = field(default_factory=dict)
    """The detection costs, by their names in `COSTS`. One tested language gives none."""
    confusion: dict[str, dict[str, int]] = field(default_factory=dict)
    pairwise: dict[str, float] = field(default_factory=dict)
    """Each language's mean error against one other."""
    seen: int = 0
    skipped: str = ""

    @classmethod
    def of(cls, evaluation: Evaluation, clips: int = 1) -> "Outcome":
        """Sum up an evaluation, with one answer for every `clips` test clips of a language."""
        seen = len(evaluation.left_out)
        if clips > 1:
            evaluation = Evaluation(evaluation.labels, _joined(evaluation.counted, clips), include_seen=True)
        (tested, logs, truth), figures = evaluation.closed_set(), evaluation.figures
        counted, families = evaluation.counted, families_of(evaluation.labels)
        speakers = np.unique([str(each.clip.group) for each in counted], return_inverse=True)[1].tolist()
        pairs = metrics.pairwise_errors(logs, truth)
        np.fill_diagonal(pairs, 0)
        costs = None if figures.eer is None else _equal_error_costs(logs, truth, figures.eer)
        return cls(
            right=evaluation.right(counted).tolist(),
            speakers=speakers,
            right_family=[families.get(evaluation.answer(each)) == families[str(each.truth)] for each in counted],
            interval=list(figures.accuracy_interval or ()),
            eer=figures.eer,
            eer_interval=[] if costs is None else list(metrics.interval(costs, speakers)),
            costs={name: cost for name in COSTS if (cost := getattr(figures, name)) is not None},
            confusion=figures.confusion,
            pairwise=dict(zip(tested, (pairs.sum(axis=1) / max(len(tested) - 1, 1)).tolist(), strict=True)),
            seen=seen,
        )

    def percent(self, measure: str) -> float:
        """Return 100 times the "accuracy", the "error", the "eer" or one of `COSTS`, or NaN if there is none."""
        if self.skipped:
            return np.nan
        accuracy, eer = float(np.mean(self.right)), np.nan if self.eer is None else self.eer
        return 100 * {"accuracy": accuracy, "error": 1 - accuracy, "eer": eer, **self.costs}.get(measure, np.nan)

    def shown(self, measure: str) -> str:
        """Return `percent` as text, with its interval unless it is a cost."""
        if measure in COSTS:
            return f"{self.percent(measure):.1f}" if self.costs else ""
        ends = self.eer_interval if measure == "eer" else self.interval
        return with_margin(self.percent(measure), ends) if ends else ""
