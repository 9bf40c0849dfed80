"""Measuring a model on a labelled corpus."""

import functools
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

from ulimi.common.arrays import Floats, Ints, Mask, log_softmax
from ulimi.common.languages import match
from ulimi.common.wording import counted
from ulimi.corpus.clip import Clip
from ulimi.corpus.hashes import audio_hashes, speaker_hashes
from ulimi.corpus.index import ClipIndex
from ulimi.evaluation import metrics
from ulimi.inference.recognizer import Recognizer, ScoreAccumulator
from ulimi.runtime.executor import Executor
from ulimi.runtime.progress import track
from ulimi.systems.sampling import opening_examples

NO_ANSWER = "(no answer)"
_WINDOWS_AT_ONCE = 64


@dataclass(frozen=True)
class Trial:
    clip: Clip
    truth: str | None
    """The clip's language as the model writes it. None if it is no candidate, which makes an open-set trial."""
    seen: Literal["audio", "speaker"] | None
    """What the model was trained on."""
    seconds: float
    logs: Floats | None
    """None where there was no speech, or the file could not be read."""
    known: float
    error: str | None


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
    seen_accuracy: float | None = None
    eer: float | None = None
    cavg: float | None = None
    cllr: float | None = None
    calibration_error: float | None = None
    known_called_unknown: float | None = None
    strangers_called_unknown: float | None = None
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
            "Open-set equal error rate": (self.open_set_eer, ".1%"),
        }
        return {"Accuracy": accuracy} | {name: format(*pair) for name, pair in shown.items() if pair[0] is not None}


class Evaluation:
    def __init__(self, labels: Sequence[str], trials: list[Trial], *, include_seen: bool = False) -> None:
        self.labels, self.trials = list(labels), trials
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
        return np.exp([trial.logs.max() for trial in self.answered if trial.logs is not None])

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
            found["open_set_eer"] = metrics.equal_error(known, strange) if self.answered else None
        if familiar := [trial for trial in self.left_out if trial.truth is not None]:
            found["seen_accuracy"] = float(self.right(familiar).mean())
        counts = len(self.counted), len(self.counted) - len(self.answered), len(self.left_out), len(self.strangers)
        return Figures(*counts, **found)

    def to_dict(self) -> dict[str, Any]:
        return {**vars(self.figures), "notes": self.notes, "errors": self.errors}


def _weigh(recognizer: Recognizer, seconds: float | None, index: ClipIndex) -> tuple[Floats | None, float, float]:
    accumulator, examples = ScoreAccumulator(recognizer), opening_examples(index, seconds)
    for start in range(0, len(examples), _WINDOWS_AT_ONCE):
        for evidence in recognizer.ensemble.recall(examples[start : start + _WINDOWS_AT_ONCE]):
            accumulator.add(evidence)
    logs, known, _ = accumulator.weigh() if examples else (None, -np.inf, None)
    return logs, known, sum(example.seconds for example in examples)


def run_trials(
    recognizer: Recognizer,
    indexes: Sequence[ClipIndex],
    executor: Executor,
    salt: str,
    seen: NDArray[Any],
    seconds: float | None,
) -> list[Trial]:
    """A trial for each clip, on its first `seconds` of speech or on all. `seen` is a model's hashes under `salt`."""
    truths = {label: match(label, recognizer.labels) for label in {index.clip.language for index in indexes}}
    familiar, trials = set(seen.tolist()), []
    weighed = executor.map(functools.partial(_weigh, recognizer, seconds), indexes, lambda index: str(index.clip.path))
    for index, (logs, known, heard) in zip(indexes, track(weighed, "Scoring", len(indexes)), strict=True):
        clip, truth = index.clip, truths[index.clip.language]
        same_audio = familiar.intersection(audio_hashes(salt, index).tolist())
        same_speaker = familiar.intersection(speaker_hashes(salt, truth or clip.language, clip.speaker).tolist())
        overlap: Literal["audio", "speaker"] | None = "audio" if same_audio else "speaker" if same_speaker else None
        trials.append(Trial(clip, truth, overlap, heard, logs, known, index.error))
    return trials
