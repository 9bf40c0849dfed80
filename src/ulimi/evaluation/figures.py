"""The figures that sum up a model's trials on a labelled corpus."""

import functools
import itertools
import os
from collections import Counter
from collections.abc import Sequence
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from ulimi.common.arrays import Floats, Ints, Mask, log_softmax
from ulimi.common.wording import counted
from ulimi.corpus.labels import is_fair, is_stranger
from ulimi.evaluation import metrics
from ulimi.evaluation.conditions import Conditions
from ulimi.evaluation.replay import CallTrial
from ulimi.evaluation.segments import segment_ids
from ulimi.evaluation.trials import Trial
from ulimi.inference.options import DEFAULT_MIN_PROBABILITY
from ulimi.runtime.files import write_table

NO_ANSWER = "(no answer)"
_COVERAGE_THRESHOLDS = np.arange(100) / 100


@dataclass(frozen=True)
class Figures:
    """A figure is None where the corpus cannot give it. docs/evaluating.md defines them."""

    clips: int
    no_answer: int
    seen_clips: int
    stranger_clips: int
    accuracy: float | None = None
    accuracy_interval: tuple[float, float] | None = None
    accuracy_with_unknown: float | None = None
    named: float | None = None
    named_accuracy: float | None = None
    wrong_names: float | None = None
    fair_accuracy: float | None = None
    verdict_seconds: float | None = None
    slow_verdict_seconds: float | None = None
    cut_short: float | None = None
    seen_accuracy: float | None = None
    eer: float | None = None
    cavg: float | None = None
    min_cavg: float | None = None
    cprimary: float | None = None
    cllr: float | None = None
    calibration_error: float | None = None
    known_called_unknown: float | None = None
    strangers_called_unknown: float | None = None
    strangers_named: float | None = None
    open_set_eer: float | None = None
    recall: dict[str, float] = field(default_factory=dict)
    confusion: dict[str, dict[str, int]] = field(default_factory=dict)
    """The counts of clips by their language, and then by their answer."""

    def headlines(self) -> dict[str, str]:
        """Return each single figure that the corpus could give, in words."""
        accuracy = "none: no clip is both in the model's languages and new to it"
        if self.accuracy is not None and self.accuracy_interval:
            low, high = self.accuracy_interval
            accuracy = f"{self.accuracy:.1%} (95% interval {low:.1%} to {high:.1%})"
        shown = {
            "Clips": (self.clips, "d"),
            "Clips with no answer, counted as wrong": (self.no_answer or None, "d"),
            "Clips named": (self.named, ".1%"),
            "Of those, right": (self.named_accuracy, ".1%"),
            "Wrong names, counting other languages": (self.wrong_names if self.stranger_clips else None, ".1%"),
            "Accuracy on the clips chosen at random": (self.fair_accuracy, ".1%"),
            "Seconds to a verdict, median": (self.verdict_seconds, ".1f"),
            "Seconds to a verdict, 90th percentile": (self.slow_verdict_seconds, ".1f"),
            "Clips that ended before their verdict": (self.cut_short, ".1%"),
            "Accuracy, with unknown as wrong": (self.accuracy_with_unknown, ".1%"),
            "Clips left out, as seen in training": (self.seen_clips or None, "d"),
            "Accuracy on those": (self.seen_accuracy, ".1%"),
            "Equal error rate": (self.eer, ".1%"),
            "Cavg": (self.cavg, ".3f"),
            "Minimum Cavg": (self.min_cavg, ".3f"),
            "Cprimary": (self.cprimary, ".3f"),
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
        trials: Sequence[Trial],
        *,
        include_seen: bool = False,
        min_probability: float = DEFAULT_MIN_PROBABILITY,
        log_priors: Floats | None = None,
        conditions: Conditions | None = None,
    ) -> None:
        self.labels, self.trials, self.min_probability = list(labels), list(trials), min_probability
        self._log_priors = np.zeros(len(labels)) if log_priors is None else log_priors
        self.conditions = conditions or Conditions()
        """The corpus, the system and the options that were measured."""
        self.notes: list[str] = []
        fresh = [trial for trial in trials if include_seen or not trial.seen]
        self.counted = [trial for trial in fresh if trial.truth is not None]
        """The trials behind the headline figure."""
        self.answered = [trial for trial in self.counted if trial.logs is not None]
        others = [trial for trial in fresh if trial.truth is None and not trial.error]
        self.strangers = [trial for trial in others if trial.posterior or is_stranger(trial.clip.language)]
        """The trials that should get no name: those in other languages, and those labelled as no speech."""
        self.left_out = [trial for trial in trials if trial.seen and not include_seen]
        if seen := Counter(trial.seen for trial in self.left_out):
            self.notes.append(
                f"left out {counted(seen.total(), 'clip')} whose audio ({seen['audio']}) or speaker "
                f"({seen['speaker']}) the model trained on. If the same names are different people, use --include-seen"
            )
        self.errors = [trial.error for trial in trials if trial.error]

    def answer(self, trial: Trial) -> str:
        """Return a trial's likeliest candidate, whether it was named or not."""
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

    def _log_likelihoods(self, trial: Trial) -> Floats:
        """(labels,): a trial's log probabilities under equal priors. With no answer they are all alike."""
        return log_softmax(np.zeros(len(self.labels)) if trial.logs is None else trial.logs - self._log_priors)

    def write_scores(self, path: str | os.PathLike[str]) -> None:
        """Write every trial's log likelihoods as CSV or TSV, in NIST's form. A clip with no answer has empty cells."""
        ids, empty = segment_ids([trial.clip for trial in self.trials]), [None] * len(self.labels)
        scores = (self._log_likelihoods(trial).tolist() if trial.posterior else empty for trial in self.trials)
        rows = ([name, *row] for name, row in zip(ids, scores, strict=True))
        write_table(Path(path), itertools.chain([["segmentid", *self.labels]], rows))

    def closed_set(self) -> tuple[list[str], Floats, Ints]:
        """The tested languages, each counted trial's log probabilities among them under equal priors, and its truth."""
        tested = sorted({str(trial.truth) for trial in self.counted})
        columns = [self.labels.index(label) for label in tested]
        logs = np.array([self._log_likelihoods(trial)[columns] for trial in self.counted])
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
                found["min_cavg"], found["cprimary"] = metrics.min_cavg(logs, truth), metrics.cprimary(logs, truth)
            if 0 < len(fair := [trial for trial in self.counted if is_fair(trial.clip)]) < len(self.counted):
                found["fair_accuracy"] = float(self.right(fair).mean())
        tried = [*self.counted, *self.strangers]
        if named := [trial for trial in tried if trial.is_named(self.min_probability)]:
            found["wrong_names"] = float(np.mean(~self.right(named)))
        if calls := [trial for trial in tried if isinstance(trial, CallTrial) and trial.posterior]:
            waits = [call.verdict.call_seconds for call in calls]
            found["verdict_seconds"], found["slow_verdict_seconds"] = np.quantile(waits, [0.5, 0.9]).tolist()
            found["cut_short"] = float(np.mean([call.cut_short for call in calls]))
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
        return {**asdict(self.conditions), **vars(self.figures), "notes": self.notes, "errors": self.errors}
