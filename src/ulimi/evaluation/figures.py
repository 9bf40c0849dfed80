"""The figures that sum up a model's trials on a labelled corpus."""

import functools
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from ulimi.common.arrays import Floats, Ints, Mask, log_softmax
from ulimi.common.wording import counted
from ulimi.evaluation import metrics
from ulimi.evaluation.trials import Trial
from ulimi.inference.options import DEFAULT_MIN_PROBABILITY

NO_ANSWER = "(no answer)"
_COVERAGE_THRESHOLDS = np.arange(100) / 100


@dataclass(frozen=True)
class Figures:
    """Each is None where the corpus cannot give it. docs/training.md defines them."""

    clips: int
    no_answer: int
    seen_clips: int
    stranger_clips: int
    accuracy: float | None = None
    accuracy_interval: tuple[float, float] | None = None
    accuracy_with_unknown: float | None = None
    named: float | None = None
    named_accuracy: float | None = None
    seen_accuracy: float | None = None
    eer: float | None = None
    cavg: float | None = None
    cllr: float | None = None
    calibration_error: float | None = None
    known_called_unknown: float | None = None
    strangers_called_unknown: float | None = None
    strangers_named: float | None = None
    open_set_eer: float | None = None
    recall: dict[str, float] = field(default_factory=dict)
    confusion: dict[str, dict[str, int]] = field(default_factory=dict)
    """By truth, then by answer."""

    def headlines(self) -> dict[str, str]:
        """The single figures that there are, in words."""
        accuracy = "none: no clip is both in the model's languages and new to it"
        if self.accuracy is not None and self.accuracy_interval:
            low, high = self.accuracy_interval
            accuracy = f"{self.accuracy:.1%} (95% interval {low:.1%} to {high:.1%})"
        shown = {
            "Clips": (self.clips, "d"),
            "Clips with no answer, counted as wrong": (self.no_answer or None, "d"),
            "Clips named": (self.named, ".1%"),
            "Of those, right": (self.named_accuracy, ".1%"),
            "Accuracy, with unknown as wrong": (self.accuracy_with_unknown, ".1%"),
            "Clips left out, as seen in training": (self.seen_clips or None, "d"),
            "Accuracy on those": (self.seen_accuracy, ".1%"),
            "Equal error rate": (self.eer, ".1%"),
            "Cavg": (self.cavg, ".3f"),
            "Cllr (bits)": (self.cllr, ".3f"),
            "Calibration error": (self.calibration_error, ".3f"),
            "Known languages called unknown": (self.known_called_unknown, ".1%"),
            "Clips in other languages": (self.stranger_clips or None, "d"),
            "Other languages called unknown": (self.strangers_called_unknown, ".1%"),
            "Other languages wrongly named": (self.strangers_named, ".1%"),
            "Open-set equal error rate": (self.open_set_eer, ".1%"),
        }
        return {"Accuracy": accuracy} | {name: format(*pair) for name, pair in shown.items() if pair[0] is not None}


