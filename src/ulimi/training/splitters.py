"""Ways to divide training data into folds, so that each is tested on voices or sources that it did not train on."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Protocol

from ulimi.corpus.folds import assign_folds
from ulimi.corpus.index import ClipIndex
from ulimi.dataset.examples import TrainingExample
from ulimi.dataset.shards import TrainingData
from ulimi.recipes import Recipe

LEAST_SECONDS = 30.0
"""Of a language's speech, for it to count as taught by some sources. A mean from less is mostly one voice."""
_TESTED_SHARE = 0.75  # of the languages
_MOST_SOURCES = 30  # each is a fold; a column with more names recordings, and not collections


@dataclass(frozen=True)
class Fold:
    train: TrainingData
    """It may lack some of the languages of `test`, though none that `test` has examples of."""
    test: TrainingData
    one_speaker: frozenset[str] = frozenset()
    """The languages whose only speaker is on both sides, which flatters them."""


class Splitter(Protocol):
    def split(self, data: TrainingData) -> list[Fold]:
        """The folds, of which there are none where there is too little to hold anything out."""


def _indexes(data: TrainingData) -> list[ClipIndex]:
    """The clips of `data` with the windows that it uses, in an order that only their audio decides."""
    windows: dict[object, ClipIndex] = {}
    for shard in data.shards:
        for clip, window in shard.windows():
            windows[clip] = ClipIndex(clip, (*windows[clip].windows, window) if clip in windows else (window,))
    return sorted(windows.values(), key=lambda index: index.key)


@dataclass(frozen=True)
class BySpeaker:
    folds: int
    most_seconds: float | None = None
    """Of each language's speech that is used."""

    def split(self, data: TrainingData) -> list[Fold]:
        if not self.folds:
            return []
        sample = data.thinned(self.most_seconds) if self.most_seconds else data
        assigned, one_speaker = assign_folds(_indexes(sample), self.folds, data.seed)

        def fold(number: int) -> Fold:
            def is_held(example: TrainingExample) -> bool:
                return assigned.get((example.clip.language, example.window.key)) == number

            train = replace(sample.part(lambda example: not is_held(example)), whole=data)
            return Fold(train, sample.part(is_held), frozenset(one_speaker))

        return [fold(number) for number in sorted(set(assigned.values()))]


@dataclass(frozen=True)
class BySource:
    """Minutes from one corpus teach that corpus as well as the language, so each source is left out whole.

    It is tested in the languages that the other sources teach. One that they do not is no rival in that fold.
    """

    def split(self, data: TrainingData) -> list[Fold]:
        with_data = {data.languages[shard.language] for shard in data.shards}

        def fold(source: str) -> Fold | None:
            rest = data.part(lambda example: example.clip.source != source)
            seconds = dict(zip(data.languages, rest.seconds(), strict=True))
            taught = {label for label in data.languages if seconds[label] >= LEAST_SECONDS}
            test = data.part(lambda example: example.clip.source == source and example.clip.language in taught)
            languages = [label for label in data.languages if label in taught or label not in with_data]
            return Fold(rest.of_languages(languages), test) if len(taught) > 1 and test.shards else None

        sources = {example.clip.source for example in data.examples}
        return [found for source in sorted(filter(None, sources)) if (found := fold(source))]


def default_splitter(recipe: Recipe, indexes: Sequence[ClipIndex]) -> Splitter:
    """By source where most languages can be tested so, and otherwise by speaker."""
    totals, by_source = Counter[str](), Counter[tuple[str, str]]()
    for index in indexes:
        totals[index.clip.language] += round(index.seconds)
        by_source[index.clip.language, index.clip.source or ""] += round(index.seconds)
    tested = {
        language
        for (language, source), seconds in by_source.items()
        if source and totals[language] - seconds >= LEAST_SECONDS
    }
    sources = {source for _, source in by_source}
    is_by_source = recipe.folds and len(sources) <= _MOST_SOURCES and len(tested) >= max(_TESTED_SHARE * len(totals), 2)
    return BySource() if is_by_source else BySpeaker(recipe.folds, recipe.calibration_seconds)
