"""Measuring an adapted model on the fair labels, each by a model that was adapted without its speaker."""

import functools
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from ulimi.adaptation.error_bound import THRESHOLDS, choose_threshold
from ulimi.adaptation.heap import OPENING_SECONDS
from ulimi.adaptation.talkers import STRANGER, Talker
from ulimi.common.arrays import Floats, Ints, Mask
from ulimi.evaluation.replay import replay_calls
from ulimi.evaluation.trials import Trial, run_trials
from ulimi.inference.stopping import StoppingRule
from ulimi.model.model import Model
from ulimi.model.summary import Naming, Threshold
from ulimi.runtime.executor import Executor

_FOLDS = 5


@dataclass(frozen=True)
class Answers:
    """A model's best language for some talkers, or `STRANGER` where it had none, with that language's probability."""

    languages: list[str]
    probabilities: Floats

    @classmethod
    def of(cls, trials: Sequence[Trial], labels: Sequence[str]) -> "Answers":
        posteriors = [trial.posterior for trial in trials]
        best = [labels[int(each.logs.argmax())] if each else STRANGER for each in posteriors]
        return cls(best, np.array([each.confidence if each else 0 for each in posteriors]))

    @classmethod
    def join(cls, parts: Sequence["Answers"]) -> "Answers":
        languages = [language for part in parts for language in part.languages]
        return cls(languages, np.array([each for part in parts for each in part.probabilities]))


def file_answers(
    model: Model,
    languages: Sequence[str],
    talkers: Sequence[Talker],
    executor: Executor,
    seconds: float = OPENING_SECONDS,
) -> Answers:
    """What `identify` says of the first `seconds` of each talker's speech, among `languages`."""
    recognizer, indexes = model.recognizer(languages=languages), [talker.index for talker in talkers]
    return Answers.of(run_trials(recognizer, indexes, executor, model.seen, seconds), recognizer.labels)


def call_answers(model: Model, talkers: Sequence[Talker], threshold: float, executor: Executor) -> Answers:
    """The final verdict of each talker's call, which stays open while it is under `threshold` or the usual target."""
    recognizer, rule = model.recognizer(min_probability=0), StoppingRule(target=max(threshold, StoppingRule.target))
    trials = replay_calls(recognizer, [talker.index for talker in talkers], executor, model.seen, rule)
    return Answers.of(trials, recognizer.labels)


class HeldOut:
    """The fairly labelled talkers, in folds by speaker. `adapted` gives the model that some talkers would teach."""

    def __init__(
        self,
        talkers: Sequence[Talker],
        speakers: Ints,
        adapted: Callable[[Mask], Model],
        executor: Executor,
        seconds: float = OPENING_SECONDS,
    ) -> None:
        self.seconds = seconds
        """How much of each talker's speech is scored as a file."""
        # If every talker has a label, the doubtful ones and the others together are the whole heap.
        is_complete = all(talker.label is not None and talker.is_typical for talker in talkers)
        is_fair = np.array([talker.label is not None and (talker.is_fair or is_complete) for talker in talkers])
        tested = list(dict.fromkeys(speakers[is_fair].tolist()))
        held = [np.isin(speakers, tested[fold::_FOLDS]) for fold in range(min(_FOLDS, len(tested)))]
        numbers = [np.flatnonzero(each & is_fair).tolist() for each in held]
        self._folds = [(adapted(~each), [talkers[n] for n in own]) for each, own in zip(held, numbers, strict=True)]
        self._speakers = np.array([speakers[n] for own in numbers for n in own], int)
        self._executor, self._replays = executor, dict[float, Answers]()
        self.talkers = [talker for _, own in self._folds for talker in own]
        self._truths = np.array([talker.label for talker in self.talkers], str)

    @functools.cached_property
    def files(self) -> Answers:
        return Answers.join(
            [file_answers(model, model.languages, own, self._executor, self.seconds) for model, own in self._folds]
        )

    def _outcomes(self, answers: Answers, threshold: float) -> tuple[Mask, Mask]:
        """Which talkers are named at this threshold, and which are named wrongly."""
        named = answers.probabilities >= threshold
        return named, named & (np.array(answers.languages, str) != self._truths)

    def naming(self, answers: Answers, threshold: float) -> Naming:
        named, wrong = self._outcomes(answers, threshold)
        right = (np.array(answers.languages, str) == self._truths)[self._truths != STRANGER]
        return Naming(
            accuracy=float(right.mean()) if len(right) else None,
            named=float(named.mean()),
            named_accuracy=float(1 - wrong.sum() / named.sum()) if named.any() else None,
        )

    def recalls(self) -> dict[str, tuple[int, int]]:
        """For each tested language, how many of its talkers get it as their best language, and how many there are."""
        answers = np.array(self.files.languages, str)
        tested = ((label, self._truths == label) for label in sorted(set(self._truths.tolist()) - {STRANGER}))
        return {label: (int(np.sum(answers[own] == label)), int(own.sum())) for label, own in tested}

    def file_threshold(self, max_error: float) -> Threshold:
        return choose_threshold(
            {each: self._outcomes(self.files, each) for each in THRESHOLDS}, self._speakers, max_error
        )

    def _calls(self, threshold: float) -> Answers:
        """Calls end in the same place under every threshold up to the usual target, so those share one replay."""
        if (target := max(threshold, StoppingRule.target)) not in self._replays:
            folds = (call_answers(model, own, target, self._executor) for model, own in self._folds)
            self._replays[target] = Answers.join(list(folds))
        return self._replays[target]

    def call_threshold(self, max_error: float) -> Threshold:
        outcomes = {each: self._outcomes(self._calls(each), each) for each in THRESHOLDS}
        return choose_threshold(outcomes, self._speakers, max_error)
