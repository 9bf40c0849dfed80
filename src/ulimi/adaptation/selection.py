"""Which clip a person should label next, and how far the labels so far have improved the model."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Literal, Self

import numpy as np

from ulimi.adaptation.adapt import named_languages, site_languages
from ulimi.adaptation.heap import Heap
from ulimi.adaptation.self_training import self_train
from ulimi.adaptation.talkers import Talker, label_of, unlabelled_talkers
from ulimi.common.arrays import Floats
from ulimi.common.effort import Effort
from ulimi.corpus.reading import CorpusSource
from ulimi.inference.options import Languages
from ulimi.model.model import Model
from ulimi.runtime.blas import one_blas_thread
from ulimi.runtime.executor import open_executor
from ulimi.training.base_model import open_base_model

Chosen = Literal["random", "doubtful"]

_RANDOM_ONE_IN = 3
_RARE_LANGUAGE_LABELS = 5  # a language with this many labels is half as wanted as one with none


@dataclass(frozen=True)
class Answer:
    label: str
    """A language, or `other`, `no_speech` or `skip`."""
    chosen: Chosen


@dataclass(frozen=True)
class Offer:
    number: int
    """The clip's place in `Selector.clips`."""
    chosen: Chosen
    probabilities: dict[str, float]


@dataclass(frozen=True)
class Progress:
    """How far labelling has come."""

    labelled: dict[str, int]
    """How many clips have each label."""
    measured: int
    """How many of the clips that were drawn at random have a language."""
    before: float | None
    after: float | None
    """The accuracy on those of the general model, and of the adapted one with each clip's speaker left out."""


class Selector:
    """A third of the clips are set aside, and offered in random order. The others come as the model doubts them.

    They are set aside first, since the clips that are left once the doubtful ones have gone are no fair sample.
    """

    def __init__(self, talkers: Sequence[Talker], heap: Heap, named: Sequence[str], notes: Sequence[str] = ()) -> None:
        self.clips, self.notes = [talker.index.clip for talker in talkers], list(notes)
        self._talkers, self._heap, self._named = talkers, heap, named
        self._is_random = np.array([each.is_typical and int(each.key, 16) % _RANDOM_ONE_IN == 0 for each in talkers])
        self._answers: dict[int, Answer] = {}
        general = np.exp(heap.stages[max(heap.stages)].general_logs)
        totals = dict(zip(heap.general_languages, general.sum(axis=0), strict=True))
        self.languages = sorted(named, key=lambda label: -totals.get(label, np.inf))
        """The candidates, likeliest first."""
        columns = [heap.general_languages.index(label) for label in named if label in totals]
        self._general_answers = [
            heap.general_languages[columns[row.argmax()]] if columns else "" for row in general[:, columns]
        ]
        self.update({})

    @classmethod
    def of(
        cls,
        audio: CorpusSource,
        model: Model,
        languages: Languages = None,
        effort: Effort | None = None,
        jobs: int | None = None,
    ) -> Self:
        """Find and embed the talkers of `audio`. `languages` may name some that the model lacks."""
        general, notes = open_base_model(model.general(), effort), list[str]()
        named = named_languages(languages, model)
        general.download()
        with open_executor(jobs, device=general.device) as executor:
            talkers = unlabelled_talkers(audio, general.recipe.speech, executor, notes)
            heap = Heap.of(talkers, general, executor)
        return cls(talkers, heap, named, notes)

    def update(self, answers: Mapping[int, Answer]) -> None:
        """Fit the model again to all the answers so far."""
        self._answers, general = dict(answers), self._heap.general_languages
        self._labels = {number: label_of(answer.label, general) for number, answer in answers.items()}
        talkers = [replace(talker, label=self._labels.get(number)) for number, talker in enumerate(self._talkers)]
        # Until the labels bring the site's own languages, any of the general model's may stand in for them.
        is_enough = len({*filter(None, self._labels.values()), *(each for each in self._named if each in general)}) > 1
        self._languages = site_languages(self._named if is_enough else general, talkers, general)
        with one_blas_thread():  # the products are too small for threads to gain anything
            self._probabilities = self_train(self._heap, talkers, self._languages).last_stage.probabilities

    def next(self) -> Offer | None:
        """The clip to label next, or None once every clip has an answer."""
        is_open = ~np.isin(np.arange(len(self.clips)), [*self._answers])
        random, others = np.flatnonzero(is_open & self._is_random), np.flatnonzero(is_open & ~self._is_random)
        drawn = sum(answer.chosen == "random" for answer in self._answers.values())
        chosen: Chosen
        if len(random) and (drawn * _RANDOM_ONE_IN <= len(self._answers) or not len(others)):
            number, chosen = int(random[0]), "random"
        elif len(others):
            number, chosen = int(others[self._worth()[others].argmax()]), "doubtful"
        else:
            return None
        return Offer(number, chosen, dict(zip(self._languages, self._probabilities[number].tolist(), strict=True)))

    def _worth(self) -> Floats:
        """(talkers,): the chance that a label would correct the model, less for a speaker or language that has some."""
        speakers, best = self._heap.speakers, self._probabilities.argmax(axis=1)
        by_speaker = np.bincount(speakers[[*self._answers]], minlength=speakers.max() + 1)[speakers]
        by_language = Counter(self._labels.values())
        labels_of_best = np.array([by_language[language] for language in self._languages])[best]
        return (1 - self._probabilities.max(axis=1)) / (1 + by_speaker) / (1 + labels_of_best / _RARE_LANGUAGE_LABELS)

    def progress(self) -> Progress:
        fair = {n: label for n, label in self._labels.items() if label and self._answers[n].chosen == "random"}
        before = [self._general_answers[number] == label for number, label in fair.items()]
        after = [self._languages[self._probabilities[number].argmax()] == label for number, label in fair.items()]
        accuracies = (float(np.mean(right)) if fair else None for right in (before, after))
        return Progress(dict(Counter(answer.label for answer in self._answers.values())), len(fair), *accuracies)