class Evaluation:
    """A model's trials on a corpus, and their `figures`."""

    def __init__(
        self,
        labels: Sequence[str],
        trials: list[Trial],
        *,
        include_seen: bool = False,
        min_probability: float = DEFAULT_MIN_PROBABILITY,
    ) -> None:
        self.labels, self.trials, self.min_probability = list(labels), trials, min_probability
        self.notes: list[str] = []
        fresh = [trial for trial in trials if include_seen or not trial.seen]
        self.counted = [trial for trial in fresh if trial.truth is not None]
        """The trials behind the headline figure."""
        self.answered = [trial for trial in self.counted if trial.logs is not None]
        self.strangers = [trial for trial in fresh if trial.truth is None and trial.logs is not None]
        self.left_out = [trial for trial in trials if trial.seen and not include_seen]
        if seen := Counter(trial.seen for trial in self.left_out):
            self.notes.append(
                f"left out {counted(seen.total(), 'clip')} whose audio ({seen['audio']}) or speaker "
                f"({seen['speaker']}) the model trained on. If the same names are different people, use --include-seen"
            )
        self.errors = [trial.error for trial in trials if trial.error]

    def answer(self, trial: Trial) -> str:
        """The top entry of its probabilities."""
        return NO_ANSWER if trial.logs is None else self.labels[trial.logs.argmax()]

    def right(self, trials: Sequence[Trial]) -> Mask:
        return np.array([self.answer(trial) == trial.truth for trial in trials], bool)

    @property
    def confidence(self) -> Floats:
        """The probability that `identify` states for each answered trial's best candidate."""
        return np.array([trial.posterior.confidence for trial in self.answered if trial.posterior is not None])

    def coverage(self, min_probability: float) -> tuple[float, float | None]:
        """The share of the counted clips that are named at this threshold, and the share of those that are right."""
        named = [trial for trial in self.counted if trial.is_named(min_probability)]
        return len(named) / max(len(self.counted), 1), float(self.right(named).mean()) if named else None

    def coverage_curve(self) -> tuple[Floats, Floats, Floats]:
        """Thresholds from 0 up, as far as any clip is named, with both shares of `coverage` at each."""
        rows = [(threshold, *self.coverage(threshold)) for threshold in _COVERAGE_THRESHOLDS]
        thresholds, named, right = np.array([row for row in rows if row[1]], float).reshape(-1, 3).T
        return thresholds, named, right

    def closed_set(self) -> tuple[list[str], Floats, Ints]:
        """The tested languages, each counted trial's log probabilities among them, and its truth."""
        tested = sorted({str(trial.truth) for trial in self.counted})
        columns = [self.labels.index(label) for label in tested]
        logs = np.array([np.zeros(len(tested)) if each.logs is None else each.logs[columns] for each in self.counted])
        return tested, log_softmax(logs), np.array([tested.index(str(trial.truth)) for trial in self.counted])

    @property
    def accuracy(self) -> float | None:
        return self.figures.accuracy

    @functools.cached_property
    def figures(self) -> Figures:
        found: dict[str, Any] = {}
        known, strange = (np.array([trial.known for trial in trials]) for trials in (self.answered, self.strangers))
        if self.counted:
            right, (tested, logs, truth) = self.right(self.counted), self.closed_set()
            found["accuracy"] = float(right.mean())
            found["accuracy_interval"] = metrics.accuracy_interval(right, [each.clip.group for each in self.counted])
            found["accuracy_with_unknown"] = float(np.mean(right & [trial.known >= 0 for trial in self.counted]))
            found["named"], found["named_accuracy"] = self.coverage(self.min_probability)
            found["recall"] = {label: float(right[truth == n].mean()) for n, label in enumerate(tested)}
            found["confusion"] = {
                label: dict(Counter(self.answer(each) for each in self.counted if each.truth == label).most_common())
                for label in tested
            }
            if len(tested) > 1:
                found["eer"] = metrics.equal_error(*metrics.detection_trials(logs, truth))
                found["cavg"], found["cllr"] = metrics.cavg(logs, truth), metrics.cllr(logs, truth)
        if self.answered:
            found["calibration_error"] = metrics.calibration_error(self.confidence, self.right(self.answered))
            found["known_called_unknown"] = float(np.mean(known < 0))
        if self.strangers:
            found["strangers_called_unknown"] = float(np.mean(strange < 0))
            found["strangers_named"] = float(np.mean([each.is_named(self.min_probability) for each in self.strangers]))
            found["open_set_eer"] = metrics.equal_error(known, strange) if self.answered else None
        if familiar := [trial for trial in self.left_out if trial.truth is not None]:
            found["seen_accuracy"] = float(self.right(familiar).mean())
        counts = len(self.counted), len(self.counted) - len(self.answered), len(self.left_out), len(self.strangers)
        return Figures(*counts, **found)

    def to_dict(self) -> dict[str, Any]:
        return {**vars(self.figures), "notes": self.notes, "errors": self.errors}
